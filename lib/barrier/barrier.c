// SPDX-License-Identifier: MIT
/* What all back ends share: the tracked set, counters, and getting by when the kernel refuses. */
#include "barrier/barrier.h"

#include "barrier/core.h"
#include "barrier/segv.h"
#include "event/event.h"
#include "os/signals.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIN_CARD_SHIFT = 6, CORE_TABLES = 4 };

uint64_t barrier_harvests;
pgc_barrier *barrier_of_threads;
__thread bool barrier_thread_has_left;

int barrier_refused(const char *step)
{
	/* Unlike strerror, it looks for no translation, and so takes no lock. */
	return fail(errno, "%s: %s", step, strerrordesc_np(errno));
}

int barrier_open_file(struct descriptor *descriptor, const char *path, int flags)
{
	return descriptor_ensure(descriptor, path, flags) ? 0 : barrier_refused(path);
}

void barrier_close_files(pgc_barrier *barrier)
{
	for (size_t i = 0; i < ARRAY_SIZE(barrier->files); i++)
		descriptor_close(&barrier->files[i]);
}

int barrier_descriptor(const struct descriptor *descriptor)
{
	if (descriptor_is_ours(descriptor))
		return descriptor->number;
	return fail(EBADF, "the barrier's descriptor was closed");
}

void *barrier_own(pgc_barrier *barrier, void *mapping, size_t size)
{
	ASSERT(barrier->owned_count < ARRAY_SIZE(barrier->owned));
	barrier->owned[barrier->owned_count++] = (struct iovec){ mapping, size };
	return mapping;
}

void *barrier_table(pgc_barrier *barrier, size_t bits, size_t span)
{
	return barrier_own(barrier, side_table_open(barrier->memory, bits, span), 0);
}

void barrier_free_since(pgc_barrier *barrier, size_t owned_count)
{
	while (barrier->owned_count > owned_count) {
		struct iovec owned = barrier->owned[--barrier->owned_count];

		if (owned.iov_len)
			os_unmap(owned.iov_base, owned.iov_len);
		else
			side_table_close(barrier->memory, owned.iov_base);
	}
}

/* The core needs the other places in `owned`. */
static void *backend_table(pgc_barrier *barrier, size_t bits, size_t span)
{
	if (!is_power_of_two(bits) || !is_power_of_two(span) ||
	    barrier->owned_count + CORE_TABLES >= ARRAY_SIZE(barrier->owned))
		return NULL;
	return barrier_table(barrier, bits, span);
}

static const struct pgc_backend_core core = { barrier_mark, backend_table, fail, segv_lock,
					      segv_unlock };

static void destroy(pgc_barrier *barrier)
{
	KEEP_ERRNO;

	barrier_close_files(barrier);
	barrier_free_since(barrier, 0);
	os_unmap(barrier, sizeof(*barrier) + barrier->backend->state_size);
}

static int watch_for_forks(pgc_barrier *barrier)
{
	barrier->process = barrier_own(barrier, os_map(OS_PAGE_SIZE), OS_PAGE_SIZE);
	if (!barrier->process || madvise(barrier->process, OS_PAGE_SIZE, MADV_WIPEONFORK))
		return barrier_refused("MADV_WIPEONFORK");
	*barrier->process = getpid();
	return 0;
}

/* Also before each harvest: a library may have been loaded, or a handler installed past us. */
static int connect_to_program(const struct pgc_backend *backend)
{
	return stores_check(backend) || (backend->fault && segv_claim()) ? -1 : 0;
}

static int check_what_open_set(const pgc_barrier *barrier)
{
	const struct pgc_backend *backend = barrier->backend;
	bool needs_pages = backend->fault_cost || !(barrier->capabilities & PGC_BARRIER_SELECTIVE);
	unsigned int least = needs_pages ? OS_PAGE_SHIFT : MIN_CARD_SHIFT;

	if (barrier->card_shift < least || barrier->card_shift > OS_PAGE_SHIFT)
		return fail(EINVAL, "its open set card_shift to %u, outside %u to %d",
			    barrier->card_shift, least, OS_PAGE_SHIFT);
	if (barrier->capabilities & ~backend->capabilities)
		return fail(EINVAL, "its open added a capability");
	if (!(barrier->capabilities & PGC_BARRIER_PLAIN_STORES) && !backend->stored)
		return fail(EINVAL, "its open took PGC_BARRIER_PLAIN_STORES away");
	return 0;
}

pgc_barrier *barrier_create(const struct pgc_backend *backend, struct range range,
			    struct reservation *memory)
{
	pgc_barrier *barrier = os_map(sizeof(*barrier) + backend->state_size);

	if (!barrier) {
		fail(ENOMEM, "no memory for a barrier");
		return NULL;
	}
	barrier->core = &core;
	barrier->backend = backend;
	barrier->state = barrier + 1;
	barrier->range = range;
	barrier->memory = memory ? memory : &barrier->adopted;
	if (!memory)
		reservation_adopt(barrier->memory, range);
	barrier->base = barrier->memory->whole.start;
	barrier->card_shift = OS_PAGE_SHIFT;
	barrier->capabilities = backend->capabilities;
	if (connect_to_program(backend) || page_set_open(&barrier->tracked, barrier) ||
	    ((backend->fork_child || backend->recover || backend->open_files) &&
	     watch_for_forks(barrier)) ||
	    (backend->fault_cost && hot_pages_open(barrier)) || CALL_IF_ANY(barrier, open)) {
		destroy(barrier);
		return NULL;
	}
	if (backend->fault)
		segv_add(barrier);
	if (check_what_open_set(barrier)) {
		pgc_barrier_close(barrier);
		return NULL;
	}
	if (memory && (backend->thread_enters || backend->thread_leaves))
		barrier_of_threads = barrier;
	return barrier;
}

/* An inherited descriptor acts on the parent: a child that used it would eat the parent's cards. */
void barrier_notice_fork(pgc_barrier *barrier)
{
	if (barrier->process && !*barrier->process)
		barrier_fork_child(barrier);
}

void pgc_barrier_close(pgc_barrier *barrier)
{
	if (!barrier)
		return;
	barrier_notice_fork(barrier);
	reads_end_round(barrier);
	if (barrier_of_threads == barrier)
		barrier_of_threads = NULL;
	if (barrier->backend->close)
		barrier->backend->close(barrier);
	if (barrier->backend->fault)
		segv_remove(barrier);
	destroy(barrier);
}

/* Signals are blocked, so that no pause comes in between, nor the same call again. */
void barrier_call_on_thread(bool enters, void *frame)
{
	const struct pgc_backend *backend = barrier_of_threads->backend;
	__auto_type call = enters ? backend->thread_enters : backend->thread_leaves;

	if (!call) {
		WRITE_ONCE(barrier_thread_has_left, !enters);
		return;
	}

	KEEP_ERRNO;
	uint64_t signals = os_mask_signals(SIG_BLOCK, ~OS_URGENT_SIGNALS);

	call(barrier_of_threads, frame);
	WRITE_ONCE(barrier_thread_has_left, !enters);
	os_mask_signals(SIG_SETMASK, signals);
}

bool barrier_handles_faults(const pgc_barrier *barrier)
{
	return barrier->backend->fault;
}

int barrier_extend(pgc_barrier *barrier, struct range piece)
{
	barrier_notice_fork(barrier);
	if (CALL_IF_ANY(barrier, extend, piece))
		return -1;
	store_release(barrier->range.start, min_size(barrier->range.start, piece.start));
	store_release(barrier->range.end, max_size(barrier->range.end, piece.end));
	return 0;
}

/* A child of vfork shares our memory, but not our descriptors. */
bool barrier_needs_files(const pgc_barrier *barrier)
{
	return barrier->backend->open_files && *barrier->process == getpid();
}

void barrier_open_files(pgc_barrier *barrier)
{
	KEEP_ERRNO;

	(void)CALL_IF_ANY(barrier, open_files);
}

static void go_blind(pgc_barrier *barrier)
{
	if (!barrier->blind)
		event_note("gc,barrier", "Barrier %s reports every card until it works again: %s",
			   barrier->backend->name, last_failure());
	barrier->blind = true;
}

void barrier_fork_prepare(pgc_barrier *barrier)
{
	barrier_notice_fork(barrier);
	if (CALL_IF_ANY(barrier, fork_prepare))
		go_blind(barrier);
}

void barrier_fork_child(pgc_barrier *barrier)
{
	KEEP_ERRNO;

	if (barrier->process)
		*barrier->process = getpid();
	if (barrier->backend->fork_child)
		barrier->backend->fork_child(barrier);
	barrier->blind = true;
	barrier->aside.warm = false;
	/* The rest waits for a harvest, which many children never make. This cannot wait. */
	barrier_open_files(barrier);
}

int barrier_accept_pages(pgc_barrier *barrier, void *start, size_t size, struct range *pages)
{
	*pages = (struct range){ (uintptr_t)start, (uintptr_t)start + size };
	if (!barrier)
		return fail(EINVAL, "the barrier is NULL");
	if ((pages->start | size) % OS_PAGE_SIZE)
		return fail(EINVAL, "%zu bytes at %p are not whole pages", size, start);

	struct range range = barrier_range(barrier);

	if (pages->start < range.start || pages->end > range.end || pages->end < pages->start)
		return fail(EINVAL, "%zu bytes at %p are outside the barrier's range", size, start);
	barrier_notice_fork(barrier);
	return 0;
}

/* A round may be under way on another thread, but it changes no bit of pages that are not its. */
static int accept_pages(pgc_barrier *barrier, void *start, size_t size, struct range *pages)
{
	if (barrier_accept_pages(barrier, start, size, pages))
		return -1;
	if (READ_ONCE(barrier->revoked.count) &&
	    page_set_next(&barrier->revoked, pages->start, pages->end) < pages->end)
		return fail(EINVAL, "%zu bytes at %p include a revoked page", size, start);
	return 0;
}

static void track(pgc_barrier *barrier, struct range pages)
{
	if (barrier->hot_chunks)
		hot_pages_track(barrier, pages);
	page_set_add(&barrier->tracked, pages);
}

int pgc_barrier_track(pgc_barrier *barrier, void *start, size_t size)
{
	struct range pages;

	if (accept_pages(barrier, start, size, &pages))
		return -1;
	track(barrier, pages);
	return 0;
}

static void untrack_run(pgc_barrier *barrier, struct range run)
{
	audit_forget(barrier, run);
	page_set_remove(&barrier->tracked, run);
	if (CALL_IF_ANY(barrier, untrack, run))
		go_blind(barrier);
}

int pgc_barrier_untrack(pgc_barrier *barrier, void *start, size_t size)
{
	struct range pages;

	if (accept_pages(barrier, start, size, &pages))
		return -1;
	for_each_tracked_run(run, barrier, pages) {
		untrack_run(barrier, run);
		if (barrier->hot_chunks)
			hot_pages_untrack(barrier, run);
	}
	return 0;
}

void barrier_unwatch(pgc_barrier *barrier, void *start, size_t size)
{
	struct range pages;

	if (accept_pages(barrier, start, size, &pages))
		fatal("%s", last_failure());
	for_each_tracked_run(run, barrier, pages) {
		untrack_run(barrier, run);
		track(barrier, run);
	}
}

int pgc_barrier_release(pgc_barrier *barrier, void *start, size_t size)
{
	struct range pages;

	if (accept_pages(barrier, start, size, &pages))
		return -1;
	if (!size)
		return 0;
	if (!barrier->backend->release) {
		os_discard(start, size);
	} else if (barrier->backend->release(barrier, pages)) {
		go_blind(barrier);
		memset(start, 0, size);
	}
	audit_forget(barrier, pages);
	return 0;
}

static int ask_backend(pgc_barrier *barrier, struct range part, uint64_t *cards, unsigned int flags)
{
	if (connect_to_program(barrier->backend))
		return -1;
	if (barrier->hot_chunks)
		return hot_pages_harvest(barrier, part, cards, flags);
	if (CALL_IF_ANY(barrier, harvest_begin))
		return -1;
	for_each_tracked_run(run, barrier, barrier->range)
		if (barrier->backend->harvest(barrier, run, cards, true))
			return -1;
	return CALL_IF_ANY(barrier, harvest_end, flags);
}

static struct range ask_or_recover(pgc_barrier *barrier, struct range part, uint64_t *cards,
				   unsigned int flags)
{
	if (!barrier->blind) {
		if (!ask_backend(barrier, part, cards, flags))
			return part;
		go_blind(barrier);
	}
	/* Watch again first: the caller's visit to every card covers all writes up to then. */
	if (!CALL_IF_ANY(barrier, recover))
		barrier->blind = ask_backend(barrier, barrier->range, cards, PGC_HARVEST_REARM);
	for_each_tracked_run(run, barrier, barrier->range)
		barrier_mark(barrier, cards, run);
	barrier->counters.blind_harvests++;
	return barrier->range;
}

static struct range harvest(pgc_barrier *barrier, struct range part, uint64_t *cards,
			    unsigned int flags)
{
	barrier_notice_fork(barrier);
	audit_compare(barrier, part);

	KEEP_ERRNO;
	uint64_t started = os_now_ns();

	part = ask_or_recover(barrier, part, cards, flags);
	__atomic_add_fetch(&barrier_harvests, 1, __ATOMIC_SEQ_CST);
	for_each_tracked_run(run, barrier, part) {
		size_t first = barrier_card(barrier, run.start),
		       end = barrier_card(barrier, run.end);

		barrier->counters.cards_harvested += bitmap_count(cards, first, end);
		barrier->cards_asked_for += end - first;
	}
	barrier->counters.harvests += part.end == barrier->range.end;
	barrier->counters.harvest_ns += os_now_ns() - started;
	audit_check(barrier, part, cards);
	audit_remember(barrier, part);
	return part;
}

struct range barrier_harvest_part(pgc_barrier *barrier, struct range part, uint64_t *cards,
				  bool rearm)
{
	ASSERT(!barrier->revoked.count);
	/* Only a back end with a fault cost harvests a part, or leaves pages open. */
	if (!barrier->hot_chunks)
		return harvest(barrier, barrier->range, cards, 0);
	return harvest(barrier, range_overlap(part, barrier->range), cards,
		       rearm ? PGC_HARVEST_REARM : PGC_HARVEST_PAUSE);
}

int pgc_barrier_harvest(pgc_barrier *barrier, uint64_t *cards, unsigned int flags)
{
	if (!barrier || !cards)
		return fail(EINVAL, "a harvest needs a barrier and a bitmap, not NULL");
	if (flags && flags != PGC_HARVEST_REARM && flags != PGC_HARVEST_PAUSE)
		return fail(EINVAL, "a harvest takes one PGC_HARVEST_ flag or none, not %#x",
			    flags);
	if (reads_refuse_in_round(barrier, "a harvest"))
		return -1;
	harvest(barrier, barrier->range, cards, flags);
	barrier->paused = flags == PGC_HARVEST_PAUSE;
	barrier->costs.paused_at = os_now_ns();
	return 0;
}

int pgc_barrier_resume(pgc_barrier *barrier, const uint64_t *cards)
{
	if (!barrier || !cards)
		return fail(EINVAL, "resuming needs a barrier and a bitmap, not NULL");
	if (!barrier->paused)
		return 0;
	if (reads_refuse_in_round(barrier, "resuming"))
		return -1;
	barrier->paused = false;
	barrier_notice_fork(barrier);
	costs_note_pause(barrier);

	KEEP_ERRNO;
	uint64_t started = os_now_ns();

	if (!barrier->blind &&
	    (barrier->hot_chunks ? hot_pages_resume(barrier, cards) : CALL_IF_ANY(barrier, resume)))
		go_blind(barrier);
	barrier->counters.harvest_ns += os_now_ns() - started;
	audit_remember(barrier, barrier->range);
	return 0;
}

void barrier_note_scan(pgc_barrier *barrier, size_t cards_scanned, size_t cards_with_pointers,
		       uint64_t ns)
{
	pgc_barrier_counters *now = &barrier->counters, *then = &barrier->logged;
	size_t bytes_scanned = cards_scanned << barrier->card_shift;

	costs_note_scan(barrier, cards_scanned, ns);
	barrier->usage.scan_ns += ns;
	now->cards_scanned += cards_scanned;
	now->bytes_scanned += bytes_scanned;
	now->cards_with_pointers += cards_with_pointers;
	event_note("gc,barrier",
		   "Barrier %s: %" PRIu64 " faults, %" PRIu64 " of %zu cards in %" PRIu64
		   "us, %zuK scanned, %zu%% with pointers",
		   barrier->backend->name, now->faults - then->faults,
		   now->cards_harvested - then->cards_harvested, barrier->cards_asked_for,
		   (now->harvest_ns - then->harvest_ns) / NS_PER_US, bytes_scanned / KIB,
		   cards_scanned ? 100 * cards_with_pointers / cards_scanned : 0);
	*then = *now;
	barrier->cards_asked_for = 0;
}

void barrier_report_usage(pgc_barrier *barrier)
{
	barrier->usage.counters = pgc_barrier_read_counters(barrier);
	event_barrier_usage(&barrier->usage);
}

unsigned int barrier_fault_ns(const pgc_barrier *barrier)
{
	return barrier->backend->fault_cost * PAGE_SCAN_NS;
}

unsigned int barrier_fault_cost(const pgc_barrier *barrier)
{
	return barrier->is_plain ? 0 : barrier->backend->fault_cost;
}

void barrier_watch_now(pgc_barrier *barrier, void *start, size_t size)
{
	struct range run;

	if (!accept_pages(barrier, start, size, &run) && barrier->hot_chunks && !barrier->blind &&
	    hot_pages_watch(barrier, run))
		go_blind(barrier);
}

void barrier_allow_deferring(pgc_barrier *barrier, bool allows)
{
	barrier->may_defer =
		allows && !barrier->is_plain && barrier->capabilities & PGC_BARRIER_CONCURRENT;
}

void barrier_share_harvests(pgc_barrier *barrier,
			    void (*share)(void (*job)(unsigned int worker, void *argument),
					  void *argument))
{
	barrier->share = share;
}

size_t barrier_tracked_bytes(const pgc_barrier *barrier)
{
	return barrier->tracked.count << OS_PAGE_SHIFT;
}

void barrier_spare_scans(pgc_barrier *barrier, bool spares)
{
	barrier->spares_scans = spares;
}

const char *pgc_barrier_name(const pgc_barrier *barrier)
{
	return barrier->backend->name;
}

const char *pgc_barrier_passed_over(const pgc_barrier *barrier)
{
	return barrier->passed_over;
}

unsigned int pgc_barrier_card_shift(const pgc_barrier *barrier)
{
	return barrier->card_shift;
}

unsigned int pgc_barrier_capabilities(const pgc_barrier *barrier)
{
	return barrier->capabilities;
}

/* Each is a word with one writer at a time, and the caller is told that they may be out of step. */
__attribute__((no_sanitize_thread)) pgc_barrier_counters
pgc_barrier_read_counters(const pgc_barrier *barrier)
{
	return barrier ? barrier->counters : (pgc_barrier_counters){ 0 };
}
