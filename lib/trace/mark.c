// SPDX-License-Identifier: MIT
#include "trace/mark.h"
#include "heap/regions.h"
#include "space/old.h"
#include "thread/workers.h"
#include "trace/compact.h"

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

static force_inline struct reached mark_slot(uintptr_t slot, void *young_range)
{
	return mark(*heap_word(slot), *(struct range *)young_range);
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
	/* The search that found the object has given it its start bit. */
	struct reached reached = mark(object, (struct range){ 0 });

	if (!reached.object)
		return;
	if (header_cell_size(reached.header))
		compact_pin(object);
	gray_scan(gray, object, reached.header);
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

bool mark_heap(struct range young_range, root_source *roots)
{
	bool moving = trace_roots(roots, gray_begin(heap_range()), USED_KINDS, pin);

	workers_run(mark_job, &young_range);
	workers_each_region(USED_KINDS & ~LARGE_KINDS, count_live);
	for_each_region(region, KIND(REGION_LARGE))
		if (!bitmap_test(heap.marks, granule_of(large_object_of(region))))
			old_free_large(region);
	return moving;
}
