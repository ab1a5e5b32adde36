// SPDX-License-Identifier: MIT
/* A heap that runs out of room: how much of heap-max it gave, and that it recovers. */
#include "support/chain.h"
#include "support/population.h"
#include "support/steps.h"

#include "cycle/collector.h"
#include "heap/object.h"
#include "heap/regions.h"
#include "space/cells/pages.h"
#include "thread/mutator.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t heap_max;

static void expect_success_in(size_t bytes, const char *more, void (*body)(void))
{
	char options[128];

	heap_max = bytes;
	snprintf(options, sizeof(options), "heap-max=%zu,%s", bytes, more);
	expect_success_on_each_collector(options, body);
}

struct filling {
	size_t size; /* of each object; 0: mixed */
	bool fixed, pointers;
	size_t percent; /* of heap-max that its cells must reach */
};

/* Objects hang from a table, so that a stale word keeps one of them alive and not all. */
static void **table;
static size_t table_size;

static size_t size_in(const struct filling *filling, size_t index)
{
	return filling->size ? filling->size : 8 * (1 + index * 7919 % (4u << index % 10));
}

static void *new_filler(const struct filling *filling, size_t index)
{
	size_t size = size_in(filling, index);
	uintptr_t *words;

	if (filling->pointers)
		words = (filling->fixed ? pgc_new_fixed_pointers : pgc_new_pointers)(size / 8);
	else
		words = (filling->fixed ? pgc_new_fixed_bytes : pgc_new_bytes)(size);
	CHECK(!words || is_zero(words, size));
	/* Its words are odd, so they may stand in slots. */
	return words ? stamp(words, size, index) : NULL;
}

static size_t least_cell(size_t size)
{
	return objects_may_move() ? size_with_header(size) : align_up(cell_size_for(size), GRANULE);
}

static no_inline void fill_and_drop(const struct filling *filling)
{
	size_t count = 0, bytes = table_size * sizeof(void *);

	while ((table[count] = new_filler(filling, count))) {
		bytes += least_cell(size_in(filling, count));
		CHECK(++count < table_size);
	}
	CHECK(errno == ENOMEM && strstr(pgc_error(), "heap-max"));
	CHECK_AT_LEAST(heap_stats().full_collections, 1);
	fprintf(stderr, "Size %zu, fixed %d, pointers %d: %zu%% of heap-max, %lu pauses\n",
		filling->size, filling->fixed, filling->pointers, 100 * bytes / heap_max,
		heap_stats().pauses);
	CHECK_BETWEEN(100 * bytes / heap_max, filling->percent, 100);

	/* Everything else still works. */
	pgc_collect_young();
	pgc_collect();
	CHECK(pgc_type_define("late", 8, NULL, 0));
	for (size_t i = 0; i < count; i++)
		CHECK(has_stamp(table[i], size_in(filling, i), i));
	memset(table, 0, table_size * sizeof(void *));
}

static void fill_in_every_way(void)
{
	const struct filling fillings[] = {
		{ 120, .percent = 90 },
		{ heap_max / 16 - 64, .percent = 70 },
		{ 248, .fixed = true, .percent = 80 },
		{ 0, .pointers = true, .percent = 85 },
		{ heap_max / 16 - 64, .fixed = true, .pointers = true, .percent = 70 },
		{ 0, .fixed = true, .pointers = true, .percent = 80 },
		{ 120, .pointers = true, .percent = 90 },
		/* In the larger heap, these are just over half a region, and just over one. */
		{ 128 * KIB, .percent = 80 },
		{ 256 * KIB, .pointers = true, .percent = 70 },
	};
	size_t resident = process_bytes("VmRSS");
	size_t read_barriers_view = !strcmp(collector->name, "z") ? 4 * MIB : 0;

	table_size = heap_max / 128;
	table = pgc_new_pointers(table_size);
	for (size_t i = 0; i < (in_guest() ? 3 : ARRAY_SIZE(fillings)); i++) {
		fill_and_drop(&fillings[i]);
		scrub_stack();
	}
	CHECK_AT_MOST(process_bytes("VmHWM") - resident,
		      heap_max + heap_max / 10 + 8 * MIB + read_barriers_view);
}

static void a_full_heap_recovers_for_objects_of_another_kind(void **state)
{
	(void)state;
	expect_success_in(in_guest() ? 2 * MIB : 16 * MIB, "", fill_in_every_way);
	if (!in_guest())
		expect_success_in(2 * MIB, "verify=1", fill_in_every_way);
}

static void live_on_the_edge(void)
{
	const struct filling small = { .size = 120, .pointers = true };
	size_t count = 0;

	table = pgc_new_pointers(heap_max / 128);
	while ((table[count] = new_filler(&small, count)))
		count++;
	/* What dies is scattered, and still makes room. */
	for (size_t i = 0; i < count; i += 10)
		table[i] = NULL;
	scrub_stack();
	for (size_t i = 0; i < count; i += 20)
		CHECK((table[i] = new_filler(&small, i)));
	for (size_t i = 0; i < count / 4; i++)
		CHECK(new_filler(&small, i));
	for (size_t i = 0; i < count; i++)
		CHECK(i % 20 == 10 || has_stamp(table[i], small.size, i));
}

static void a_nearly_full_heap_keeps_working(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_in(16 * MIB, "", live_on_the_edge);
}

static void *fill_with_items(void *length)
{
	struct item *list = NULL;

	for (struct item *longer; (longer = new_item(list));)
		list = longer;
	CHECK(errno == ENOMEM);
	*(size_t *)length = list ? list->rank : 0;
	check_list(list, *(size_t *)length);
	return list;
}

static void fill_from_threads(void)
{
	pthread_t threads[4];
	size_t lengths[ARRAY_SIZE(threads)], total = 0;
	void *lists[ARRAY_SIZE(threads)];

	CHECK(item_type());
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(pthread_create(&threads[i], NULL, fill_with_items, &lengths[i]) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(pthread_join(threads[i], &lists[i]) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		check_list(lists[i], lengths[i]);
		total += lengths[i] * item_cell();
	}
	CHECK_BETWEEN(total, heap_max / 10 * 9, heap_max);
}

static void threads_run_out_together(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_in(16 * MIB, "", fill_from_threads);
}

#define HEAP_PER_PIN (256 * KIB)
static void *volatile pins[256];

/* Its cell is as large as the free regions, and with the padding before it needs one more. */
static void pin_some_regions_then_just_exceed_the_rest(void)
{
	for (size_t i = 0; i < 32; i++)
		CHECK((pins[i] = pgc_new_fixed_bytes(heap.region_size / 4 - 64)));
	for (size_t i = 0; i < 32; i++)
		if (i % 4)
			pins[i] = NULL;
	scrub_stack();
	pgc_collect();
	/* Sticky counts pages, and adds a spare byte. */
	CHECK(pgc_new_bytes(objects_may_move() ?
				    regions_available() * heap.region_size - HEADER_SIZE :
				    heap_max - cell_pages.bytes - 1));
}

static void pin_everywhere_then_allocate_large(void)
{
	struct crowd crowd = new_crowd(heap_max / 4 * 3 / KIB, KIB - 8);
	size_t pin_count = heap_max / HEAP_PER_PIN, spacing = crowd.count / pin_count;

	for (size_t i = 0; i < pin_count; i++)
		pins[i] = crowd.members[i * spacing];
	memset(crowd.members, 0, crowd.count * sizeof(void *));
	scrub_stack();

	void *large = stamp(pgc_new_bytes(heap_max / 4 * 3), heap_max / 4 * 3, 0);

	make_garbage(heap_max / 2);
	collect_all();
	CHECK(has_stamp(large, heap_max / 4 * 3, 0));
	for (size_t i = 0; i < pin_count; i++)
		CHECK(has_stamp(pins[i], crowd.size, i * spacing));
}

static void scattered_pins_leave_room_for_a_large_object(void **state)
{
	(void)state;
	expect_success_in(in_guest() ? 16 * MIB : ARRAY_SIZE(pins) * HEAP_PER_PIN, "",
			  pin_everywhere_then_allocate_large);
	expect_success_in(4 * MIB, "", pin_some_regions_then_just_exceed_the_rest);
}

/* Each copy is made while the last still lives, and fits in none of the earlier ones' places. */
static void grow_a_buffer(void)
{
	struct crowd crowd = new_crowd(200, 200);
	void *buffer = pgc_new_bytes(0);

	for (size_t size = 16 * KIB, step = 0; size < heap_max / 4; size += size / 8, step++) {
		void *larger = pgc_new_bytes(size);

		CHECK(larger);
		PGC_KEEP_ALIVE(buffer);
		buffer = larger;
		crowd.members[step] = stamp(pgc_new_fixed_bytes(crowd.size), crowd.size, step);
		scrub_stack();
	}
	crowd_moved(&crowd);
}

static void a_growing_buffer_finds_adjacent_regions(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_in(64 * MIB, "", grow_a_buffer);
}

static no_inline void allocate_and_drop(size_t size)
{
	CHECK(pgc_new_bytes(size));
}

/* The stack is not scrubbed: what small allocations leave there must not pin the large object. */
static void alternate_small_and_large(void)
{
	for (int round = 0; round < 4; round++) {
		for (int i = 0; i < 20000; i++)
			CHECK(pgc_new_bytes(40));
		allocate_and_drop(12 * MIB);
	}
}

static void a_dead_large_object_makes_room_for_the_next(void **state)
{
	(void)state;
	expect_success_in(16 * MIB, "", alternate_small_and_large);
}

#define opaque(value) __asm__ volatile("" : "+r"(value))

enum { BUFFER = 10 * MIB };

/* Of the first buffer, in a form that is no root. */
static uintptr_t disguised;

static no_inline void make_first_buffer(void)
{
	disguised = ~(uintptr_t)stamp(pgc_new_bytes(BUFFER), BUFFER, 1);
}

/* Nothing tells the collector whether the sum will be used, as it is here, or is an accident. */
static no_inline bool survives_as_a_sum(void (*work)(void))
{
	uintptr_t index = 0x12345678901, base = ~disguised - 8 * index;

	opaque(base);
	opaque(index);
	work();
	opaque(base);
	opaque(index);
	return has_stamp((void *)(base + 8 * index), BUFFER, 1);
}

static no_inline void expect_room_for_one_buffer(void)
{
	void *buffer = pgc_new_bytes(BUFFER);

	CHECK(buffer);
	CHECK(!pgc_new_bytes(BUFFER) && errno == ENOMEM);

	uint64_t fulls = heap_stats().full_collections;

	make_garbage(heap_max);
	CHECK_AT_MOST(heap_stats().full_collections - fulls, 2);
	PGC_KEEP_ALIVE(buffer);
}

static void use_buffers(void)
{
	for (int round = 0; round < 3; round++) {
		scrub_stack();
		expect_room_for_one_buffer();
	}
}

static void pin_a_buffer_by_inference(void)
{
	make_first_buffer();
	CHECK(survives_as_a_sum(use_buffers));
	/* The limit is heap-max again. */
	use_buffers();
	CHECK_AT_MOST(heap_stats().heap_used, heap_max);
}

static void an_inferred_pin_keeps_its_object_and_takes_no_room(void **state)
{
	(void)state;
	expect_success_in(16 * MIB, in_guest() ? "" : "verify=1", pin_a_buffer_by_inference);
}

static struct chain *volatile handed_over;
static struct mutator *waiter;

static void hold_in_handler(int number)
{
	struct chain *chain = handed_over;

	(void)number;
	handed_over = NULL;
	reach_step(2);
	await_step(3);
	check_chain(chain, 1);
}

static void *wait_to_allocate(void *unused)
{
	struct chain *chain = new_chain(2);

	store_release(waiter, &this_mutator);
	await_step(1);
	CHECK(pgc_new_bytes(MIB));
	check_chain(chain, 2);
	return unused;
}

static no_inline void hand_over(void)
{
	handed_over = new_chain(1);
}

static void interrupt_a_waiting_allocation(void)
{
	pthread_t thread = spawn(wait_to_allocate, NULL);

	CHECK(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = hold_in_handler }, NULL) == 0);
	hand_over();
	while (!load_acquire(waiter))
		sleep_ms(1);
	heap_lock();
	reach_step(1);
	while (!READ_ONCE(waiter->callers_sp))
		sleep_ms(1);
	CHECK(pthread_kill(thread, SIGUSR1) == 0);
	await_step(2);
	heap_unlock();
	scrub_stack();
	collect_and_overwrite();
	reach_step(3);
	join(thread);
}

/* The frames of the allocation are no roots, but those on either side of them are. */
static void a_handler_on_top_of_an_allocation_keeps_its_objects(void **state)
{
	(void)state;
	expect_success_in(16 * MIB, "", interrupt_a_waiting_allocation);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_full_heap_recovers_for_objects_of_another_kind),
		cmocka_unit_test(a_nearly_full_heap_keeps_working),
		cmocka_unit_test(threads_run_out_together),
		cmocka_unit_test(scattered_pins_leave_room_for_a_large_object),
		cmocka_unit_test(a_growing_buffer_finds_adjacent_regions),
		cmocka_unit_test(a_dead_large_object_makes_room_for_the_next),
		cmocka_unit_test(an_inferred_pin_keeps_its_object_and_takes_no_room),
		cmocka_unit_test(a_handler_on_top_of_an_allocation_keeps_its_objects),
	};

	return run_suite(tests);
}
