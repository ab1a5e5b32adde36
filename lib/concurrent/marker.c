// SPDX-License-Identifier: MIT
/* A visit is so short that it takes this many to hide a fetch from memory. */
#define PREFETCH_DEPTH 32

#include "concurrent/marker.h"
#include "concurrent/weak_cycle.h"
#include "heap/cards.h"
#include "space/young/young.h"
#include "thread/background.h"
#include "thread/workers.h"
#include "trace/card_scan.h"
#include "trace/inferred.h"

#include <errno.h>
#include <string.h>

/* A larger object is traced by cards: it is then shared among workers, and can be left anywhere. */
#define MAX_WHOLE_CELL (128 * KIB)

enum {
	MAX_DEFERRED = 256 * 1024,
	DEFERRED_AT_ONCE = 256,
	VISITS_PER_LOOK = 128,
	BYTES_PER_VISIT = 256
};

static struct {
	bool has_cards; /* a card may be queued that no running scan will come to */
	bool is_finalizable;
	uint64_t deadline;
} marker;

/* Packed slots still to be visited, while the workers' stacks belong to collections. */
static struct {
	struct spinlock lock;
	uintptr_t *slots;
	size_t count;
} cache_aligned deferred;

/* What the workers of one run share. */
struct run {
	bool is_alone, scans_cards;
	struct region *next_region; /* for the cards */
};

/* One worker's state. Among others, it adds up a region's bytes until it moves on to another. */
struct tracer {
	struct range heap;
	unsigned int visits_left;
	struct region *region;
	size_t marked;
};

int marker_init(void)
{
	if (!deferred.slots)
		deferred.slots = os_map(MAX_DEFERRED * sizeof(*deferred.slots));
	return deferred.slots ? 0 : fail(ENOMEM, "no memory for the marker");
}

void marker_reset(void)
{
	memset(&marker, 0, sizeof(marker));
	deferred.count = 0;
}

void marker_set_deadline(uint64_t ns)
{
	marker.deadline = ns;
}

bool marker_should_yield(void)
{
	return background_should_yield() || (marker.deadline && os_now_ns() > marker.deadline);
}

void marker_set_finalizable(bool is_finalizable)
{
	marker.is_finalizable = is_finalizable;
}

const uintptr_t *marker_deferred_slots(size_t *count)
{
	*count = deferred.count;
	return deferred.slots;
}

/*
 * Returns whether the value was a white object, and this call the one to change that. `is_plain`:
 * no other worker runs, nothing becomes finalizable, and no reference waits for an object.
 */
static force_inline bool take_white(struct range whole_heap, uintptr_t value, bool is_plain)
{
	if (!is_white(whole_heap, value))
		return false;

	size_t granule = (value - heap.base) / GRANULE;
	uint64_t *word = &heap.white[granule / BITS_PER_WORD];

	if (is_plain) {
		WRITE_ONCE(*word, *word & ~bit_mask(granule));
		return true;
	}
	if (unlikely(marker.is_finalizable)) {
		bitmap_set_atomic(heap.finalizable, granule);
		WRITE_ONCE(region_of(value)->has_finalizable, true);
	}
	/* Release: a getter that no longer finds it white must find it finalizable. */
	if (!(__atomic_fetch_and(word, ~bit_mask(granule), __ATOMIC_RELEASE) & bit_mask(granule)))
		return false;
	if (unlikely(READ_ONCE(weak_cycle_waiters.count)))
		weak_cycle_wake(value);
	return true;
}

static void leave_to_cards(struct range slots)
{
	/* Whoever takes the card must see that its object is no longer white. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
	cards_queue(&cycle_cards, slots);
	WRITE_ONCE(marker.has_cards, true);
}

static void leave_slot_to_card(uintptr_t slot)
{
	if (region_is_tracked(region_of(slot)))
		leave_to_cards(slot_range(packed_slot(slot), packed_width(slot)));
}

static force_inline bool goes_by_cards(uint64_t header)
{
	/* The cell size of a large object is 0. */
	return header_cell_size(header) - 1 >= MAX_WHOLE_CELL;
}

static no_inline void leave_object_to_cards(uintptr_t object, uint64_t header)
{
	if (header_has_pointers(header))
		leave_to_cards(object_range(object, header));
}

/* Under deferred.lock. */
static force_inline void defer(uintptr_t slot)
{
	if (likely(deferred.count < MAX_DEFERRED)) {
		deferred.slots[deferred.count] = slot;
		WRITE_ONCE(deferred.count, deferred.count + 1);
	} else {
		leave_slot_to_card(slot);
	}
}

static force_inline void defer_if_pointer(uintptr_t slot, enum slot_width width, void *unused)
{
	(void)unused;
	if (range_contains(heap_range(), slot_target(slot, width)))
		defer(slot_pack(slot, width));
}

static no_inline void defer_stack(struct gray *gray, uintptr_t slot_in_hand)
{
	spin_lock(&deferred.lock);
	for (const uintptr_t *entry = gray->bottom; entry < gray->top; entry++)
		defer(*entry);
	defer(slot_in_hand);
	spin_unlock(&deferred.lock);
	gray->bottom = gray->top = gray->entries;
}

/* Fills an empty stack with a few, so that the next yield has little to put back. */
static bool take_deferred(struct gray *gray)
{
	if (!READ_ONCE(deferred.count))
		return false;
	spin_lock(&deferred.lock);

	size_t count = min_size(deferred.count, DEFERRED_AT_ONCE);

	WRITE_ONCE(deferred.count, deferred.count - count);
	memcpy(gray->top, &deferred.slots[deferred.count], count * sizeof(*deferred.slots));
	spin_unlock(&deferred.lock);
	gray->top += count;
	return count;
}

bool marker_shade(uintptr_t value)
{
	if (!take_white(heap_range(), value, false))
		return false;

	uint64_t header = *header_of(value);

	__atomic_fetch_add(&region_of(value)->marked, header_cell_size(header), __ATOMIC_RELAXED);
	if (goes_by_cards(header)) {
		leave_object_to_cards(value, header);
	} else if (header_has_pointers(header)) {
		spin_lock(&deferred.lock);
		object_each_slot(value, header, defer_if_pointer, NULL);
		spin_unlock(&deferred.lock);
	}
	return true;
}

static force_inline void shade_target(uintptr_t slot, enum slot_width width, void *unused)
{
	uintptr_t value = slot_target(slot, width);

	(void)unused;
	if (is_white(heap_range(), value))
		marker_shade(value);
}

static void shade_root(uintptr_t object, void *unused)
{
	(void)unused;
	marker_shade(object);
}

static bool is_white_object(uintptr_t object)
{
	return is_white(heap_range(), object);
}

static void wait_or_shade(uintptr_t object, void *unused)
{
	if (is_white_object(object) && !inferred_wait(object))
		shade_root(object, unused);
}

void marker_shade_from_roots(root_source *roots, bool with_hidden)
{
	inferred_begin(false);
	trace_roots(roots, gray_begin(heap_range()), OLD_KINDS, shade_root,
		    with_hidden ? wait_or_shade : NULL);
}

bool marker_shade_hidden(void)
{
	return inferred_keep(is_white_object, shade_root, NULL);
}

static void shade_from_region(struct region *region)
{
	for_each_young_object(object, region)
		object_each_slot(object, *header_of(object), shade_target, NULL);
}

void marker_shade_from_young(unsigned int kinds)
{
	workers_each_region(kinds, shade_from_region);
}

/* Only a head start: what a young collection moves behind the walk, the last pause sees. */
bool marker_shade_from_survivors(bool restart)
{
	static struct region_walk walk = { NULL, KIND(REGION_SURVIVOR), shade_from_region };

	if (restart)
		walk.next = heap.regions;
	return region_walk_alone(&walk);
}

static void flush_marked(struct tracer *tracer)
{
	if (tracer->marked)
		__atomic_fetch_add(&tracer->region->marked, tracer->marked, __ATOMIC_RELAXED);
	tracer->marked = 0;
}

/* Unlike object_around, it reads no header but a white object's: others may be in the making. */
static uintptr_t white_object_around(uintptr_t address)
{
	if (!range_contains(heap_range(), --address) || !region_is(region_of(address), OLD_KINDS))
		return 0;

	const struct region *region = region_of(address);
	size_t end = min_size(granule_of(address) + 1, region_granules(region).end);
	size_t start = bitmap_last_set(heap.starts, region_granules(region).start, end);
	uintptr_t object = KIND(load_acquire(region->kind)) & LARGE_KINDS ?
				   large_object_of(region) :
			   start < end ? object_at(start) :
					 0;

	if (!is_white(heap_range(), object))
		return 0;
	return address < object_range(object, *header_of(object)).end ? object : 0;
}

static force_inline struct reached visit(uintptr_t slot, enum slot_width width,
					 struct tracer *tracer, bool is_plain)
{
	uintptr_t object = slot_target(slot, width);

	if (is_ambiguous(slot))
		object = white_object_around(object);
	if (!take_white(tracer->heap, object, is_plain))
		return (struct reached){ 0 };

	/* No ordering is needed: a white object's header dates from before the first pause. */
	uint64_t header = *header_of(object);

	if (is_plain) {
		region_of(object)->marked += header_cell_size(header);
	} else {
		if (tracer->region != region_of(object)) {
			flush_marked(tracer);
			tracer->region = region_of(object);
		}
		tracer->marked += header_cell_size(header);
	}
	if (unlikely(goes_by_cards(header))) {
		leave_object_to_cards(object, header);
		return (struct reached){ 0 };
	}
	return (struct reached){ object, header };
}

static force_inline struct reached visit_plainly(uintptr_t slot, enum slot_width width,
						 void *tracer)
{
	return visit(slot, width, tracer, true);
}

static force_inline struct reached visit_atomically(uintptr_t slot, enum slot_width width,
						    void *tracer)
{
	return visit(slot, width, tracer, false);
}

static force_inline void fetch(uintptr_t object)
{
	fetch_object(object);
	fetch_bit(heap.white, object);
}

/* With a branch, so that the next entries need not wait for this object to arrive. */
static force_inline void push_if_set(uintptr_t slot, enum slot_width width, void *argument)
{
	struct pusher *pusher = argument;

	if (slot_load(slot, width))
		*pusher->top++ = slot_pack(slot, width);
}

/* To yield, it defers the whole stack, and so the loop ends. */
static force_inline void follow(uintptr_t slot, bool is_packed, struct gray *gray,
				struct pusher *pusher, trace_visitor *visitor, void *state)
{
	struct tracer *tracer = state;

	if (unlikely(!--tracer->visits_left)) {
		if (marker_should_yield()) {
			tracer->visits_left = 1;
			gray->top = pusher->top;
			defer_stack(gray, slot);
			pusher->top = gray->top;
			return;
		}
		tracer->visits_left = VISITS_PER_LOOK;
	}

	struct reached reached = visit_entry(slot, is_packed, visitor, state);

	/* Or a run of wide arrays would keep a pause waiting for milliseconds. */
	if (unlikely(!header_lists_slots(reached.header)))
		tracer->visits_left -= min_size(header_cell_size(reached.header) / BYTES_PER_VISIT,
						tracer->visits_left - 1);
	follow_reached(reached, is_packed, gray, pusher, push_if_set);
}

static force_inline void follow_or_yield_wide(uintptr_t slot, struct gray *gray,
					      struct pusher *pusher, trace_visitor *visitor,
					      void *state)
{
	follow(slot, false, gray, pusher, visitor, state);
}

static force_inline void follow_or_yield_packed(uintptr_t slot, struct gray *gray,
						struct pusher *pusher, trace_visitor *visitor,
						void *state)
{
	follow(slot, true, gray, pusher, visitor, state);
}

static force_inline void drain_with(struct gray *gray, trace_visitor *visitor,
				    struct tracer *tracer)
{
	if (heap.is_narrow)
		trace_loop(gray, target_of_packed, fetch, follow_or_yield_packed, visitor, tracer,
			   JUMP_COST);
	else
		trace_loop(gray, target_of_wide, fetch, follow_or_yield_wide, visitor, tracer,
			   JUMP_COST);
}

static no_inline void drain(struct gray *gray, const struct run *run)
{
	struct tracer tracer = { .heap = heap_range(), .visits_left = VISITS_PER_LOOK };

	if (run->is_alone && !marker.is_finalizable && !weak_cycle_waiters.count)
		drain_with(gray, visit_plainly, &tracer);
	else
		drain_with(gray, visit_atomically, &tracer);
	flush_marked(&tracer);
}

static void trace_job(unsigned int worker, void *argument)
{
	struct run *run = argument;
	struct card_scanner scanner = { .reader = &cycle_cards, .next_region = &run->next_region };
	struct gray *gray = gray_join(worker);
	bool is_scanning = run->scans_cards;

	while (!marker_should_yield()) {
		if (!take_deferred(gray)) {
			is_scanning = is_scanning && card_scan_for_marking(&scanner, gray);
			if (!is_scanning)
				break;
		}
		drain(gray, run);
	}
	/* A scan takes its cards out of the queue, so the next can begin at the first region. */
	if (is_scanning)
		WRITE_ONCE(marker.has_cards, true);
	while (gray_find_work(gray))
		drain(gray, run);
}

static bool trace_all(bool is_alone)
{
	while (deferred.count || marker.has_cards) {
		struct run run = { is_alone, marker.has_cards, heap.regions };

		if (marker_should_yield())
			return false;
		marker.has_cards = false;
		gray_begin_spilling(heap_range(), leave_slot_to_card);
		if (is_alone)
			trace_job(0, &run);
		else
			workers_run(trace_job, &run);
	}
	return true;
}

bool marker_trace(void)
{
	return trace_all(workers_awake() <= 1);
}

bool marker_trace_alone(void)
{
	return trace_all(true);
}

size_t marker_take_changes(void)
{
	/* Even if none is counted: an early harvest queues cards too. */
	marker.has_cards = true;
	return cards_take(&cycle_cards);
}
