// SPDX-License-Identifier: MIT
/* The memory and the mappings that a heap takes from the kernel, and gives back. */
#include "support/population.h"

#include "cycle/collector.h"
#include "thread/stop.h"
#include "thread/workers.h"
#include "trace/card_scan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Emulation is too slow for the real sizes. */
static size_t scaled(size_t size, size_t guest_divisor)
{
	return in_guest() ? size / guest_divisor : size;
}

static void start_small(void)
{
	struct item *list = new_list(1000);

	CHECK_EQUAL(heap_stats().heap_max, 4 * TIB);
	make_garbage(scaled(256 * MIB, 32));
	collect_young();
	collect_all();
	check_list(list, 1000);
	CHECK_AT_MOST(heap_stats().heap_capacity, 64 * MIB);
	CHECK_AT_MOST(process_bytes("VmHWM"), 64 * MIB);
	CHECK_AT_MOST(process_bytes("VmPTE"), MIB);
}

static void a_vast_limit_costs_nothing(void **state)
{
	(void)state;
	expect_success_on_each_collector("heap-max=4t", start_small);
}

/* The size of what a core dump would hold. */
static size_t dumped_bytes(const void *object, bool *has_object)
{
	FILE *maps = fopen("/proc/self/smaps", "re");
	struct range mapping = { 0 };
	size_t total = 0;
	char line[512], *end;

	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		uintptr_t start = strtoul(line, &end, 16);

		if (*end == '-')
			mapping = (struct range){ start, strtoul(end + 1, NULL, 16) };
		if (strncmp(line, "VmFlags:", 8) != 0 || strstr(line, " dd"))
			continue;
		total += range_size(mapping);
		*has_object |= range_contains(mapping, (uintptr_t)object);
	}
	fclose(maps);
	return total;
}

static void measure_core_dump(void)
{
	char *large = pgc_new_fixed_bytes(100 * MIB);
	const void *objects[] = { new_item(NULL), large, large + 100 * MIB - 1 };

	for (size_t i = 0; i < ARRAY_SIZE(objects); i++) {
		bool has_object = false;

		CHECK_AT_MOST(dumped_bytes(objects[i], &has_object), 2 * GIB);
		CHECK(has_object);
	}
}

static void a_core_dump_has_only_the_used_heap(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_on_each_collector("heap-max=4t", measure_core_dump);
}

static bool asks_for_collection;

/* The capacity falls when marking ends, and the memory goes only with the sweep after it. */
static bool has_shrunk(size_t live, size_t idle)
{
	return heap_stats().heap_capacity <= live / 4 && process_bytes("VmRSS") <= idle + live / 2;
}

static void grow_and_shrink(void)
{
	size_t live = 32 * MIB, idle = process_bytes("VmRSS");
	struct crowd crowd = new_crowd(live / KIB, KIB - 8);

	CHECK_AT_LEAST(process_bytes("VmRSS"), idle + live);
	CHECK_BETWEEN(heap_stats().heap_capacity, live, 6 * live);
	for (size_t i = 0; i < crowd.count; i++)
		if (i % 512)
			crowd.members[i] = NULL;
	if (asks_for_collection)
		collect_all();
	/* Short-lived objects alone never fill the old generation. */
	for (int i = 0; !asks_for_collection && !has_shrunk(live, idle); i++) {
		CHECK_AT_MOST(i, 200);
		make_garbage(live);
	}
	CHECK_AT_MOST(process_bytes("VmRSS"), idle + live / 2);
	crowd_moved(&crowd);
}

static void memory_goes_back_on_request(void **state)
{
	(void)state;
	asks_for_collection = true;
	expect_success_on_each_collector("heap-min=2m,heap-max=1g,region-size=256k",
					 grow_and_shrink);
}

static void memory_goes_back_unasked(void **state)
{
	(void)state;
	skip_in_guest();
	asks_for_collection = false;
	/* Moving every full region would keep z from its next marking for too long. */
	expect_success_on_each_collector(
		"heap-min=2m,heap-max=1g,region-size=256k,relocation-limit=25", grow_and_shrink);
}

static no_inline void use_tables(size_t count, size_t slots)
{
	struct item ***tables = pgc_new_pointers(count);
	size_t stride = 4 * KIB / sizeof(void *) - 1;

	for (size_t i = 0; i < count; i++) {
		tables[i] = pgc_new_fixed_pointers(slots);
		CHECK(tables[i] && is_zero(tables[i], slots * sizeof(void *)));
	}
	/* After these the pages are clean, and nothing but the barrier can find the stores. */
	collect_young();
	collect_young();
	for (size_t i = 0; i < count; i++)
		for (size_t slot = 0; slot < slots; slot += stride)
			tables[i][slot] = new_list(2);
	collect_young();
	make_garbage(MIB);
	for (size_t i = 0; i < count; i++) {
		for (size_t slot = 0; slot < slots; slot += stride)
			check_list(tables[i][slot], 2);
		memset(tables[i], 0xff, slots * sizeof(void *));
		tables[i] = NULL;
	}
}

static void release_and_reuse(void)
{
	for (int round = 0; round < 3; round++) {
		size_t count = round % 2 ? 256 : 8;

		use_tables(count, 4 * MIB / sizeof(void *) / count);

		size_t resident = process_bytes("VmRSS");

		collect_all();
		CHECK_AT_MOST(process_bytes("VmRSS"), resident - 2 * MIB);
	}
}

static void released_memory_is_zeroed_and_tracked_again(void **state)
{
	(void)state;
	expect_success_on_each_collector("heap-max=32m,region-size=128k,young-size=1m",
					 release_and_reuse);
}

/* The workers' stacks and arenas, and the like. The kernel's limit is 65530. */
enum { SPARE_MAPPINGS = 64 };

/* Regions alternate between tracked, untracked and free. */
static void shred_free_space(void)
{
	size_t count = scaled(4096, 8), size = 60 * KIB, mappings = count_mappings();
	char **table = pgc_new_pointers(count);

	for (size_t i = 0; i < count; i++) {
		table[i] = i % 4 ? pgc_new_bytes(size) : pgc_new_pointers(size / sizeof(void *));
		stamp(table[i], 8, i);
	}
	CHECK_AT_MOST(count_mappings(), mappings + SPARE_MAPPINGS);
	for (size_t i = 1; i < count; i += 2)
		table[i] = NULL;
	collect_all();
	collect_young();
	CHECK_AT_MOST(heap_stats().heap_used, count * 64 * KIB * 5 / 8);
	CHECK_AT_MOST(count_mappings(), mappings + SPARE_MAPPINGS);
	for (size_t i = 0; i < count; i += 2)
		CHECK(has_stamp(table[i], 8, i));
}

static void shredded_free_space_needs_no_more_mappings(void **state)
{
	(void)state;
	expect_success_on_each_collector("heap-max=2g,region-size=64k", shred_free_space);
}

/* The side tables take a few percent. A stack of all objects still to visit would take 25. */
static void collect_within_bounds(size_t live)
{
	collect_all();
	if (collector->is_concurrent)
		pgc_collect_concurrently();
	CHECK_AT_MOST(process_bytes("VmHWM"), heap_stats().heap_max * 11 / 10 + 16 * MIB);
	CHECK_AT_LEAST(heap_stats().heap_used, live);
}

static void trace_long_list(void)
{
	size_t length = 10000000;
	struct item *list = new_list(length);

	collect_young();
	collect_within_bounds(length * item_cell());
	check_list(list, length);
}

static void a_list_of_ten_million(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_on_each_collector("heap-min=340m,heap-max=340m,relocation-limit=25",
					 trace_long_list);
}

enum { FAIR_SHARE = 100 };

/* Of large objects: beside the program or in a pause, and by the leading thread or by a helper. */
static size_t pieces[2][2];
static bool counts_pieces;

static void take_turn(bool in_pause, size_t new_pieces)
{
	char name[16] = "";

	if (!READ_ONCE(counts_pieces) || in_pause != stop_in_progress() || prctl(PR_GET_NAME, name))
		return;

	bool is_helper = !strcmp(name, "pagegc-worker");

	__atomic_add_fetch(&pieces[in_pause][is_helper], new_pieces, __ATOMIC_RELAXED);
	/* On a busy machine the other may be waiting for a CPU. */
	if (READ_ONCE(pieces[in_pause][!is_helper]) < FAIR_SHARE &&
	    READ_ONCE(pieces[in_pause][is_helper]) > FAIR_SHARE)
		usleep(200);
}

static void count_piece(bool in_pause)
{
	take_turn(in_pause, 1);
}

void __real_gray_offer(struct gray *gray);

/* A worker that shares its CPU can take the rest of the array only while that is on offer. */
void __wrap_gray_offer(struct gray *gray)
{
	__real_gray_offer(gray);
	take_turn(true, 0);
}

void __real_gray_scan_rest(struct gray *gray, uintptr_t from);
bool __real_card_scan_for_marking(struct card_scanner *scanner, struct gray *gray);

void __wrap_gray_scan_rest(struct gray *gray, uintptr_t from)
{
	count_piece(true);
	__real_gray_scan_rest(gray, from);
}

/* Concurrent marking takes a large object by its cards. */
bool __wrap_card_scan_for_marking(struct card_scanner *scanner, struct gray *gray)
{
	bool found = __real_card_scan_for_marking(scanner, gray);

	if (found)
		count_piece(false);
	return found;
}

void __real_cell_scan_words(struct gray *gray, struct range part);
size_t __real_cell_scan_cards(struct gray *gray, struct card_batch batch);

/* The same two for sticky. */
void __wrap_cell_scan_words(struct gray *gray, struct range part)
{
	count_piece(true);
	__real_cell_scan_words(gray, part);
}

size_t __wrap_cell_scan_cards(struct gray *gray, struct card_batch batch)
{
	count_piece(false);
	return __real_cell_scan_cards(gray, batch);
}

static void trace_wide_array(void)
{
	size_t width = 100000000, targets = MIB;
	struct item **array = pgc_new_pointers(width);

	CHECK(array);
	for (size_t i = 0; i < targets; i++) {
		array[i] = new_item(NULL);
		array[i]->rank = i;
	}
	for (size_t i = targets; i < width; i++)
		array[i] = array[i - targets];
	collect_young();
	WRITE_ONCE(counts_pieces, workers_count() > 1);
	collect_within_bounds(width * sizeof(void *));
	if (counts_pieces) {
		CHECK_AT_LEAST(pieces[true][false], FAIR_SHARE);
		CHECK_AT_LEAST(pieces[true][true], FAIR_SHARE);
	}
	if (counts_pieces && collector->is_concurrent) {
		CHECK_AT_LEAST(pieces[false][false], FAIR_SHARE);
		CHECK_AT_LEAST(pieces[false][true], FAIR_SHARE);
	}
	for (size_t i = 0; i < width; i++)
		CHECK(i < targets ? array[i]->rank == i : array[i] == array[i - targets]);
}

static void an_array_of_a_hundred_million(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_on_each_collector("heap-max=900m,relocation-limit=25,concurrent-workers=2",
					 trace_wide_array);
}

/* Whichever end a tracer starts from, each link leaves it more to come back to. */
static void trace_comb(void)
{
	enum { TEETH = 8 };
	size_t length = 100000;
	void **comb = NULL;

	for (size_t i = 0; i < length; i++) {
		void **link = pgc_new_pointers(2 * TEETH + 1);

		for (size_t slot = 0; slot <= 2 * TEETH; slot++)
			link[slot] = slot == TEETH ? comb : stamp(pgc_new_bytes(8), 8, i + slot);
		comb = link;
	}
	collect_young();
	collect_within_bounds(length * 2 * TEETH * 16);
	make_garbage(4 * MIB);
	for (size_t i = length; i--; comb = comb[TEETH])
		for (size_t slot = 0; slot <= 2 * TEETH; slot++)
			CHECK(slot == TEETH || has_stamp(comb[slot], 8, i + slot));
}

static void a_graph_that_overflows_the_mark_stacks(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_on_each_collector("heap-max=128m,young-size=64m", trace_comb);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_vast_limit_costs_nothing),
		cmocka_unit_test(a_core_dump_has_only_the_used_heap),
		cmocka_unit_test(memory_goes_back_on_request),
		cmocka_unit_test(memory_goes_back_unasked),
		cmocka_unit_test(released_memory_is_zeroed_and_tracked_again),
		cmocka_unit_test(shredded_free_space_needs_no_more_mappings),
		cmocka_unit_test(a_list_of_ten_million),
		cmocka_unit_test(an_array_of_a_hundred_million),
		cmocka_unit_test(a_graph_that_overflows_the_mark_stacks),
	};

	return run_suite(tests);
}
