// SPDX-License-Identifier: MIT
#include "trace/mark.h"
#include "heap/regions.h"
#include "space/old/old.h"
#include "thread/workers.h"
#include "trace/compact.h"
#include "trace/inferred.h"

size_t marked_live_bytes;

/* Of the running marking. */
static root_source *roots;
static bool may_move;

/*
 * One worker's state. It gathers the bits for one word of the tables, and so needs one atomic
 * operation for a run of neighbours. Two workers may then both take an object for unmarked, and
 * both follow its slots. That only repeats work: objects do not change during marking, and each
 * worker sees its own marks.
 */
struct marks {
	size_t word;
	uint64_t marked, started;
	bool is_alone;
};

static force_inline void add_bits(uint64_t *word, uint64_t bits, bool is_alone)
{
	if (is_alone)
		*word |= bits;
	else
		__atomic_fetch_or(word, bits, __ATOMIC_RELAXED);
}

static force_inline void flush_marks(struct marks *marks)
{
	if (!marks->started)
		return;
	add_bits(&heap.marks[marks->word], marks->marked, marks->is_alone);
	/* Old objects have their start bits. */
	if (region_of(object_at(marks->word * BITS_PER_WORD))->kind < REGION_OLD)
		add_bits(&heap.starts[marks->word], marks->started, marks->is_alone);
	marks->marked = marks->started = 0;
}

/* Marks every granule of the cell. The first one's bit tells whether that was done. */
static force_inline struct reached mark(uintptr_t object, struct marks *marks)
{
	size_t granule = granule_of(object), word = granule / BITS_PER_WORD;

	if (bitmap_test(heap.marks, granule))
		return (struct reached){ 0 };
	if (word != marks->word) {
		flush_marks(marks);
		marks->word = word;
	} else if (marks->marked & bit_mask(granule)) {
		return (struct reached){ 0 };
	}

	uint64_t header = *header_of(object);
	size_t count = max_size(header_cell_size(header) / GRANULE, 1);

	if (likely(granule % BITS_PER_WORD + count < BITS_PER_WORD))
		marks->marked |= (bit_mask(count) - 1) << granule % BITS_PER_WORD;
	else
		bitmap_set_range(heap.marks, granule, granule + count);
	marks->started |= bit_mask(granule);
	return (struct reached){ object, header };
}

static struct reached mark_at_once(uintptr_t object)
{
	struct marks marks = { 0 };
	struct reached reached = mark(object, &marks);

	flush_marks(&marks);
	return reached;
}

static no_inline struct reached mark_in_place(uintptr_t object)
{
	if (object && header_cell_size(*header_of(object)))
		compact_pin(object);
	return object ? mark_at_once(object) : (struct reached){ 0 };
}

/* Without `marks`, nothing is gathered. */
static force_inline struct reached mark_slot(uintptr_t slot, enum slot_width width, void *marks)
{
	uintptr_t address = slot_target(slot, width);

	if (is_ambiguous(slot))
		return mark_in_place(object_around(address));
	return marks ? mark(address, marks) : mark_at_once(address);
}

static force_inline void fetch(uintptr_t object)
{
	fetch_object(object);
	fetch_bit(heap.marks, object);
}

static void mark_job(unsigned int worker, void *unused)
{
	struct marks marks = { .is_alone = workers_awake() == 1 };
	struct gray *gray = gray_join(worker);

	(void)unused;
	do
		trace_slots(gray, fetch, mark_slot, &marks);
	while (gray_find_work(gray));
	flush_marks(&marks);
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

static void count_live(struct region *region)
{
	struct range words = region_words(region);
	size_t count = 0;

	for (size_t word = words.start; word < words.end; word++) {
		heap.starts[word] &= heap.marks[word];
		count += __builtin_popcountll(heap.marks[word]);
	}
	region->live = count * GRANULE;
	__atomic_fetch_add(&marked_live_bytes, region->live, __ATOMIC_RELAXED);
}

static void mark_from_roots(object_visitor *pin_inferred)
{
	may_move &= trace_roots(roots, gray_begin(heap_range()), USED_KINDS, pin, pin_inferred);
	workers_run(mark_job, NULL);
}

static size_t marked_bytes(void)
{
	size_t bytes = 0;

	for_each_region(region, SMALL_KINDS)
		bytes += GRANULE * bitmap_count(heap.marks, region_granules(region).start,
						region_granules(region).end);
	for_each_region(region, KIND(REGION_LARGE))
		bytes += survivor(large_object_of(region)) ? region->large_size : 0;
	return bytes;
}

static bool is_unmarked(uintptr_t object)
{
	return !survivor(object);
}

static void pin_or_wait(uintptr_t object, void *gray)
{
	if (!is_unmarked(object) || !inferred_wait(object))
		pin(object, gray);
}

static void reach_inferred(void *unused)
{
	size_t before = marked_bytes();

	(void)unused;
	inferred_begin(true);
	mark_from_roots(pin_or_wait);
	if (inferred_keep(is_unmarked, pin, gray_begin(heap_range())))
		workers_run(mark_job, NULL);
	inferred_bytes = marked_bytes() - before;
}

bool mark_heap(root_source *scan_roots, weak_processor *process)
{
	static const struct reachability trace = { .covers_old = true,
						   .survivor = survivor,
						   .keep = slot_reachability_keep,
						   .drain = slot_reachability_drain,
						   .reach_inferred = reach_inferred,
						   .visit = mark_slot };

	roots = scan_roots;
	may_move = true;
	mark_from_roots(NULL);
	process(&trace, true);
	marked_live_bytes = 0;
	workers_each_region(SMALL_KINDS, count_live);
	for_each_region(region, KIND(REGION_LARGE))
		if (survivor(large_object_of(region)))
			marked_live_bytes += region->large_size;
		else
			old_free_large(region);
	return may_move;
}
