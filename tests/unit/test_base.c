// SPDX-License-Identifier: MIT
/* Bitmaps, free lists and the word filter, each against a model that is too simple to be wrong. */
#include "base/bitmap.h"
#include "base/tree.h"
#include "os/filter.h"
#include "space/old/holes.h"
#include "support/child.h"
#include "support/shadow_objects.h"

#include <stdlib.h>

enum { BITS = 5 * BITS_PER_WORD };

static uint64_t seed = 1;

/* Half of the time at or next to the edge of a word. */
static size_t random_bit(void)
{
	size_t edge = BITS_PER_WORD * random_below(&seed, BITS / BITS_PER_WORD + 1);

	if (random_below(&seed, 2))
		return random_below(&seed, BITS + 1);
	return clamp_size(edge + random_below(&seed, 3), 1, BITS + 1) - 1;
}

static void check_runs(const uint64_t *bitmap, const bool *model, size_t from, size_t to, bool set)
{
	size_t bit = from;

	for_each_run(run, bitmap, from, to, set ? 0 : ALL_BITS) {
		assert_in_range(run.end, bit + 1, to);
		for (; bit < run.end; bit++)
			assert_int_equal(model[bit] == set, bit >= run.start);
		assert_true(bit == to || model[bit] != set);
	}
	for (; bit < to; bit++)
		assert_true(model[bit] != set);
}

static void check_searches(const uint64_t *bitmap, const bool *model, size_t from, size_t to)
{
	size_t first[2] = { to, to }, last_set = to, count = 0, visited = 0;

	for (size_t bit = from; bit < to; bit++) {
		first[model[bit]] = min_size(first[model[bit]], bit);
		last_set = model[bit] ? bit : last_set;
		count += model[bit];
	}
	for_each_set_bit(bit, bitmap, from, to)
		visited += model[bit] ? 1 : BITS;
	check_runs(bitmap, model, from, to, true);
	check_runs(bitmap, model, from, to, false);
	assert_int_equal(bitmap_next_clear(bitmap, from, to), first[false]);
	assert_int_equal(bitmap_next_set(bitmap, from, to), first[true]);
	assert_int_equal(bitmap_last_set(bitmap, from, to), last_set);
	assert_int_equal(bitmap_count(bitmap, from, to), count);
	assert_int_equal(visited, count);
}

static void bitmaps_match_an_array_of_flags(void **state)
{
	uint64_t bitmap[BITS / BITS_PER_WORD] = { 0 };
	bool model[BITS] = { 0 };

	(void)state;
	assert_true(bitmap_bytes(0) == 0 && bitmap_bytes(64) == 8 && bitmap_bytes(65) == 16);
	for (int step = 0; step < 2000; step++) {
		size_t from = random_bit(), to = random_bit(), single = random_bit() % BITS;
		bool value = random_below(&seed, 2);

		(value ? bitmap_set_range : bitmap_clear_range)(bitmap, from, to);
		for (size_t bit = from; bit < to; bit++)
			model[bit] = value;
		(value ? bitmap_clear : step % 2 ? bitmap_set : bitmap_set_atomic)(bitmap, single);
		model[single] = !value;
		for (size_t bit = 0; bit < BITS; bit++)
			assert_int_equal(bitmap_test(bitmap, bit), model[bit]);
		check_searches(bitmap, model, random_bit(), random_bit());
	}
}

enum { HOLES = 200 };

/* A hole's size is only a number, in its first granule or in its entry of the table. */
static _Alignas(GRANULE) char arena[HOLES][WIDE_HOLE];
static struct hole wide_holes[HOLES];
static size_t hole_sizes[HOLES]; /* 0 while it is in no list */

static size_t random_size(void)
{
	return GRANULE * (1 + random_below(&seed, 2u << random_below(&seed, 16)));
}

static void add_holes(struct holes *holes, size_t count)
{
	while (count--) {
		size_t index = random_below(&seed, HOLES);
		uintptr_t start = (uintptr_t)arena[index];

		if (hole_sizes[index])
			continue;
		hole_sizes[index] = random_size();
		holes_add(holes, (struct range){ start, start + hole_sizes[index] });
	}
}

/* Returns whether there was a hole to take. */
static bool take_hole(struct holes *holes, size_t size, bool thorough)
{
	size_t best = SIZE_MAX, largest = 0, total = 0;

	for (size_t i = 0; i < HOLES; i++) {
		best = hole_sizes[i] >= size ? min_size(best, hole_sizes[i]) : best;
		largest = max_size(largest, hole_sizes[i]);
		total += hole_sizes[i];
	}
	assert_int_equal(holes->bytes, total);

	struct range hole = holes_take(holes, size, thorough);
	size_t index = (hole.start - (uintptr_t)arena) / WIDE_HOLE;

	if (!range_size(hole)) {
		assert_true(largest < (thorough ? size : 2 * size));
		return false;
	}
	assert_in_range(index, 0, HOLES - 1);
	assert_int_equal(range_size(hole), hole_sizes[index]);
	assert_in_range(range_size(hole), size, thorough ? 2 * best : SIZE_MAX);
	hole_sizes[index] = 0;
	return true;
}

static void free_lists_lose_no_hole_and_find_a_close_fit(void **state)
{
	struct holes holes = { 0 };

	(void)state;
	heap.base = (uintptr_t)arena;
	heap.wide_holes = wide_holes;
	holes_add(&holes, (struct range){ 0 });
	for (int step = 0; step < 1000; step++) {
		struct holes others = { 0 };

		add_holes(&holes, random_below(&seed, 3));
		add_holes(&others, random_below(&seed, 6));
		holes_merge(&holes, &others);
		for (int i = 0; i < 3; i++)
			take_hole(&holes, random_size(), random_below(&seed, 2));
	}
	while (take_hole(&holes, GRANULE, false))
		;
	assert_int_equal(holes.bytes, 0);
}

/* Mostly at the edges of the range, and across the sign bit from them. */
static uintptr_t random_word(struct range range)
{
	uintptr_t near[] = { range.start, range.end, range.start + range_size(range) / 2, 0 };

	return near[random_below(&seed, ARRAY_SIZE(near))] + random_below(&seed, 3) - 1 +
	       ((uintptr_t)!random_below(&seed, 4) << 63);
}

static void filters_agree_with_plain_comparisons(void **state)
{
	static const struct range ranges[] = {
		{ 0x7f0000000000, 0x7f4000000000 }, { 4096, 4097 },	{ 4096, 4096 },
		{ INTPTR_MAX, UINTPTR_MAX },	    { 0, UINTPTR_MAX },
	};
	uintptr_t storage[BITS_PER_WORD + 3];

	(void)state;
	for (size_t step = 0; step < 4000; step++) {
		struct range range = ranges[step % ARRAY_SIZE(ranges)];
		uintptr_t *words = storage + random_below(&seed, 4);
		size_t count = 4 * (1 + random_below(&seed, BITS_PER_WORD / 4));
		uint64_t wanted = 0;

		for (size_t i = 0; i < count; i++) {
			words[i] = random_word(range);
			wanted |= address_of(words[i]) >= range.start &&
						  address_of(words[i]) < range.end ?
					  bit_mask(i) :
					  0;
		}
		assert_int_equal(filter_words_portable(words, count, range), wanted);
		assert_int_equal(filter_choose()(words, count, range), wanted);
	}
}

struct keyed {
	struct tree_node node;
	uintptr_t key;
	bool is_in;
};

static size_t comparisons;

static int compare_keyed(const void *a, const void *b)
{
	comparisons++;
	return compare_words(((const struct keyed *)a)->key, ((const struct keyed *)b)->key);
}

static void expect_next(void *item, void *next)
{
	struct keyed **expected = next;

	while (!(*expected)->is_in)
		++*expected;
	assert_ptr_equal(item, (*expected)++);
}

static void a_tree_agrees_with_flags(void **state)
{
	enum { COUNT = 4096, STEPS = 50000 };
	static struct keyed items[COUNT];
	struct tree tree = { .compare = compare_keyed };
	struct keyed *next = items;
	unsigned int seed = 1;

	(void)state;
	/* In ascending order, which makes a list of a tree that is not balanced. */
	for (size_t i = 0; i < COUNT; i++) {
		items[i] = (struct keyed){ .key = i, .is_in = true };
		assert_true(tree_add(&tree, &items[i]));
	}
	for (size_t i = 0; i < STEPS; i++) {
		struct keyed *item = &items[rand_r(&seed) % COUNT], twin = *item;

		assert_ptr_equal(tree_find(&tree, &twin), item->is_in ? item : NULL);
		if (item->is_in)
			assert_true(!tree_add(&tree, &twin) && tree_remove(&tree, &twin) == item);
		else
			assert_true(!tree_remove(&tree, &twin) && tree_add(&tree, item));
		item->is_in = !item->is_in;
	}
	assert_in_range(comparisons, 0, (COUNT + 4 * STEPS) * 30);
	tree_each(&tree, expect_next, &next);
	while (next < items + COUNT)
		assert_false(next++->is_in);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_tree_agrees_with_flags),
		cmocka_unit_test(bitmaps_match_an_array_of_flags),
		cmocka_unit_test(free_lists_lose_no_hole_and_find_a_close_fit),
		cmocka_unit_test(filters_agree_with_plain_comparisons),
	};

	return run_suite(tests);
}
