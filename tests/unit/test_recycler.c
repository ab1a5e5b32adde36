// SPDX-License-Identifier: MIT
/* Where promotion finds room: the old generation's small holes, and regions touched ahead. */
#include "support/population.h"
#include "support/child.h"
#include "support/cycles.h"

#include "heap/prefault.h"
#include "heap/regions.h"
#include "space/gaps.h"
#include "space/old/old.h"

#include <stdlib.h>
#include <string.h>

#define PROMOTING "tenuring-threshold=0,young-size=4m,region-size=64k,adaptive=0"

enum { COUNT = 4096 };

static unsigned char **objects;
static unsigned int sizes[COUNT];

/* Zeroed words are fine for slots, so only objects without any get a pattern. */
static void make(size_t index, size_t size, bool has_slots)
{
	objects[index] = has_slots ? pgc_new_pointers(size / sizeof(void *)) : pgc_new_bytes(size);
	CHECK(objects[index]);
	sizes[index] = has_slots ? 0 : size;
	memset(objects[index], (int)index, sizes[index]);
}

static no_inline void make_each(size_t first, size_t stride, size_t cell_size)
{
	for (size_t i = first; i < COUNT; i += stride)
		make(i, cell_size - HEADER_SIZE, false);
}

static void check_patterns(void)
{
	for (size_t i = 0; i < COUNT; i++)
		for (size_t byte = 0; objects[i] && byte < sizes[i]; byte += 7)
			CHECK(objects[i][byte] == (unsigned char)i);
}

/* Returns the bytes of the holes. */
static size_t leave_holes(size_t cell_size)
{
	objects = pgc_new_fixed_pointers(COUNT);
	make_each(0, 1, cell_size);
	collect_young();
	for (size_t i = 1; i < COUNT; i += 2)
		objects[i] = NULL;
	run_cycle_to(STEP_NONE);
	CHECK(old_listed_holes() > COUNT / 2 * cell_size / 8 * 7);
	return old_listed_holes();
}

static void promote_a_misfit(void)
{
	size_t holes = leave_holes(128);

	make_each(1, COUNT, 304);
	collect_young();
	CHECK(old_listed_holes() > holes / 8 * 7);
	check_patterns();
}

static void a_cell_that_fits_no_hole_wastes_few(void **state)
{
	(void)state;
	run_with_cycles("cms", PROMOTING, promote_a_misfit);
}

static void refill_with_wide_cells(void)
{
	size_t holes = leave_holes(1024), before = regions_bytes_of(OLD_KINDS);

	make_each(1, 2, 1024);
	collect_young();
	CHECK(regions_bytes_of(OLD_KINDS) < before + holes / 4);
	check_patterns();
}

static void wide_cells_fill_the_holes_of_their_like(void **state)
{
	(void)state;
	run_with_cycles("cms", PROMOTING, refill_with_wide_cells);
}

/* A root range pins them all, so no compaction can close the holes. */
static void refill_a_pinned_heap(void)
{
	enum { SIZE = 1500 };
	size_t count = 0, refilled = 0;

	objects = calloc(COUNT, sizeof(*objects));
	CHECK(objects && pgc_roots_add(objects, COUNT * sizeof(*objects)) == 0);
	while ((objects[count] = pgc_new_bytes(SIZE))) {
		memset(objects[count], (int)count, sizes[count] = SIZE);
		CHECK(++count < COUNT);
	}
	for (size_t i = 0; i < count; i += 4)
		objects[i] = NULL;
	for (size_t i = 0; i < count && (objects[i] = pgc_new_bytes(SIZE)); i += 4, refilled++)
		memset(objects[i], (int)i, SIZE);
	CHECK(refilled > count / 4 / 4 * 3);
	check_patterns();
}

static void allocation_uses_small_holes_before_it_fails(void **state)
{
	(void)state;
	expect_success("collector=serial,heap-max=2m", refill_a_pinned_heap);
	expect_success("collector=g1,heap-max=2m,verify=1", refill_a_pinned_heap);
}

static void check_idle_bytes(void)
{
	size_t idle = 0;

	for_each_region(region, KIND(REGION_OLD)) {
		size_t free_bytes = 0;

		for_each_gap(gap, region, GRANULE)
			free_bytes += range_size(gap);
		CHECK(region->idle_bytes <= free_bytes);
		idle += region->idle_bytes;
	}
	CHECK(old_used() + idle == regions_bytes_of(OLD_KINDS));
}

static no_inline void replace_some(unsigned int *seed)
{
	for (size_t i = 0; i < COUNT / 4; i++) {
		size_t most = (size_t)32 << rand_r(seed) % 8, size = 8 + rand_r(seed) % most;

		make(rand_r(seed) % COUNT, size, rand_r(seed) % 4 == 0);
	}
}

static void churn(void)
{
	unsigned int seed = 7;

	objects = pgc_new_fixed_pointers(COUNT);
	for (int round = 0; round < (in_guest() ? 9 : 45); round++) {
		replace_some(&seed);
		collect_young();
		if (round % 3 == 2)
			run_cycle_to(STEP_NONE);
		check_idle_bytes();
		check_patterns();
	}
}

static void random_cells_overwrite_nothing(void **state)
{
	(void)state;
	run_with_cycles("cms", PROMOTING ",verify=1", churn);
}

/* With one worker, nobody else takes the regions that are to be touched. */
static void release_before_the_touch(void)
{
	regions_expect_growth(4, 4);
	regions_set_capacity(0, 0, 0);
	regions_trim(false);

	size_t touched = 0;

	while (prefault_next())
		touched++;
	CHECK(touched >= 1 && touched <= 4);
}

static void a_released_region_is_not_prefaulted(void **state)
{
	(void)state;
	expect_success("collector=serial,region-size=64k,heap-max=32m", release_before_the_touch);
}

static size_t resident_after_using(size_t count)
{
	struct region *taken[count];
	size_t before = process_bytes("RssAnon");

	for (size_t i = 0; i < count; i++) {
		CHECK((taken[i] = region_take(REGION_EDEN, 0)));
		memset(heap_memory(region_range(taken[i]).start), 1, heap.region_size);
	}
	for (size_t i = 0; i < count; i++)
		region_free(taken[i]);
	while (regions_trim_by(MIB))
		;
	return process_bytes("RssAnon") - before;
}

static void pass_the_capacity(void)
{
	/* With the partly filled ones, 32 regions. */
	regions_set_capacity(56 * MIB, 0, SIZE_MAX);
	CHECK_AT_LEAST(resident_after_using(35), 69 * MIB);
	CHECK_AT_MOST(resident_after_using(48), 4 * MIB);
	regions_trim(true);
	regions_set_capacity(56 * MIB, 0, 64 * MIB);
	CHECK_AT_MOST(resident_after_using(35), 66 * MIB);
}

static void a_little_past_the_capacity_keeps_its_memory(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success("collector=serial,heap-max=256m", pass_the_capacity);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cell_that_fits_no_hole_wastes_few),
		cmocka_unit_test(wide_cells_fill_the_holes_of_their_like),
		cmocka_unit_test(allocation_uses_small_holes_before_it_fails),
		cmocka_unit_test(random_cells_overwrite_nothing),
		cmocka_unit_test(a_released_region_is_not_prefaulted),
		cmocka_unit_test(a_little_past_the_capacity_keeps_its_memory),
	};

	return run_suite(tests);
}
