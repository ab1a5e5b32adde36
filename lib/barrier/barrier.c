// SPDX-License-Identifier: MIT
/* A barrier's life, whatever its back end: what it owns, forks, its settings and its counters. */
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

int barrier_connect_to_program(const struct pgc_backend *backend)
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
	if (barrier_connect_to_program(backend) || page_set_open(&barrier->tracked, barrier) ||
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

void barrier_fork_prepare(pgc_barrier *barrier)
{
	barrier_notice_fork(barrier);
	if (CALL_IF_ANY(barrier, fork_prepare))
		barrier_go_blind(barrier);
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
	return READ_ONCE(barrier->capabilities);
}

/* Each is a word with one writer at a time, and the caller is told that they may be out of step. */
__attribute__((no_sanitize_thread)) pgc_barrier_counters
pgc_barrier_read_counters(const pgc_barrier *barrier)
{
	return barrier ? barrier->counters : (pgc_barrier_counters){ 0 };
}
