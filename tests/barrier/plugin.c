// SPDX-License-Identifier: MIT
/* A plug-in on read-only pages. The variable FLAW names what is wrong with it. */
#include <pagegc/backend.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *flaw = "";
static unsigned int threads_inside, harvests, signal_frames;
static __thread bool is_inside __attribute__((tls_model("initial-exec")));
static __thread void (*after_leaving)(void) __attribute__((tls_model("initial-exec")));

static bool is(const char *name)
{
	return !strcmp(flaw, name);
}

static bool *clean(const pgc_barrier *barrier, uintptr_t page)
{
	return *(bool **)barrier->state + (page - barrier->base) / PGC_PAGE_SIZE;
}

static int protect(pgc_barrier *barrier, pgc_range range, bool is_clean)
{
	memset(clean(barrier, range.start), is_clean, (range.end - range.start) / PGC_PAGE_SIZE);
	return mprotect((void *)range.start, range.end - range.start,
			PROT_READ | (is_clean ? 0 : PROT_WRITE));
}

static bool on_fault(pgc_barrier *barrier, const siginfo_t *info, ucontext_t *frame)
{
	uintptr_t page = (uintptr_t)info->si_addr & -(uintptr_t)PGC_PAGE_SIZE;

	(void)frame;
	if (page < barrier->range.start || page >= barrier->range.end)
		return is("keeps-faults");
	return !protect(barrier, (pgc_range){ page, page + PGC_PAGE_SIZE }, false);
}

static int harvest(pgc_barrier *barrier, pgc_range range, uint64_t *cards, bool rearm)
{
	bool is_trial = barrier->range.end - barrier->range.start < 16UL * PGC_PAGE_SIZE;
	uint64_t signals = barrier->core->lock_faults();

	(void)rearm;
	if (!is_trial && is("crashes"))
		abort();
	/* It declares no PGC_BARRIER_CONCURRENT, so the collector harvests only in pauses. */
	if (is("watches-threads") && __atomic_load_n(&threads_inside, __ATOMIC_SEQ_CST))
		abort();
	harvests++;
	for (uintptr_t page = range.start; page < range.end; page += PGC_PAGE_SIZE)
		if (!*clean(barrier, page) &&
		    !(is("loses-cards") && (page - barrier->base) / PGC_PAGE_SIZE % 8 == 7))
			barrier->core->mark(barrier, cards,
					    (pgc_range){ page, page + PGC_PAGE_SIZE });
	barrier->core->unlock_faults(signals);
	if (is("is-not-concurrent"))
		usleep(200);
	signals = barrier->core->lock_faults();
	protect(barrier, range, true);
	barrier->core->unlock_faults(signals);
	return 0;
}

static int untrack(pgc_barrier *barrier, pgc_range range)
{
	return protect(barrier, range, false);
}

static int open_table(pgc_barrier *barrier)
{
	barrier->card_shift += is("large-cards");
	*(bool **)barrier->state = barrier->core->table(barrier, 8, PGC_PAGE_SIZE);
	return is("does-not-open") ? -1 : 0;
}

static void close_table(pgc_barrier *barrier)
{
	pgc_range all = barrier->range;

	mprotect((void *)all.start, all.end - all.start, PROT_READ | PROT_WRITE);
}

static void set_inside(bool inside)
{
	__atomic_add_fetch(&threads_inside, inside - is_inside, __ATOMIC_SEQ_CST);
	is_inside = inside;
}

static void enters(pgc_barrier *barrier, ucontext_t *frame)
{
	(void)barrier;
	__atomic_add_fetch(&signal_frames, frame != NULL, __ATOMIC_SEQ_CST);
	set_inside(true);
}

static void leaves(pgc_barrier *barrier, ucontext_t *frame)
{
	(void)barrier, (void)frame;
	set_inside(false);
	if (after_leaving)
		after_leaving();
	after_leaving = NULL;
}

void call_on_next_leave(void (*call)(void))
{
	after_leaving = call;
}

bool thread_is_inside(void)
{
	return is_inside;
}

bool saw_frames_and_harvests(void)
{
	return signal_frames && harvests;
}

/* Not const, so that one file can have every flaw. */
struct pgc_backend flawed __asm__("pgc_plugin") = {
	.version = PGC_BACKEND_VERSION,
	.name = "flawed",
	.capabilities = PGC_BARRIER_SELECTIVE | PGC_BARRIER_PLAIN_STORES,
	.state_size = sizeof(bool *),
	.open = open_table,
	.close = close_table,
	.harvest = harvest,
	.untrack = untrack,
	.fault = on_fault,
	.thread_enters = enters,
	.thread_leaves = leaves,
};

__attribute__((constructor)) static void choose_flaw(void)
{
	flaw = getenv("FLAW") ?: "";
	if (is("announces-itself"))
		fputs("the plug-in was loaded\n", stderr);
	flawed.version += is("other-version");
	if (is("no-harvest"))
		flawed.harvest = NULL;
	if (is("built-in-name"))
		flawed.name = "uffd";
	if (is("sees-no-stores"))
		flawed.capabilities &= ~PGC_BARRIER_PLAIN_STORES;
	if (is("misses-system-calls"))
		flawed.capabilities |= PGC_BARRIER_SYSTEM_CALLS;
	if (is("is-not-concurrent"))
		flawed.capabilities |= PGC_BARRIER_CONCURRENT;
}
