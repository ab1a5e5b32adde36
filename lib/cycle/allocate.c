// SPDX-License-Identifier: MIT
#include "cycle/allocate.h"
#include "base/options.h"
#include "cycle/cycle.h"
#include "cycle/pauses.h"
#include "cycle/sizing.h"
#include "heap/prefault.h"
#include "heap/regions.h"
#include "os/os.h"
#include "space/gaps.h"
#include "space/old.h"
#include "space/young.h"
#include "thread/background.h"
#include "thread/workers.h"
#include "thread/world.h"

#include <errno.h>
#include <string.h>

/* A thread's buffers start small after each pause, so that idle threads waste little of eden. */
#define FIRST_BUFFER_SIZE (2 * KIB)
#define MAX_BUFFER_SIZE (32 * KIB)
/* A buffer with more room than this is kept, and the object that does not fit goes beside it. */
#define BUFFER_WORTH_KEEPING (2 * KIB)

enum { STRESS_YOUNG_PER_FULL = 8 };

const struct collector *collector;

static __thread size_t buffer_size, allocations;

/* The last collection was a full one, so another would free nothing that it did not. */
static bool just_compacted;

struct request {
	uint64_t header;
	size_t cell_size;
	bool fixed;

	/* One of these is the result. */
	struct range eden; /* still to be zeroed; the object goes first */
	uintptr_t object;
};

static bool starts_old(const struct request *request)
{
	return request->fixed || request->cell_size > sizing.pretenure_cell;
}

static size_t eden_bytes_to_take(size_t cell_size)
{
	struct pgc_buffer *buffer = &pgc_thread_buffer;

	if (options.stress || buffer->top + BUFFER_WORTH_KEEPING < READ_ONCE(buffer->end))
		return cell_size;
	buffer_size = buffer->top ? 2 * buffer_size : FIRST_BUFFER_SIZE;
	buffer_size = clamp_size(align_down(young.eden_size / 16, GRANULE), FIRST_BUFFER_SIZE,
				 min_size(buffer_size, MAX_BUFFER_SIZE));
	return max_size(cell_size, buffer_size);
}

static bool claim_old(struct request *request, bool may_grow)
{
	request->object = old_allocate(request->header, request->cell_size, request->fixed,
				       may_grow ? OLD_ANY_ROOM : OLD_OWN_HOLES);
	/* A new page counts as dirty, and scanning so many would overrun a pause. */
	if (request->object && request->cell_size > old_max_cell() && sizing.pause_target &&
	    request->cell_size / OS_PAGE_SIZE * PAGE_SCAN_NS > sizing.pause_target / 2) {
		background_exclude();
		region_watch_large(region_of(request->object));
		background_admit();
	}
	return request->object;
}

/* Under the heap lock. With `insist`, only heap-max is a limit. */
static bool claim(struct request *request, bool insist)
{
	size_t size = request->cell_size;
	enum eden_result result = starts_old(request) ? EDEN_TOO_BROKEN :
							eden_take(size, eden_bytes_to_take(size),
								  false, &request->eden);
	/* Eden had next to nothing, so the old generation's holes are where the room is. */
	bool is_starved = result == EDEN_NO_REGION && just_compacted &&
			  young.eden_used - young.resident_bytes < young.eden_size / 4;
	bool claimed = result == EDEN_TAKEN;

	if (!claimed && (insist || is_starved || result == EDEN_TOO_BROKEN))
		claimed = claim_old(request, insist || is_starved || sizing_old_has_room(size));
	if (!claimed && insist && !request->fixed && size <= old_max_cell())
		claimed = eden_take(size, size, true, &request->eden) == EDEN_TAKEN;
	if (claimed) {
		struct heap_usage usage = measure_usage();

		event_usage(&usage);
	}
	return claimed;
}

/* Makes the object, and a buffer of the rest. No pause may come between `claim` and this. */
static void fill_eden(struct request *request)
{
	struct range taken = request->eden;

	if (!range_size(taken))
		return;
	memset(heap_word(taken.start), 0, range_size(taken));
	*heap_word(taken.start) = header_with_cell_size(request->header, request->cell_size);
	request->object = taken.start + HEADER_SIZE;
	if (range_size(taken) > request->cell_size) {
		pgc_thread_buffer.top = taken.start + request->cell_size;
		WRITE_ONCE(pgc_thread_buffer.end, taken.end);
	}
	/* These would pin the objects next to them. */
	request->eden = (struct range){ 0 };
}

static enum scope collect(const struct collection *collection)
{
	background_exclude();
	/* A cycle finds only old objects dead. */
	if (collection->scope == SCOPE_CYCLE)
		sizing.tenuring_threshold = 0;

	enum scope covered = collector->collect(collection);
	bool is_asked_for = covered == SCOPE_THOROUGH && !collection->is_for_allocation;

	if (is_asked_for)
		regions_trim(true);
	if (is_asked_for || (covered >= SCOPE_FULL && sizing_holds_idle_memory()))
		gaps_release();
	background_admit();
	just_compacted = covered >= SCOPE_FULL;
	return covered;
}

/* Allocates without letting go of the lock, so that no other thread takes the room first. */
static void collect_and_claim(void *argument)
{
	struct request *request = argument;
	struct collection collection = { SCOPE_YOUNG, "Allocation Failure",
					 starts_old(request) ? request->cell_size : 0, true,
					 false };

	/* Another thread may have collected while this one waited. */
	for (bool claimed = claim(request, false); !claimed;) {
		enum scope covered = collect(&collection);

		claimed = claim(request, covered >= SCOPE_FULL);
		if (covered == SCOPE_THOROUGH)
			break;
		collection.scope = covered < SCOPE_FULL ? SCOPE_FULL : SCOPE_THOROUGH;
		collection.is_last_resort = collection.scope == SCOPE_THOROUGH;
		if (collection.is_last_resort)
			collection.wanted = request->cell_size;
	}
	fill_eden(request);
}

static void set_busy(bool busy)
{
	/* The stop signal runs on this thread, so only the compiler must keep the order. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	WRITE_ONCE(pgc_thread_buffer.busy, busy);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

static void *fail_full(size_t cell_size)
{
	fail(ENOMEM, "no room for an object of about %zu bytes within heap-max=%zum",
	     cell_size - HEADER_SIZE, sizing.max / MIB);
	return NULL;
}

static enum scope stress_scope(size_t round)
{
	if (round % STRESS_YOUNG_PER_FULL)
		return SCOPE_YOUNG;
	/* Full collections must leave cycles the time to end. */
	return round / STRESS_YOUNG_PER_FULL % STRESS_YOUNG_PER_FULL ? SCOPE_CYCLE : SCOPE_FULL;
}

/*
 * Inlined, it would leave words of earlier calls in the frame of `allocate`. Such an address, plus
 * or minus the size that is wanted, would pin the dead object whose room is needed.
 */
static no_inline void stress(void)
{
	if (++allocations % options.stress == 0)
		collect_now(stress_scope(allocations / options.stress), "Stress");
}

void *allocate(uint64_t header, size_t cell_size, bool fixed)
{
	struct request request = { header, cell_size, fixed, { 0 }, 0 };

	if (cell_size >= sizing.max)
		return fail_full(cell_size);
	if (options.stress)
		stress();
	if (collector->pace)
		collector->pace(starts_old(&request) ? cell_size : max_size(cell_size, buffer_size),
				starts_old(&request));

	heap_lock();

	bool claimed = claim(&request, false);

	set_busy(true);
	heap_unlock();
	fill_eden(&request);
	set_busy(false);
	if (!claimed) {
		event_stall_begin();
		prefault_urgent();
		workers_start();
		world_exclusive(collect_and_claim, &request);
		event_stall_end();
	}
	cycle_poll();
	return request.object ? (void *)request.object : fail_full(cell_size);
}

struct demand {
	struct collection collection;
	void (*sequel)(void *argument); /* may be NULL */
	void *argument;
};

static void meet_demand(void *argument)
{
	const struct demand *demand = argument;

	collect(&demand->collection);
	if (demand->sequel)
		demand->sequel(demand->argument);
}

static void run_collection(struct demand demand)
{
	workers_start();
	world_exclusive(meet_demand, &demand);
	cycle_poll();
}

void collect_now(enum scope scope, const char *cause)
{
	run_collection((struct demand){ .collection = { .scope = scope, .cause = cause } });
}

void collect_as_last_resort(const char *cause)
{
	run_collection((struct demand){
		.collection = { .scope = SCOPE_FULL, .cause = cause, .is_last_resort = true } });
}

void collect_and_run(const char *cause, void (*job)(void *argument), void *argument)
{
	run_collection((struct demand){ { .scope = SCOPE_FULL, .cause = cause }, job, argument });
}
