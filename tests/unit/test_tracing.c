// SPDX-License-Identifier: MIT
/* The tracing loop among several workers: each shape that changes its mode, or how it shares. */
#include "support/population.h"

#include "trace/trace.h"

#include <stdio.h>

static void with_workers(const char *options, void (*body)(void))
{
	char all[200];

	for (int workers = in_guest() ? 4 : 2; workers <= 4; workers += 2) {
		snprintf(all, sizeof(all), "collector=parallel,workers=%d,%s", workers, options);
		expect_success(all, body);
	}
}

enum { PIECE = 4096, SLOTS = 16 * PIECE, LAST_WIDE = 8 };

static void **large;
static bool was_visited[SLOTS];

/* Two slots lead to arrays that fill the stack, and then another worker turns hungry. */
static struct reached note_visit(uintptr_t slot, enum slot_width width, void *unused)
{
	size_t index = (void **)slot - large;
	uintptr_t object = slot_load(slot, width);

	(void)unused;
	if (index >= SLOTS)
		return (struct reached){ 0 };
	was_visited[index] = true;
	gray_hunger.workers |= index == LAST_WIDE;
	return (struct reached){ object, *header_of(object) };
}

/* Its first slots are visited last of their piece, when the entry for the rest is in the queue. */
static void fill_the_stack_beside_a_large_array(void)
{
	void *far_apart[] = { pgc_new_fixed_bytes(4 * KIB), pgc_new_fixed_bytes(4 * KIB) };
	void **wide = pgc_new_fixed_pointers(GRAY_CAPACITY - 12);

	large = pgc_new_fixed_pointers(4 * SLOTS);
	for (size_t i = 0; i < GRAY_CAPACITY - 12; i++)
		wide[i] = far_apart[i % 2];
	for (size_t i = 0; i < SLOTS; i++)
		large[i] = i / 2 == LAST_WIDE / 2 ? wide : far_apart[i % 2];

	struct gray *gray = gray_begin(heap_range());

	gray_scan(gray, (uintptr_t)large, *header_of((uintptr_t)large));
	do
		trace_drain(gray, note_visit, NULL);
	while (gray_find_work(gray));
	for (size_t i = 0; i < SLOTS; i++)
		CHECK(was_visited[i]);
}

static void a_hungry_worker_costs_no_entry(void **state)
{
	(void)state;
	expect_success("collector=serial,region-size=2m", fill_the_stack_beside_a_large_array);
}

enum { VIEWS = 8, SHARED = 16000 };

/* Several lists lead through the same objects in the same order, so workers meet on their pages. */
static void race_for_neighbours(void)
{
	struct item ***views = pgc_new_fixed_pointers(VIEWS);

	for (int round = 0; round < (in_guest() ? 3 : 40); round++) {
		for (size_t view = 0; view < VIEWS; view++)
			views[view] = pgc_new_pointers(SHARED);
		for (size_t i = 0; i < SHARED; i++) {
			struct item *item = new_item(NULL);

			item->rank = i;
			for (size_t view = 0; view < VIEWS; view++)
				views[view][i] = item;
		}
		(round % 4 == 3 ? collect_all : collect_young)();
		for (size_t i = 0; i < SHARED; i++)
			for (size_t view = 0; view < VIEWS; view++)
				CHECK(views[view][i] == views[0][i] && views[view][i]->rank == i);
	}
}

static void a_shared_object_is_copied_once(void **state)
{
	(void)state;
	with_workers("heap-min=64m", race_for_neighbours);
	with_workers("heap-min=64m,stress=1000000000", race_for_neighbours);
	/* There two workers may both mark it. */
	with_workers("heap-min=64m,stress=1000000000,collector=sticky", race_for_neighbours);
}

static void **new_tree(int depth)
{
	void **node = pgc_new_pointers(2);

	for (int side = 0; depth && side < 2; side++)
		node[side] = new_tree(depth - 1);
	return node;
}

static size_t count_jumps(void **node, uintptr_t *last)
{
	if (!node)
		return 0;

	size_t jumps = (uintptr_t)node - *last > CACHE_LINE;

	*last = (uintptr_t)node;
	jumps += count_jumps(node[0], last);
	return jumps + count_jumps(node[1], last);
}

static void copy_a_tree(void)
{
	enum { DEPTH = 15 };
	void **tree = new_tree(DEPTH);
	uintptr_t last = 0;

	for (int i = 0; i < 3; i++)
		collect_young();
	CHECK_BETWEEN(count_jumps(tree, &last), 1, (2u << DEPTH) / 16);
}

static void neighbours_stay_neighbours(void **state)
{
	(void)state;
	with_workers("heap-min=64m", copy_a_tree);
}

static void offer_from_a_deep_stack(void)
{
	struct gray *gray = gray_begin(heap_range());

	for (uintptr_t i = 0; i < 3 * GRAY_OFFER; i++)
		gray_push(gray, i);
	gray_offer(gray);
	CHECK_EQUAL(gray->offer.count, GRAY_OFFER);
	CHECK_EQUAL(gray->top - gray->bottom, 2 * GRAY_OFFER);
	for (size_t i = 0; i < 3 * GRAY_OFFER; i++)
		CHECK_EQUAL(i < GRAY_OFFER ? gray->offer.entries[i] : gray->bottom[i - GRAY_OFFER],
			    i);
}

static void a_thief_gets_adjacent_slots_of_an_array(void **state)
{
	(void)state;
	expect_success("collector=serial", offer_from_a_deep_stack);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_hungry_worker_costs_no_entry),
		cmocka_unit_test(a_shared_object_is_copied_once),
		cmocka_unit_test(neighbours_stay_neighbours),
		cmocka_unit_test(a_thief_gets_adjacent_slots_of_an_array),
	};

	return run_suite(tests);
}
