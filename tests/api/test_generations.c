// SPDX-License-Identifier: MIT
/*
 * The life of objects under the serial and parallel collectors, as a program sees it: addresses,
 * statistics and the log. A stale word may pin a few objects, so counts leave a margin.
 */
#include "support/population.h"

#include <pagegc/barrier.h>

#include "heap/regions.h"
#include "space/cells/pages.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Eden has 8 MiB, and each survivor space 1 MiB. */
#define TEN_MIB_YOUNG "heap-min=64m,heap-max=64m,young-size=10m,"

enum { MEMBER_CELL = 256, MEMBER_SIZE = MEMBER_CELL - 8 };

#define CHECK_MOST_MOVED(crowd) CHECK_AT_LEAST(crowd_moved(&(crowd)), (crowd).count * 3 / 4)
#define CHECK_FEW_MOVED(crowd) CHECK_AT_MOST(crowd_moved(&(crowd)), (crowd).count / 4)
#define CHECK_NEAR(value, wanted) CHECK_BETWEEN(value, (wanted)*7 / 8, (wanted)*9 / 8)

static size_t expected;

/* Runs the body on both collectors with fixed sizes. Each log must have the phrase. */
static void expect_logged(const char *options, void (*body)(void), const char *phrase)
{
	static const char *const collectors[] = { "serial", "parallel,workers=3,adaptive=0" };
	char all[256];

	for (size_t i = 0; i < ARRAY_SIZE(collectors); i++) {
		snprintf(all, sizeof(all), "log=stderr,collector=%s,%s", collectors[i], options);

		struct outcome outcome = run_child(all, body);

		if (outcome.status || !strstr(outcome.output, phrase))
			fail_msg("%s\"%s\" ended with status %#x, and was to log \"%s\"",
				 outcome.output, all, outcome.status, phrase);
	}
}

static struct crowd crowd_of(size_t bytes)
{
	return new_crowd(bytes / MEMBER_CELL, MEMBER_SIZE);
}

static void fill_eden(void)
{
	struct pgc_stats stats = heap_stats();

	CHECK_NEAR(stats.survivor[0].capacity, expected);
	CHECK_EQUAL(stats.survivor[1].capacity, stats.survivor[0].capacity);
	CHECK_NEAR(stats.eden.capacity, 10 * MIB - 2 * expected);
	make_garbage(stats.eden.capacity - 256 * KIB);
	CHECK_EQUAL(heap_stats().pauses, 0);
	CHECK_NEAR(heap_stats().eden.used, stats.eden.capacity);
	make_garbage(512 * KIB);
	CHECK(heap_stats().young_collections == 1 && heap_stats().full_collections == 0);
	CHECK_AT_MOST(heap_stats().heap_used, 512 * KIB);
}

static void a_full_eden_starts_a_young_collection(void **state)
{
	(void)state;
	skip_in_guest();
	expected = MIB;
	expect_logged(TEN_MIB_YOUNG, fill_eden,
		      "GC(0) Pause Young (Allocation Failure) 8M->0M(64M)");
	expected = 2 * MIB;
	expect_logged(TEN_MIB_YOUNG "survivor-ratio=3", fill_eden, "6M->0M(64M)");
	expect_logged("heap-min=40m,young-ratio=3,survivor-ratio=3", fill_eden, "6M->0M(40M)");
}

static void age_until_tenured(void)
{
	struct crowd crowd = crowd_of(256 * KIB);
	size_t old = heap_stats().old.used;

	for (size_t age = 1; age <= expected; age++) {
		bool was_in_first = heap_stats().survivor[0].used;

		collect_young();
		CHECK_MOST_MOVED(crowd);

		struct pgc_stats stats = heap_stats();

		CHECK_NEAR(survivor_bytes(), 256 * KIB);
		CHECK(!stats.survivor[0].used != !stats.survivor[1].used);
		CHECK(age == 1 || was_in_first == !stats.survivor[0].used);
		CHECK_EQUAL(stats.old.used, old);
	}
	collect_young();
	CHECK_MOST_MOVED(crowd);
	CHECK_AT_MOST(survivor_bytes(), 32 * KIB);
	CHECK_NEAR(heap_stats().old.used - old, 256 * KIB);
	collect_young();
	CHECK_FEW_MOVED(crowd);
}

static void survivors_swap_spaces_until_the_threshold(void **state)
{
	(void)state;
	skip_in_guest();
	expected = 15;
	expect_logged(TEN_MIB_YOUNG "log-detail=all", age_until_tenured, "- age  15:");
	expected = 2;
	expect_logged(TEN_MIB_YOUNG "log-detail=all,tenuring-threshold=2", age_until_tenured,
		      "new threshold 2 (max threshold 2)");
	expected = 0;
	expect_logged(TEN_MIB_YOUNG "tenuring-threshold=0", age_until_tenured, "Pause Young");
}

static void survive_after_a_cycle(void)
{
	pgc_collect_concurrently();

	struct crowd crowd = crowd_of(256 * KIB);

	collect_young();
	CHECK_NEAR(survivor_bytes(), 256 * KIB);
	crowd_moved(&crowd);
}

static void asking_for_a_cycle_leaves_the_threshold(void **state)
{
	(void)state;
	expect_logged(TEN_MIB_YOUNG, survive_after_a_cycle, "Pause Full");
}

static void crowd_the_survivors(void)
{
	struct crowd first = crowd_of(384 * KIB);

	collect_young();

	/* Together they fill more than half of the space, so the elder must leave it. */
	struct crowd second = crowd_of(256 * KIB);
	size_t old = heap_stats().old.used;

	collect_young();
	CHECK_NEAR(survivor_bytes(), 640 * KIB);
	collect_young();
	CHECK_NEAR(heap_stats().old.used - old, 384 * KIB);
	/* There is room again, and the threshold has risen. */
	collect_young();
	CHECK_NEAR(survivor_bytes(), 256 * KIB);
	crowd_moved(&first);
	crowd_moved(&second);
}

static void the_threshold_falls_when_survivors_crowd(void **state)
{
	(void)state;
	skip_in_guest();
	expect_logged(TEN_MIB_YOUNG "log-detail=all", crowd_the_survivors,
		      "new threshold 2 (max threshold 15)");
}

static void overflow_the_survivors(void)
{
	struct crowd crowd = crowd_of(4 * MIB);

	collect_young();
	CHECK_MOST_MOVED(crowd);
	CHECK_BETWEEN(survivor_bytes(), MIB / 2, MIB);
	CHECK_NEAR(heap_stats().old.used + survivor_bytes(), 4 * MIB);
	CHECK_EQUAL(heap_stats().full_collections, 0);
}

static void overflow_is_promoted(void **state)
{
	(void)state;
	expect_logged(TEN_MIB_YOUNG, overflow_the_survivors, "Pause Young");
}

static void allocate_around_large(void)
{
	struct crowd large = new_crowd(8, expected + 16);

	CHECK_AT_LEAST(heap_stats().old.used, 8 * expected);
	CHECK_EQUAL(heap_stats().eden.used, 0);

	struct crowd small = new_crowd(8, expected - 16);

	CHECK_AT_LEAST(heap_stats().eden.used, 8 * small.size);
	collect_young();
	CHECK_EQUAL(crowd_moved(&large), 0);
	CHECK_AT_LEAST(crowd_moved(&small), 1);
}

static void large_objects_start_old(void **state)
{
	(void)state;
	expected = 128 * KIB;
	expect_logged(TEN_MIB_YOUNG "region-size=256k", allocate_around_large, "Pause Young");
	expected = 4 * KIB;
	expect_logged(TEN_MIB_YOUNG "large-object=4k", allocate_around_large, "Pause Young");
}

/* Everything survives its first collection and then dies, so dead objects fill the old space. */
static void promote_steadily(void)
{
	struct crowd crowd = crowd_of(2 * MIB);

	for (size_t i = 0; i < 12 * crowd.count; i++)
		crowd.members[i % crowd.count] =
			stamp(pgc_new_bytes(crowd.size), crowd.size, i % crowd.count);
	crowd_moved(&crowd);
	CHECK_BETWEEN(heap_stats().full_collections, 1, heap_stats().young_collections / 2);
}

static void a_full_collection_runs_if_promotion_would_not_fit(void **state)
{
	(void)state;
	skip_in_guest();
	expect_logged("heap-max=10m,young-size=2m", promote_steadily, "Pause Full (Ergonomics)");
}

/* Nothing has been promoted so far, so the collector expects nothing. */
static void promote_by_surprise(void)
{
	struct item *list = new_list(1000);

	stamp(pgc_new_bytes(5 * MIB), 5 * MIB, 0);

	struct crowd crowd = crowd_of(7 * MIB);

	CHECK_EQUAL(heap_stats().pauses, 0);
	collect_young();
	CHECK(heap_stats().young_collections == 1 && heap_stats().full_collections == 1);
	make_garbage(8 * MIB);
	crowd_moved(&crowd);
	check_list(list, 1000);
}

static void a_full_collection_follows_a_failed_promotion(void **state)
{
	(void)state;
	expect_logged("heap-max=16m,young-size=10m,verify=1", promote_by_surprise,
		      "GC(1) Pause Full (Promotion Failure)");
}

/* Only the dead objects' memory can make room for the survivors. */
static void promote_into_a_full_heap(void)
{
	for (size_t bytes = 0; bytes < 7 * MIB; bytes += 4 * KIB)
		CHECK(pgc_new_fixed_bytes(4 * KIB - 8));

	struct crowd crowd = crowd_of(10 * MIB);

	collect_young();
	make_garbage(8 * MIB);
	/* A cycle may have freed only as much as the survivors needed so far. */
	if (heap_stats().cycle_pauses)
		pgc_collect_concurrently();
	crowd_moved(&crowd);
	CHECK_AT_MOST(heap_stats().old.used, 11 * MIB);
}

static void survivors_that_fit_nowhere_are_kept(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_on_each_collector("heap-max=16m,young-size=10m,verify=1",
					 promote_into_a_full_heap);
}

enum { PIN_COUNT = 40, PIN_SPACING = 400 };
static char *volatile pins[PIN_COUNT];

static void compact_around_pins(void)
{
	struct crowd crowd = new_crowd(PIN_COUNT * PIN_SPACING, MEMBER_SIZE);
	size_t in_order = 0;

	collect_all();
	crowd_moved(&crowd);

	uintptr_t *before = calloc(crowd.count, sizeof(*before));

	memcpy(before, crowd.addresses, crowd.count * sizeof(*before));
	/* By their start, their inside and their end. */
	for (size_t i = 0; i < PIN_COUNT; i++)
		pins[i] = (char *)crowd.members[i * PIN_SPACING] + i % 3 * MEMBER_SIZE / 2;
	for (size_t i = 0; i < crowd.count; i++)
		if (i % 4)
			crowd.members[i] = NULL;
	collect_all();
	CHECK_AT_LEAST(crowd_moved(&crowd), crowd.count / 4 * 3 / 4);
	for (size_t i = 0; i < PIN_COUNT; i++)
		CHECK_EQUAL(crowd.addresses[i * PIN_SPACING], before[i * PIN_SPACING]);
	/* Sliding keeps their order, and closes the gaps. */
	for (size_t i = 4; i < crowd.count; i += 4)
		in_order += crowd.addresses[i] == crowd.addresses[i - 4] + MEMBER_CELL;
	CHECK_AT_LEAST(in_order, crowd.count / 4 * 3 / 4);
	CHECK_AT_MOST(heap_stats().heap_used, 1280 * KIB);
	free(before);
}

static void compaction_slides_objects_around_pins(void **state)
{
	(void)state;
	expect_logged(TEN_MIB_YOUNG, compact_around_pins, "Pause Full (pgc_collect())");
}

static void watch_for_moves(void)
{
	struct crowd crowd = crowd_of(MIB);
	size_t moved = 0;

	for (size_t round = 0; round < 20; round++) {
		for (size_t i = round % 3; i < crowd.count; i += 3)
			crowd.addresses[i] =
				(uintptr_t)(crowd.members[i] = stamp(pgc_new_bytes(crowd.size),
								     crowd.size, i));
		make_garbage(256 * KIB);
		(round % 8 == 7 ? collect_all : collect_young)();
		moved += crowd_moved(&crowd);
	}
	CHECK(objects_may_move() ? moved > crowd.count : moved == 0);
}

static void watch_for_no_moves(void)
{
	CHECK(!objects_may_move());
	watch_for_moves();
}

static void objects_move_unless_told_not_to(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_on_each_collector("heap-max=4m", watch_for_moves);
	expect_success("collector=serial,heap-max=4m,moving=0", watch_for_no_moves);
}

static void watch_survivor_spaces(void)
{
	for (int i = 0; i < 4; i++)
		collect_young();

	size_t idle = heap_stats().survivor[0].capacity;

	/* Each crowd overflows, and is dead by the next collection. */
	for (int i = 0; i < 6; i++) {
		struct crowd crowd = crowd_of(2 * MIB);

		collect_young();
		memset(crowd.members, 0, crowd.count * sizeof(void *));
		free(crowd.addresses);
	}

	size_t busy = heap_stats().survivor[0].capacity;

	CHECK(expected ? idle < MIB / 2 && busy > MIB * 3 / 2 : idle == MIB && busy == MIB);
}

static void only_the_parallel_collector_adapts_its_spaces(void **state)
{
	(void)state;
	skip_in_guest();
	expected = true;
	expect_success(TEN_MIB_YOUNG "collector=parallel", watch_survivor_spaces);
	expected = false;
	expect_success(TEN_MIB_YOUNG "collector=parallel,survivor-ratio=8", watch_survivor_spaces);
	expect_logged(TEN_MIB_YOUNG, watch_survivor_spaces, "Pause Young");
}

static void point_at_a_pinned_sentinel(void)
{
	static void *volatile sentinel;
	void **slots = pgc_new_pointers(MIB / 2);

	sentinel = pgc_new_bytes(8);
	for (size_t i = 0; i < MIB / 2; i += 16)
		slots[i] = sentinel;
	for (int i = 0; i < 3; i++)
		pgc_collect_young();

	uint64_t before = pgc_barrier_read_counters(pgc_heap_barrier()).cards_with_pointers;

	pgc_collect_young();
	CHECK_EQUAL(pgc_barrier_read_counters(pgc_heap_barrier()).cards_with_pointers, before);
	CHECK(slots[16] == sentinel);
}

static void a_popular_pinned_object_stops_costing_cards(void **state)
{
	(void)state;
	expect_success_on_each_collector("heap-max=32m", point_at_a_pinned_sentinel);
}

static void promote_awkward_sizes(void)
{
	struct crowd crowd = new_crowd(512, 17 * KIB);

	collect_young();
	/* On sticky each takes five whole pages, and the crowd's table a block. */
	if (objects_may_move())
		CHECK_AT_MOST(regions_bytes_of(OLD_KINDS), 10 * MIB);
	else
		CHECK_BETWEEN(cell_pages.bytes - crowd.count * 5 * OS_PAGE_SIZE, 1, 64 * KIB);
	crowd_moved(&crowd);
}

static void promotion_leaves_no_wide_holes(void **state)
{
	(void)state;
	expect_success_on_each_collector(TEN_MIB_YOUNG "region-size=256k,tenuring-threshold=0",
					 promote_awkward_sizes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_eden_starts_a_young_collection),
		cmocka_unit_test(survivors_swap_spaces_until_the_threshold),
		cmocka_unit_test(asking_for_a_cycle_leaves_the_threshold),
		cmocka_unit_test(the_threshold_falls_when_survivors_crowd),
		cmocka_unit_test(overflow_is_promoted),
		cmocka_unit_test(large_objects_start_old),
		cmocka_unit_test(a_full_collection_runs_if_promotion_would_not_fit),
		cmocka_unit_test(a_full_collection_follows_a_failed_promotion),
		cmocka_unit_test(survivors_that_fit_nowhere_are_kept),
		cmocka_unit_test(compaction_slides_objects_around_pins),
		cmocka_unit_test(promotion_leaves_no_wide_holes),
		cmocka_unit_test(objects_move_unless_told_not_to),
		cmocka_unit_test(a_popular_pinned_object_stops_costing_cards),
		cmocka_unit_test(only_the_parallel_collector_adapts_its_spaces),
	};

	return run_suite(tests);
}
