// SPDX-License-Identifier: MIT
#include "trace/mark.h"
#include "heap/regions.h"
#include "space/old.h"
#include "thread/workers.h"
#include "trace/compact.h"
#include "trace/weak.h"

/* Returns whether this call was the first. The first granule's bit decides that. */
static force_inline bool set_marks(size_t granule, size_t count)
{
	uint64_t *word = &heap.marks[granule / BITS_PER_WORD], seen = READ_ONCE(*word);
	size_t in_word = min_size(count, BITS_PER_WORD - granule % BITS_PER_WORD);
	uint64_t bits = ~UINT64_C(0) >> (BITS_PER_WORD - in_word) << granule % BITS_PER_WORD;

	/* Relaxed: objects do not change during marking, so a mark publishes nothing. */
	do
		if (seen & bit_mask(granule))
			return false;
	while (!__atomic_compare_exchange_n(word, &seen, seen | bits, true, __ATOMIC_RELAXED,
					    __ATOMIC_RELAXED));
	if (unlikely(in_word < count))
		bitmap_set_range(heap.marks, granule + in_word, granule + count);
	return true;
}

static force_inline struct reached mark(uintptr_t object, struct range young_range)
{
	size_t granule = granule_of(object);

	if (bitmap_test(heap.marks, granule))
		return (struct reached){ 0 };

	uint64_t header = *header_of(object);

	if (!set_marks(granule, max_size(header_cell_size(header) / GRANULE, 1)))
		return (struct reached){ 0 };
	if (range_contains(young_range, object) && header_cell_size(header))
		bitmap_set_atomic(heap.starts, granule);
	return (struct reached){ object, header };
}

/* The search that found the object has given it its start bit. */
static struct reached mark_in_place(uintptr_t object)
{
	if (!object)
		return (struct reached){ 0 };
	if (header_cell_size(*header_of(object)))
		compact_pin(object);
	return mark(object, (struct range){ 0 });
}

static force_inline struct reached mark_slot(uintptr_t slot, void *young_range)
{
	uintptr_t address = address_of(*heap_word(slot));

	return is_ambiguous(slot) ? mark_in_place(object_around(address)) :
				    mark(address, *(struct range *)young_range);
}

static void mark_job(unsigned int worker, void *argument)
{
	struct range young_range = *(struct range *)argument;
	struct gray *gray = gray_join(worker);

	do
		trace_drain(gray, mark_slot, &young_range);
	while (gray_find_work(gray));
}

static void pin(uintptr_t object, void *gray)
{
	struct reached reached = mark_in_place(object);

	if (reached.object)
		gray_scan(gray, object, reached.header);
}

static uintptr_t survivor(uintptr_t object)
{
	return bitmap_test(heap.marks, granule_of(object)) ? object : 0;
}

static struct reached mark_late(uintptr_t slot, void *young_range)
{
	return mark_slot(slot, young_range);
}

static void count_live(struct region *region)
{
	struct range granules = region_granules(region);
	size_t count = 0;

	for (size_t word = granules.start / BITS_PER_WORD; word < granules.end / BITS_PER_WORD;
	     word++) {
		heap.starts[word] &= heap.marks[word];
		count += __builtin_popcountll(heap.marks[word]);
	}
	region->live = count * GRANULE;
}

struct marking {
	struct range young_range;
	root_source *roots;
	bool moving;
};

static void mark_from_roots(struct marking *marking, object_pinner *pin_inferred)
{
	marking->moving &= trace_roots(marking->roots, gray_begin(heap_range()), USED_KINDS, pin,
				       pin_inferred);
	workers_run(mark_job, &marking->young_range);
}

static void reach_inferred(void *marking)
{
	mark_from_roots(marking, pin);
}

bool mark_heap(struct range young_range, root_source *roots)
{
	struct marking marking = { young_range, roots, true };
	struct reachability trace = { .wanted = heap_range(),
				      .covers_old = true,
				      .survivor = survivor,
				      .visit = mark_late,
				      .state = &young_range,
				      .reach_inferred = reach_inferred,
				      .argument = &marking };

	mark_from_roots(&marking, NULL);
	weak_process(&trace, true);
	workers_each_region(USED_KINDS & ~LARGE_KINDS, count_live);
	for_each_region(region, KIND(REGION_LARGE))
		if (!survivor(large_object_of(region)))
			old_free_large(region);
	return marking.moving;
}
