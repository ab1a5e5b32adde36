// SPDX-License-Identifier: MIT
/* What verify=1 and stress=N show of a program's mistakes. */
#include "support/population.h"
#include "support/text.h"

#include "heap/cell_table.h"

#include <pagegc/references.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void (*mistake)(void);
static const char *opening, *complaint;
static struct item *list;

static void make_mistake(void)
{
	list = new_list(10);
	collect_young();
	mistake();
	collect_young();
}

/* The collector's settings hold for a child of this child too, and it can be watched as it dies. */
static void check_verify_complains(void)
{
	struct outcome outcome = run_child(NULL, make_mistake);

	fputs(outcome.output, stderr);
	CHECK(WIFSIGNALED(outcome.status) && WTERMSIG(outcome.status) == SIGABRT);
	CHECK(strstr(outcome.output, opening) && strstr(outcome.output, complaint));
}

static void expect_complaint(void (*made)(void), const char *phrase)
{
	opening = "pagegc: verify, before";
	mistake = made;
	complaint = phrase;
	expect_success_on_each_collector("heap-max=8m,verify=1", check_verify_complains);
}

static void store_interior_pointer(void)
{
	list->next = (struct item *)((char *)pgc_new_bytes(64) + 32);
}

static void verify_names_the_object_with_an_interior_pointer(void **state)
{
	(void)state;
	skip_in_guest();
	expect_complaint(store_interior_pointer, "(type item,");
}

static void store_stale_pointer(void)
{
	struct crowd crowd = new_crowd(1000, 100);

	memset(crowd.members, 0, crowd.count * sizeof(void *));
	collect_all();
	list->next = (struct item *)crowd.addresses[crowd.count / 2];
}

static void verify_finds_a_pointer_to_a_freed_object(void **state)
{
	(void)state;
	expect_complaint(store_stale_pointer, "at offset 0, is not the start of an object");
}

static int overrun_byte;

/* Cells have no headers. All that the library keeps among them is the types at a block's end. */
static void overrun_block(void)
{
	struct range block;
	char *pair;

	do {
		pair = pgc_new_array(item_type(), 2);
		block = block_granules(page_number((uintptr_t)pair));
	} while (cell_granule((uintptr_t)pair + 32) != block.end);
	memset(pair + 32, overrun_byte, 8);
}

static void overrun_header(void)
{
	char *text = pgc_new_bytes(24);

	list->next = new_item(NULL);
	CHECK((char *)list->next == text + 32);
	memset(text, overrun_byte, 32);
}

static void overrun(void)
{
	(objects_may_move() ? overrun_header : overrun_block)();
}

static void check_overrun_is_found(void)
{
	/* A header of zeros looks like the end of a buffer, so the object is just gone. */
	bool is_gone = !overrun_byte && objects_may_move();

	opening = "pagegc: verify, before";
	mistake = overrun;
	complaint = is_gone ? "is not the start of an object" : "overrun?";
	check_verify_complains();
}

static void verify_finds_an_overrun(void **state)
{
	static const unsigned char bytes[] = { 'x', 0xff, 'a', ' ', 0 };

	(void)state;
	skip_in_guest();
	for (size_t i = 0; i < ARRAY_SIZE(bytes); i++) {
		overrun_byte = bytes[i];
		expect_success_on_each_collector("heap-max=8m,verify=1", check_overrun_is_found);
	}
}

enum { RECORDS = 200 };

/* Its type declares only `next` and `held`. */
struct record {
	struct record *next;
	void *held, *other;
};

static struct record *records;
static void (*collection)(void);

static const pgc_type *record_type(void)
{
	static const size_t pointers[] = { offsetof(struct record, next),
					   offsetof(struct record, held) };
	static const pgc_type *type;

	return type ?: (type = pgc_type_define("record", sizeof(struct record), pointers, 2));
}

static no_inline void make_records(void (*fill)(struct record *record))
{
	for (size_t i = 0; i < RECORDS; i++) {
		struct record *record = pgc_new(record_type());

		record->next = records;
		records = record;
		fill(record);
	}
}

static void collect_again_and_again(void)
{
	for (int i = 0; i < 3; i++) {
		scrub_stack();
		collection();
	}
}

static void hold_in_other(struct record *record)
{
	record->other = pgc_new_bytes(100);
}

static void hold_in_both(struct record *record)
{
	record->held = record->other = pgc_new_fixed_bytes(100);
}

static void drop_held(void)
{
	for (struct record *record = records; record; record = record->next)
		record->held = NULL;
}

static void forget_a_field(void)
{
	make_records(hold_in_other);
	collect_again_and_again();
}

static void forget_a_field_of_old_objects(void)
{
	make_records(hold_in_both);
	collect_again_and_again();
	drop_held();
	collect_again_and_again();
}

static void forget_the_only_field_of_elements(void)
{
	void **array = pgc_new_array(pgc_type_define("record", 24, NULL, 0), RECORDS);

	records = (struct record *)array;
	for (size_t i = 1; i < RECORDS; i++)
		array[3 * i + 2] = pgc_new_bytes(100);
	collect_again_and_again();
}

static void expect_forgotten_field(void (*made)(void), void (*collected)(void))
{
	mistake = made;
	collection = collected;
	opening = "pagegc: verify, ";
	complaint = "type record does not declare a pointer at offset 16,";
	expect_success_on_each_collector("heap-max=8m,verify=1", check_verify_complains);
}

static void verify_names_a_field_that_is_not_declared(void **state)
{
	(void)state;
	skip_in_guest();
	expect_forgotten_field(forget_a_field, pgc_collect_young);
	expect_forgotten_field(forget_a_field, pgc_collect);
	expect_forgotten_field(forget_a_field_of_old_objects, pgc_collect);
	expect_forgotten_field(forget_a_field_of_old_objects, pgc_collect_concurrently);
	expect_forgotten_field(forget_the_only_field_of_elements, pgc_collect_young);
}

static void hold_movable_in_both(struct record *record)
{
	record->held = record->other = pgc_new_bytes(100);
}

static void copy_addresses(void)
{
	make_records(hold_movable_in_both);
	collect_again_and_again();
}

static void check_verify_tells_of_a_move(void)
{
	struct outcome outcome = run_child(NULL, copy_addresses);

	CHECK(!outcome.status);
	CHECK_EQUAL(
		count_of("type record does not declare a pointer at offset 16,", outcome.output),
		objects_may_move());
	CHECK_EQUAL(count_of("has been moved\n", outcome.output), objects_may_move());
}

static void verify_tells_once_of_a_field_whose_objects_move(void **state)
{
	(void)state;
	skip_in_guest();
	collection = pgc_collect_young;
	expect_success_on_each_collector("heap-max=8m,verify=1", check_verify_tells_of_a_move);
}

static void keep_own_address(struct record *record)
{
	record->other = record;
}

static void keep_address_of_referent(struct record *record)
{
	record->other = pgc_new_bytes(100);
	record->held = pgc_weak_new(record->other, NULL, NULL);
}

static void keep_number_or_leftover(struct record *record)
{
	static uintptr_t count;

	record->other = ++count % 4 ? (void *)count : pgc_new_bytes(100);
}

static void (*use_of_other)(struct record *record);

static void use_a_field_rightly(void)
{
	collection = pgc_collect_young;
	/* Later rounds put new objects at the old addresses. */
	for (int round = 0; round < 4; round++) {
		make_records(use_of_other);
		collect_again_and_again();
		pgc_collect();
	}
	/* As if a stale word had kept it, while what it belongs to has died. */
	records->held = NULL;
	scrub_stack();
	pgc_collect();
	CHECK_AT_LEAST(heap_stats().pauses, 17);
}

static void verify_lets_other_fields_hold_addresses(void **state)
{
	void (*uses[])(struct record *) = { hold_in_both, keep_own_address,
					    keep_address_of_referent, keep_number_or_leftover };

	(void)state;
	skip_in_guest();
	for (size_t i = 0; i < ARRAY_SIZE(uses); i++) {
		use_of_other = uses[i];
		expect_success_on_each_collector("heap-max=8m,verify=1", use_a_field_rightly);
	}
}

enum { HIDDEN_COUNT = 200 };
static bool registers_roots;
static size_t least_damaged, most_damaged;

static void hide_pointers_in_malloc_memory(void)
{
	void **hidden = calloc(HIDDEN_COUNT, sizeof(void *));
	size_t damaged = 0;

	CHECK(!registers_roots || pgc_roots_add(hidden, HIDDEN_COUNT * sizeof(void *)) == 0);
	for (size_t i = 0; i < HIDDEN_COUNT; i++)
		hidden[i] = stamp(pgc_new_bytes(200), 200, i);
	for (size_t i = 0; i < HIDDEN_COUNT; i++)
		damaged += !has_stamp(hidden[i], 200, i);
	CHECK_BETWEEN(damaged, least_damaged, most_damaged);
	free(hidden);
}

static void stress_exposes_pointers_in_malloc_memory(void **state)
{
	(void)state;
	skip_in_guest();
	/* Without it the mistake goes unnoticed. */
	expect_success_on_each_collector("heap-max=8m", hide_pointers_in_malloc_memory);
	registers_roots = true;
	expect_success_on_each_collector("heap-max=8m,stress=20", hide_pointers_in_malloc_memory);
	registers_roots = false;
	least_damaged = HIDDEN_COUNT * 3 / 4;
	most_damaged = HIDDEN_COUNT;
	expect_success_on_each_collector("heap-max=8m,stress=20", hide_pointers_in_malloc_memory);
}

/* The objects live on, so only their old places can show the mistake. */
static void use_addresses_after_a_move(void)
{
	struct crowd crowd = new_crowd(HIDDEN_COUNT, 200);

	for (int round = 0; round < 2; round++) {
		size_t intact = 0;

		(round ? collect_all : collect_young)();
		for (size_t i = 0; i < crowd.count; i++)
			intact += crowd.addresses[i] != (uintptr_t)crowd.members[i] &&
				  has_stamp((void *)crowd.addresses[i], crowd.size, i);
		CHECK_EQUAL(intact, 0);
		CHECK(!crowd_moved(&crowd) == !objects_may_move());
	}
}

static void stress_poisons_where_an_object_was(void **state)
{
	(void)state;
	expect_success_on_each_collector("heap-max=8m,stress=1000000", use_addresses_after_a_move);
}

static no_inline void hide_old_objects(void **hidden, size_t size)
{
	void **table = pgc_new_pointers(HIDDEN_COUNT);

	for (size_t i = 0; i < HIDDEN_COUNT; i++)
		table[i] = stamp(pgc_new_fixed_bytes(size), size, i);
	memcpy(hidden, table, HIDDEN_COUNT * sizeof(void *));
	explicit_bzero(table, HIDDEN_COUNT * sizeof(void *));
}

static void count_stress_collections(void)
{
	void **hidden = calloc(HIDDEN_COUNT, sizeof(void *));
	size_t intact = 0;

	hide_old_objects(hidden, 200);
	scrub_stack();
	check_list(new_list(4000), 4000);
	CHECK_AT_LEAST(heap_stats().young_collections + heap_stats().full_collections, 4000 / 50);
	for (size_t i = 0; i < HIDDEN_COUNT; i++)
		intact += has_stamp(hidden[i], 200, i);
	CHECK_AT_MOST(intact, HIDDEN_COUNT / 4);
	free(hidden);
}

static void stress_counts_inline_allocations_and_reaches_old_objects(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_on_each_collector("heap-max=8m,stress=50", count_stress_collections);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(verify_names_the_object_with_an_interior_pointer),
		cmocka_unit_test(verify_finds_a_pointer_to_a_freed_object),
		cmocka_unit_test(verify_finds_an_overrun),
		cmocka_unit_test(verify_names_a_field_that_is_not_declared),
		cmocka_unit_test(verify_tells_once_of_a_field_whose_objects_move),
		cmocka_unit_test(verify_lets_other_fields_hold_addresses),
		cmocka_unit_test(stress_exposes_pointers_in_malloc_memory),
		cmocka_unit_test(stress_poisons_where_an_object_was),
		cmocka_unit_test(stress_counts_inline_allocations_and_reaches_old_objects),
	};

	return run_suite(tests);
}
