// SPDX-License-Identifier: MIT
#include "trace/marker.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/old.h"
#include "space/young.h"
#include "thread/background.h"
#include "thread/workers.h"
#include "trace/card_scan.h"
#include "trace/references.h"
#include "trace/weak.h"

#include <string.h>

static struct {
	bool has_pending; /* a card may have become pending behind the scan */
	struct region *next_card_region, *next_survivors;
} marker;

/* One worker's state. It adds live bytes to a region when it moves on to another. */
struct tracer {
	struct range heap;
	struct region *region;
	size_t live;
};

static void whiten(struct region *region)
{
	struct range granules = region_granules(region);

	region->live = 0;
	if (region->kind == REGION_LARGE)
		bitmap_set(heap.white, granule_of(large_object_of(region)));
	else
		memcpy(&heap.white[granules.start / BITS_PER_WORD],
		       &heap.starts[granules.start / BITS_PER_WORD], range_size(granules) / 8);
}

void marker_begin(void)
{
	workers_each_region(KIND(REGION_OLD) | KIND(REGION_LARGE), whiten);
	cards_start_recording();
	marker.next_survivors = heap.regions;
}

/* Returns whether the value was a white object, and this call the one to change that. */
static force_inline bool take_white(struct range whole_heap, uintptr_t value)
{
	size_t granule = (value - whole_heap.start) / GRANULE;

	/* Relaxed: a white object's header dates from before the first pause. */
	return is_white(whole_heap, value) &&
	       __atomic_fetch_and(&heap.white[granule / BITS_PER_WORD], ~bit_mask(granule),
				  __ATOMIC_RELAXED) &
		       bit_mask(granule);
}

static void leave_pending(struct range slots)
{
	/* Whoever takes the card must see that its object is no longer white. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
	cards_set(cards.pending, slots);
	WRITE_ONCE(marker.has_pending, true);
}

static void leave_object_pending(uintptr_t object, uint64_t header)
{
	if (header_has_pointers(header))
		leave_pending((struct range){ object, object + object_size(object, header) });
}

static void shade(uintptr_t value, void *unused)
{
	(void)unused;
	if (!take_white(heap_range(), value))
		return;
	__atomic_fetch_add(&region_of(value)->live, header_cell_size(*header_of(value)),
			   __ATOMIC_RELAXED);
	leave_object_pending(value, *header_of(value));
}

void marker_shade_from_roots(root_source *roots)
{
	trace_roots(roots, gray_begin(heap_range()), OLD_KINDS, shade, NULL);
}

static force_inline void shade_target(uintptr_t slot, void *unused)
{
	uintptr_t value = address_of(READ_ONCE(*heap_word(slot)));

	if (is_white(heap_range(), value))
		shade(value, unused);
}

static void shade_targets(uintptr_t object)
{
	object_each_slot(object, *header_of(object), shade_target, NULL);
}

static void shade_from_region(struct region *region)
{
	young_each_object(region, shade_targets);
}

void marker_shade_from_young(unsigned int kinds)
{
	workers_each_region(kinds, shade_from_region);
}

/* Only a head start: what a young collection moves behind the cursor, the last pause sees. */
bool marker_shade_from_survivors(void)
{
	while (!background_should_yield()) {
		struct region *region = region_claim(&marker.next_survivors, KIND(REGION_SURVIVOR));

		if (!region)
			return true;
		shade_from_region(region);
	}
	return false;
}

static void flush_live(struct tracer *tracer)
{
	if (tracer->live)
		__atomic_fetch_add(&tracer->region->live, tracer->live, __ATOMIC_RELAXED);
	tracer->live = 0;
}

/* Unlike object_around, it reads no header but a white object's: others may be in the making. */
static uintptr_t white_object_around(uintptr_t address)
{
	if (!range_contains(heap_range(), --address))
		return 0;

	const struct region *region = region_of(address);
	size_t end = min_size(granule_of(address) + 1, region_granules(region).end);
	size_t start = bitmap_last_set(heap.starts, region_granules(region).start, end);
	uintptr_t object = KIND(load_acquire(region->kind)) & LARGE_KINDS ?
				   large_object_of(region) :
			   start < end ? object_at(start) :
					 0;

	return is_white(heap_range(), object) &&
			       address < object + object_size(object, *header_of(object)) ?
		       object :
		       0;
}

static force_inline struct reached visit(uintptr_t slot, void *state)
{
	struct tracer *tracer = state;
	uintptr_t object = address_of(READ_ONCE(*heap_word(slot)));

	if (unlikely(background_should_yield())) {
		leave_pending((struct range){ slot, slot + sizeof(void *) });
		return (struct reached){ 0 };
	}
	if (is_ambiguous(slot))
		object = white_object_around(object);
	if (!take_white(tracer->heap, object))
		return (struct reached){ 0 };

	uint64_t header = *header_of(object);

	/* By cards, a large object is shared among the workers and can be left at any point. */
	if (unlikely(!header_cell_size(header)) && !heap.is_paused) {
		leave_object_pending(object, header);
		return (struct reached){ 0 };
	}
	if (tracer->region != region_of(object)) {
		flush_live(tracer);
		tracer->region = region_of(object);
	}
	tracer->live += header_cell_size(header);
	return (struct reached){ object, header };
}

static no_inline void drain(struct gray *gray)
{
	struct tracer tracer = { .heap = heap_range() };

	trace_drain(gray, visit, &tracer);
	flush_live(&tracer);
}

static void trace_job(unsigned int worker, void *unused)
{
	struct card_scanner scanner = { .table = cards.pending,
					.next_region = &marker.next_card_region };
	struct gray *gray = gray_join(worker);

	(void)unused;
	while (!background_should_yield() && card_scan_for_marking(&scanner, gray))
		drain(gray);
	do
		drain(gray);
	while (gray_find_work(gray));
}

bool marker_trace(void)
{
	while (marker.has_pending) {
		marker.has_pending = false;
		marker.next_card_region = heap.regions;
		gray_begin(heap_range());
		workers_run(trace_job, NULL);
		/* The request lasts until the slice ends, so none that cut the scan short is
		 * missed. */
		if (background_should_yield()) {
			marker.has_pending = true;
			return false;
		}
	}
	return true;
}

static void keep(uintptr_t object)
{
	shade(object, NULL);
}

bool marker_shade_from_references(bool restart)
{
	static size_t cursor;

	if (restart)
		cursor = 0;
	return references_preview(&cursor, keep);
}

static uintptr_t survivor(uintptr_t object)
{
	return is_white(heap_range(), object) ? 0 : object;
}

static struct reached visit_late(uintptr_t slot, void *tracer)
{
	return visit(slot, tracer);
}

static void reach_inferred(void *roots)
{
	trace_roots(*(root_source **)roots, gray_begin(heap_range()), OLD_KINDS, shade, shade);
	ASSERT(marker_trace());
}

void marker_process_weak(root_source *roots)
{
	struct tracer tracer = { .heap = heap_range() };
	struct reachability trace = { .wanted = heap_range(),
				      .covers_old = true,
				      .survivor = survivor,
				      .visit = visit_late,
				      .state = &tracer,
				      .reach_inferred = reach_inferred,
				      .argument = &roots };

	weak_process(&trace, true);
	weak_settle();
	flush_live(&tracer);
}

size_t marker_take_changes(void)
{
	marker.has_pending = true;
	return cards_take_changed(cards.pending);
}

static void remove_white(struct region *region)
{
	struct range granules = region_granules(region);

	if (region->kind == REGION_LARGE) {
		if (is_white(heap_range(), large_object_of(region)))
			old_free_large(region);
		return;
	}
	for (size_t word = granules.start / BITS_PER_WORD; word < granules.end / BITS_PER_WORD;
	     word++) {
		heap.starts[word] &= ~heap.white[word];
		heap.white[word] = 0;
	}
	region->unswept = true;
}

size_t marker_finish(void)
{
	ASSERT(!marker.has_pending);
	cards_stop_recording();
	old_begin_sweep();
	workers_each_region(KIND(REGION_OLD) | KIND(REGION_LARGE), remove_white);

	size_t live = regions_bytes_of(LARGE_KINDS);

	for_each_region(region, KIND(REGION_OLD))
		live += region->live;
	return live;
}

void marker_abandon(void)
{
	os_discard(heap.white, heap.reserved / GRANULE / 8);
	cards_stop_recording();
	marker.has_pending = false;
}
