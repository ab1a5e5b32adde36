// SPDX-License-Identifier: MIT
#include "cycle/cell_allocate.h"
#include "base/options.h"
#include "cycle/cell_sizing.h"
#include "cycle/cycle.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "thread/background.h"
#include "thread/stop.h"
#include "thread/workers.h"
#include "trace/cell_client.h"

#include <string.h>

/* What is left of a list at a pause becomes old, so lists are short. */
#define LIST_BYTES (4 * KIB)
#define REPORT_INTERVAL (256 * KIB)

enum { STRESS_YOUNG_PER_CYCLE = 8, STRESS_YOUNG_PER_FULL = 64 };

static size_t destroyed_bytes, reported_at;

struct request {
	unsigned int kind;
	size_t size;
	uintptr_t result; /* a cell, or 1 for more in the thread's cache */
};

static bool comes_from_cache(unsigned int kind, size_t size)
{
	return size <= MAX_SMALL_CELL && !cells.kinds[kind].is_permanent;
}

static bool claim(struct request *request)
{
	if (comes_from_cache(request->kind, request->size)) {
		unsigned int size_class = cell_class_of(request->size);
		struct cell_cursor *cursor = &cell_cache->cursors[request->kind][size_class];

		if (!cell_cache_take_shared(request->kind, size_class))
			cursor->block = cell_claim_block(request->kind, size_class);
		cursor->searched = 0;
		cell_cache->kinds |= 1u << request->kind;
		request->result = cursor->freed || cursor->block;
	} else {
		request->result = cell_make(request->kind, request->size);
	}
	if (cell_space.allocated - reported_at >= REPORT_INTERVAL) {
		struct heap_usage usage = cell_usage();

		event_usage(&usage);
		reported_at = cell_space.allocated;
	}
	return request->result;
}

static bool is_due(void)
{
	return cell_sizing_wants_young() && cell_client->allows_collection(false);
}

static void collect(enum scope scope, const char *cause)
{
	background_exclude();
	collector->collect(&(struct collection){ .scope = scope, .cause = cause });
	/* A few survivors would otherwise keep all the memory of their regions. */
	if (cell_pages.idle > cell_sizing.capacity) {
		cell_pages_trim(true);
		regions_trim(false);
	}
	background_admit();
}

/* Allocates without letting go of the lock, so that no other thread takes the room first. */
static void collect_and_claim(void *request)
{
	/* Another thread may have collected while this one waited. */
	if ((!is_due() && claim(request)) || !cell_client->allows_collection(false))
		return;
	if (is_due() || cell_space.young >= cell_sizing.young_size / 4) {
		collect(SCOPE_YOUNG, "Allocation Failure");
		if (claim(request))
			return;
	}
	collect(SCOPE_THOROUGH, "Allocation Failure");
	claim(request);
}

static no_inline uintptr_t obtain(unsigned int kind, size_t size)
{
	struct request request = { kind, size, 0 };

	if (size > heap.max_regions * heap.region_size)
		return 0;
	heap_lock();

	bool is_served = !is_due() && claim(&request);

	heap_unlock();
	if (!is_served) {
		event_stall_begin();
		workers_start();
		world_exclusive(collect_and_claim, &request);
		cycle_poll();
		event_stall_end();
	}
	return request.result;
}

static bool has_pause_due(void)
{
	const struct step *step = cycle_step();

	return cell_sizing_wants_young() || (step && !step->work);
}

struct order {
	enum scope scope;
	const char *cause;
	bool is_asked_for, only_if_due, is_done;
};

static void collect_job(void *argument)
{
	struct order *order = argument;

	if (!cell_client->allows_collection(order->is_asked_for) ||
	    (order->only_if_due && !has_pause_due()))
		return;
	collect(order->scope, order->cause);
	if (order->scope == SCOPE_THOROUGH) {
		cell_pages_trim(true);
		regions_trim(true);
	}
	order->is_done = true;
}

static bool run_order(struct order order)
{
	workers_start();
	world_exclusive(collect_job, &order);
	cycle_poll();
	return order.is_done;
}

bool cell_collect(enum scope scope, const char *cause)
{
	return run_order((struct order){ .scope = scope, .cause = cause, .is_asked_for = true });
}

bool cell_collect_if_due(void)
{
	if (!has_pause_due()) {
		cycle_poll();
		return false;
	}
	return run_order((struct order){ .cause = "Allocation Failure", .only_if_due = true });
}

static no_inline void stress(void)
{
	static __thread size_t allocations;
	size_t round = ++allocations / options.stress;

	if (allocations % options.stress == 0)
		run_order((struct order){ .scope = round % STRESS_YOUNG_PER_CYCLE ? SCOPE_YOUNG :
						   round % STRESS_YOUNG_PER_FULL  ? SCOPE_CYCLE :
										    SCOPE_FULL,
					  .cause = "Stress" });
}

/* If it returns true, the thread is busy and its cursor has a hole. */
static force_inline bool enter_hole(unsigned int kind, size_t size)
{
	do {
		cell_set_busy(true);
		if (cell_cache_find_hole(kind, cell_class_of(size)))
			return true;
		cell_set_busy(false);
	} while (obtain(kind, size));
	return false;
}

static force_inline void leave_hole(void)
{
	cell_set_busy(false);
	/* A stop that was declined meanwhile need not wait for a second signal. */
	if (unlikely(READ_ONCE(this_mutator.declined)))
		stop_if_asked();
}

void *cell_allocate(unsigned int kind, size_t size)
{
	if (unlikely(options.stress))
		stress();
	if (!comes_from_cache(kind, size))
		return (void *)obtain(kind, size);
	if (!enter_hole(kind, size))
		return NULL;

	void *cell = cell_cache_take(kind, cell_class_of(size));

	leave_hole();
	return cell;
}

void cell_allocate_list(unsigned int kind, size_t size, void **list)
{
	if (!comes_from_cache(kind, size)) {
		void **cell = cell_allocate(kind, size);

		if (cell)
			*cell = NULL;
		*list = cell;
		return;
	}
	if (unlikely(options.stress))
		stress();
	*list = NULL;
	if (!enter_hole(kind, size))
		return;

	unsigned int size_class = cell_class_of(size);
	struct cell_cursor *cursor = &cell_cache->cursors[kind][size_class];
	size_t room = options.stress ? 4 * size : LIST_BYTES;

	size = cells.class_size[size_class];
	do {
		uintptr_t cell = cursor->top, end = min_size(cursor->end, cell + room);

		for (; cell < end; cell += size) {
			*list = (void *)cell;
			list = (void **)cell;
		}
		room = left_of(room, cell - cursor->top);
		cursor->top = cell;
	} while (room && cell_cache_find_hole(kind, size_class));
	*list = NULL;
	leave_hole();
}

static void free_under_lock(struct range cell)
{
	const struct cell_page *page = cell_page_of(cell.start);

	WRITE_ONCE(destroyed_bytes, destroyed_bytes + range_size(cell));
	if (comes_from_cache(page->kind, range_size(cell))) {
		cell_share(cell);
	} else if (page->inverse || !cards.recording) {
		cell_destroy(cell);
	} else if (cells.kinds[page->kind].is_permanent || cell_bit(cells.young, cell.start)) {
		/* It is not white, so nothing leads the marker there once its slice has ended. */
		background_exclude();
		cell_destroy(cell);
		background_admit();
	} else if (page->scan == SCAN_BY_CLIENT) {
		memset(heap_word(cell.start), 0, range_size(cell));
	}
	regions_trim(false);
}

void cell_free(struct range cell)
{
	bool goes_to_cache = cell_cache != &no_cell_cache &&
			     comes_from_cache(cell_page_of(cell.start)->kind, range_size(cell));

	if (goes_to_cache && !cell_cache_give_back(cell))
		return;
	heap_lock();
	if (goes_to_cache)
		cell_cache_share();
	else if (cell_bit(cells.used, cell.start))
		free_under_lock(cell);
	heap_unlock();
}

void cell_fork_child(void)
{
	cell_caches_fork_child();
	cards_stop_recording();
}

void cell_count_frees(size_t *freed, size_t *reused)
{
	cell_caches_count(freed, reused);
	*freed += READ_ONCE(destroyed_bytes);
}
