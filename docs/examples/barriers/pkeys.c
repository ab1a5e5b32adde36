// SPDX-License-Identifier: MIT
/*
 * A barrier plug-in on x86-64's protection keys. A clean page has a key that no thread may write
 * with, and its first write faults and takes the key off. Build it with -D_GNU_SOURCE.
 */
#include <pagegc/backend.h>

#include <cpuid.h>
#include <errno.h>
#include <sys/mman.h>

enum { XSAVE_LEAF = 0xd, PKRU_COMPONENT = 9, FAULT_WAS_WRITE = 2 };

struct state {
	int key;
	unsigned int pkru_offset; /* in a signal frame's XSAVE area */
	bool *has_key; /* for each page; under lock_faults */
};

static bool *has_key(const pgc_barrier *barrier, uintptr_t page)
{
	return &((struct state *)barrier->state)->has_key[(page - barrier->base) / PGC_PAGE_SIZE];
}

static int set_key(pgc_barrier *barrier, pgc_range pages, int key)
{
	if (pkey_mprotect((void *)pages.start, pages.end - pages.start, PROT_READ | PROT_WRITE,
			  key))
		return -1;
	for (uintptr_t page = pages.start; page < pages.end; page += PGC_PAGE_SIZE)
		*has_key(barrier, page) = key;
	return 0;
}

/* If the process has run out of mappings, those of the whole range merge into one. */
static void take_key_off(pgc_barrier *barrier, pgc_range pages)
{
	if (set_key(barrier, pages, 0) && set_key(barrier, barrier->range, 0))
		__builtin_trap();
}

/* Rights are a register of each thread, and a handler's return loads it from the frame. */
static void allow_only_reads(pgc_barrier *barrier, ucontext_t *frame)
{
	const struct state *state = barrier->state;

	if (!frame) {
		pkey_set(state->key, PKEY_DISABLE_WRITE);
		return;
	}

	struct _xstate *area = (struct _xstate *)frame->uc_mcontext.fpregs;
	uint32_t *pkru = (uint32_t *)((char *)area + state->pkru_offset);

	*pkru = (*pkru & ~(3U << 2 * state->key)) | (unsigned int)PKEY_DISABLE_WRITE
							    << 2 * state->key;
	area->xstate_hdr.xstate_bv |= 1 << PKRU_COMPONENT;
}

static bool keys_fault(pgc_barrier *barrier, const siginfo_t *info, ucontext_t *frame)
{
	uintptr_t page = (uintptr_t)info->si_addr & -(uintptr_t)PGC_PAGE_SIZE;

	if (info->si_code != SEGV_PKUERR || page < barrier->range.start ||
	    page >= barrier->range.end)
		return false;
	/* Signal handlers, and threads that are older than the key, start with no right to read. */
	allow_only_reads(barrier, frame);
	if (frame->uc_mcontext.gregs[REG_ERR] & FAULT_WAS_WRITE) {
		take_key_off(barrier, (pgc_range){ page, page + PGC_PAGE_SIZE });
		barrier->counters.faults++;
	}
	return true;
}

static int keys_harvest(pgc_barrier *barrier, pgc_range range, uint64_t *cards, bool rearm)
{
	uint64_t signals = barrier->core->lock_faults();
	bool any_dirty = false;

	for (uintptr_t page = range.start; page < range.end; page += PGC_PAGE_SIZE) {
		if (*has_key(barrier, page))
			continue;
		barrier->core->mark(barrier, cards, (pgc_range){ page, page + PGC_PAGE_SIZE });
		any_dirty = true;
	}
	/* After a failure the pages still count as written, which is safe. */
	if (rearm && any_dirty) {
		set_key(barrier, range, ((struct state *)barrier->state)->key);
		barrier->counters.kernel_calls++;
	}
	barrier->core->unlock_faults(signals);
	return 0;
}

static int keys_untrack(pgc_barrier *barrier, pgc_range range)
{
	uint64_t signals = barrier->core->lock_faults();

	take_key_off(barrier, range);
	barrier->core->unlock_faults(signals);
	return 0;
}

static int keys_open(pgc_barrier *barrier)
{
	struct state *state = barrier->state;
	unsigned int size, unused[2];

	state->has_key = barrier->core->table(barrier, 8, PGC_PAGE_SIZE);
	if (!state->has_key)
		return barrier->core->fail(ENOMEM, "no memory for the table of pages");
	state->key = pkey_alloc(0, PKEY_DISABLE_WRITE);
	if (state->key < 0)
		return barrier->core->fail(errno, "this machine has no protection key to spare");
	__cpuid_count(XSAVE_LEAF, PKRU_COMPONENT, size, state->pkru_offset, unused[0], unused[1]);
	return 0;
}

static void keys_close(pgc_barrier *barrier)
{
	pgc_range all = barrier->range;

	pkey_mprotect((void *)all.start, all.end - all.start, PROT_READ | PROT_WRITE, 0);
	pkey_free(((struct state *)barrier->state)->key);
}

const struct pgc_backend pgc_plugin = {
	.version = PGC_BACKEND_VERSION,
	.name = "pkeys",
	.capabilities = PGC_BARRIER_SELECTIVE | PGC_BARRIER_PLAIN_STORES | PGC_BARRIER_CONCURRENT,
	.state_size = sizeof(struct state),
	.fault_cost = 80,
	.open = keys_open,
	.close = keys_close,
	.harvest = keys_harvest,
	.untrack = keys_untrack,
	.fault = keys_fault,
	.thread_enters = allow_only_reads,
};
