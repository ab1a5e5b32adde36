// SPDX-License-Identifier: MIT
/* The calls of a file that is built with -DPGC_NARROW. races/test_narrow_graphs.c traces it all. */
#define PGC_NARROW
#include "support/cycles.h"
#include "support/population.h"
#include "support/refusal.h"
#include "support/text.h"

#include <pagegc/inspect.h>
#include <pagegc/runtime.h>

#include "trace/gray.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

typedef PGC_REF(void) ref;

struct cell {
	uint32_t number;
	PGC_REF(struct cell) next;
	uint32_t spare;
};

static const pgc_type *cell_type(void)
{
	static const pgc_type *type;

	type = type  ?:
		       pgc_type_define("cell", sizeof(struct cell),
				       (size_t[]){ offsetof(struct cell, next) }, 1);
	CHECK(type);
	return type;
}

static struct cell *new_cell(uint32_t number, struct cell *next)
{
	struct cell *cell = pgc_new(cell_type());

	CHECK(cell);
	cell->number = number;
	PGC_STORE(cell->next, next);
	return cell;
}

#define CHECK_REFUSED(call, reason) CHECK_FAILS(!(call), EINVAL, reason)

static void define_wrong_types(void)
{
	CHECK_REFUSED(pgc_type_define("t", 12, (size_t[]){ 2 }, 1), "offset 2 is misaligned");
	CHECK_REFUSED(pgc_type_define("t", 11, (size_t[]){ 8 }, 1), "outside its 11 bytes");
	CHECK_REFUSED(pgc_type_define("t", 8, (size_t[]){ 0, 4, 8 }, 3), "3 pointers do not fit");
	CHECK_REFUSED(pgc_type_define_flexible("t", 6, NULL, 0, NULL),
		      "tail offset 6 is misaligned");
	CHECK_REFUSED(pgc_new_array(pgc_type_define("t", 6, (size_t[]){ 0 }, 1), 2),
		      "misalign their pointers");
	CHECK_REFUSED(pgc_type_define_flexible("t", 8, NULL, 0, item_type()),
		      "defined with -DPGC_NARROW, and its element, type item, was not");
	CHECK_REFUSED(pgc_realloc(pgc_new_pointers(3), 6), "no whole number");
	CHECK(!pgc_new_pointers(SIZE_MAX / 4 + 2) && errno == ENOMEM);
}

static void wrong_types_are_refused(void **state)
{
	(void)state;
	expect_success("", define_wrong_types);
}

static void check_alignments(void)
{
	const pgc_type *whole = pgc_type_define("whole", 48, (size_t[]){ 4 }, 1);
	const pgc_type *flexible = pgc_type_define_flexible("flexible", 20, NULL, 0, NULL);

	for (size_t i = 0; i < 20000; i++) {
		CHECK_EQUAL((uintptr_t)new_cell(1, NULL) % 8, 0);
		CHECK_EQUAL((uintptr_t)pgc_new(whole) % 16, 0);
		CHECK_EQUAL((uintptr_t)pgc_new_array(whole, i % 5) % 16, 0);
		CHECK_EQUAL((uintptr_t)pgc_new_flexible(flexible, i % 9) % 16, 0);
		CHECK_EQUAL((uintptr_t)pgc_new_pointers(i % 70) %
				    (i % 70 % 4 || !(i % 70) ? 8 : 16),
			    0);
		CHECK_EQUAL((uintptr_t)pgc_new_bytes(i % 50) % 16, 0);
		CHECK_EQUAL((uintptr_t)new_item(NULL) % 16, 0);
	}
}

static void objects_are_aligned(void **state)
{
	(void)state;
	expect_success("collector=sticky", check_alignments);
	expect_success("collector=serial", check_alignments);
}

static void *(*make_address)(void);

static void *on_the_stack(void)
{
	return __builtin_frame_address(0);
}

static void *inside_an_object(void)
{
	return (char *)pgc_new_bytes(16) + 4;
}

/* Cut short, it would be the object. */
static void *with_a_tag(void)
{
	return (void *)((uintptr_t)pgc_new_bytes(16) + NARROW_REACH);
}

static void store_address(void)
{
	ref *slots = pgc_new_pointers(1);

	PGC_STORE(slots[0], make_address());
}

static void expect_abort(const char *options, void (*body)(void), const char *message)
{
	if (!suite_wants(options))
		return;

	struct outcome outcome = run_child(options, body);

	assert_holds(outcome.output, message);
	assert_true(WIFSIGNALED(outcome.status) && WTERMSIG(outcome.status) == SIGABRT);
}

static void a_wrong_address_ends_the_program(void **state)
{
	(void)state;
	make_address = on_the_stack;
	expect_abort("", store_address, "which is not in the heap");
	make_address = with_a_tag;
	expect_abort("", store_address, "which is not in the heap");
	make_address = inside_an_object;
	expect_abort("", store_address, "which is not the start of an object");
}

static void use_as_plain_pointers(void)
{
	void **volatile slots = pgc_new_pointers(8);

	slots[1] = new_cell(1, NULL);
	collect_all();
	PGC_KEEP_ALIVE(slots);
}

enum { HOLDERS = 64 };

static size_t forgotten_offset;

/* Each holder has an object in a field that its type does not list. */
static no_inline ref *new_careless_holders(void)
{
	const pgc_type *type = pgc_type_define("careless", 16, (size_t[]){ 0 }, 1);
	ref *holders = pgc_new_pointers(HOLDERS);

	for (size_t i = 0; i < HOLDERS; i++) {
		char *holder = pgc_new(type);

		PGC_STORE(holders[i], holder);
		if (forgotten_offset % sizeof(void *))
			PGC_STORE(*(ref *)(holder + forgotten_offset), new_cell(1, NULL));
		else
			PGC_STORE(*(void **)(holder + forgotten_offset), new_cell(1, NULL));
	}
	return holders;
}

static void forget_a_field(void)
{
	ref *holders = new_careless_holders();

	collect_all();
	PGC_KEEP_ALIVE(holders);
}

static void verify_finds_mistakes(void **state)
{
	static const char *const options[] = { "collector=sticky,verify=1",
					       "collector=serial,verify=1" };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		expect_abort(options[i], use_as_plain_pointers,
			     "at offset 8, is a plain pointer, but the slot is narrow");
		forgotten_offset = 12;
		expect_abort(options[i], forget_a_field,
			     "type careless does not declare a pointer at offset 12");
		forgotten_offset = 8;
		expect_abort(options[i], forget_a_field,
			     "type careless does not declare a pointer at offset 8");
	}
}

enum { MANY = 400, STALE = 40 };

struct value {
	uint32_t is_pointer;
	union {
		ref pointer;
		uint32_t number;
	};
};

static bool holds_pointer(const void *object, const void *word)
{
	const struct value *value = object;

	return word == &value->pointer && value->is_pointer;
}

static no_inline void fill_values(struct value *values, pgc_ref **weak, uint32_t *numbers)
{
	for (size_t i = 0; i < MANY; i++) {
		struct cell *cell = new_cell(i, NULL);

		weak[i] = pgc_weak_new(cell, NULL, NULL);
		values[i].is_pointer = i % 2;
		PGC_STORE(values[i].pointer, cell);
		numbers[i] = values[i].number;
	}
}

/* Every other value is a number with the bits of a reference. */
static void ask_about_unions(void)
{
	const struct pgc_layout layout = { .name = "value",
					   .size = sizeof(struct value),
					   .is_pointer = holds_pointer };
	struct value *values = pgc_new_array(pgc_loader_define(NULL, &layout), MANY);
	pgc_ref **weak = (pgc_ref **)pgc_loader_slots(NULL, MANY);
	uint32_t *numbers = calloc(MANY, sizeof(*numbers));
	size_t kept = 0;

	CHECK(values && weak && numbers);
	fill_values(values, weak, numbers);
	collect_all();
	for (size_t i = 0; i < MANY; i += 2) {
		struct cell *cell = PGC_LOAD(values[i + 1].pointer);

		CHECK(cell == pgc_ref_get(weak[i + 1]) && cell->number == i + 1);
		CHECK_EQUAL(values[i].number, numbers[i]);
		kept += !!pgc_ref_get(weak[i]);
	}
	CHECK_AT_MOST(kept, STALE);
	free(numbers);
}

static void unions_keep_only_their_pointers(void **state)
{
	(void)state;
	expect_success_on_each_collector("verify=1", ask_about_unions);
}

enum { LOADERS = 60 };

/* Sizes from one slot up, so the owner's slot falls everywhere in a header's list and past it. */
static no_inline void fill_instances(ref *instances, pgc_ref **weak)
{
	for (size_t i = 0; i < LOADERS; i++) {
		pgc_loader *loader = pgc_loader_new(NULL, NULL);
		const struct pgc_layout layout = { .name = "owned",
						   .size = (i / 2 + 1) * sizeof(ref),
						   .pointer_offsets = (size_t[]){ 0 },
						   .pointer_count = 1 };
		const pgc_type *type = pgc_loader_define(loader, &layout);
		char *instance = i % 2 ? pgc_new_array(type, 1) : pgc_new(type);

		CHECK(instance);
		stamp(instance + sizeof(ref), layout.size - sizeof(ref), i);
		PGC_STORE(instances[i], instance);
		weak[i] = pgc_weak_new(loader, NULL, NULL);
	}
}

static size_t count_alive(pgc_ref **weak)
{
	size_t count = 0;

	collect_all();
	for (size_t i = 0; i < LOADERS; i++)
		count += !!pgc_ref_get(weak[i]);
	return count;
}

static void hold_loaders(void)
{
	ref *instances = pgc_new_pointers(LOADERS);
	pgc_ref **weak = (pgc_ref **)pgc_loader_slots(NULL, LOADERS);

	fill_instances(instances, weak);
	CHECK_EQUAL(count_alive(weak), LOADERS);
	for (size_t i = 0; i < LOADERS; i++) {
		CHECK(has_stamp((char *)PGC_LOAD(instances[i]) + sizeof(ref), i / 2 * sizeof(ref),
				i));
		PGC_STORE(instances[i], NULL);
	}
	CHECK_AT_MOST(count_alive(weak), LOADERS / 4);
}

static void instances_keep_their_loaders(void **state)
{
	(void)state;
	expect_success_on_each_collector("", hold_loaders);
}

static void grow_by_one(void)
{
	enum { COUNT = 30001 };
	ref *array = pgc_new_pointers(0);

	for (size_t i = 0; i < COUNT; i++) {
		array = pgc_realloc(array, (i + 1) * sizeof(ref));
		CHECK(array && !PGC_LOAD(array[i]));
		PGC_STORE(array[i], new_cell(i, NULL));
	}
	collect_all();
	make_garbage(MIB);
	for (size_t i = 0; i < COUNT; i++)
		CHECK_EQUAL(((struct cell *)PGC_LOAD(array[i]))->number, i);
}

static void arrays_grow_by_a_slot(void **state)
{
	(void)state;
	expect_success_on_each_collector("young-size=256k", grow_by_one);
}

/* All of its slots are pushed at once, and some do not fit. */
static void trace_a_wide_array(void)
{
	enum { COUNT = GRAY_CAPACITY + 4099 };
	ref *array = pgc_new_pointers(COUNT);

	for (size_t i = 0; i < COUNT; i++)
		PGC_STORE(array[i], new_cell(i, NULL));
	collect_young();
	collect_all();
	make_garbage(8 * MIB);
	for (size_t i = 0; i < COUNT; i++)
		CHECK_EQUAL(((struct cell *)PGC_LOAD(array[i]))->number, i);
}

static void a_full_gray_stack_loses_nothing(void **state)
{
	(void)state;
	expect_success("collector=serial,heap-max=128m,region-size=2m,young-size=16m",
		       trace_a_wide_array);
}

/* A header has no room for the size of a cell of 8 MiB, which is half of the largest region. */
static void allocate_half_regions(void)
{
	for (size_t size = 8 * MIB - 40; size <= 8 * MIB; size += 16) {
		void **slots = pgc_loader_slots(NULL, 1);

		slots[0] = stamp(pgc_new_bytes(size), 64, size);
		stamp((char *)slots[0] + size - 64, 64, size);
		collect_all();
		CHECK(has_stamp(slots[0], 64, size) &&
		      has_stamp((char *)slots[0] + size - 64, 64, size));
	}
}

static void the_largest_cells_fit_their_headers(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success("collector=serial,heap-max=512m,region-size=16m,young-size=64m,verify=1",
		       allocate_half_regions);
}

static size_t length_of_holder(size_t index)
{
	return 1 + index % 23;
}

/* Every other one is dead when the next cycle begins, and the card scan passes over those. */
static no_inline ref *new_old_holders(void)
{
	ref *holders = pgc_new_fixed_pointers(MANY);

	for (size_t i = 0; i < MANY; i++) {
		CHECK(pgc_new_fixed_pointers(length_of_holder(i / 3)));
		PGC_STORE(holders[i], pgc_new_fixed_pointers(length_of_holder(i)));
	}
	return holders;
}

static ref *last_slot(ref *holders, size_t index)
{
	return (ref *)PGC_LOAD(holders[index]) + length_of_holder(index) - 1;
}

static void store_behind_the_marker(void)
{
	struct link **unscanned = new_old_pairs(MANY), *volatile waiting[MANY];
	ref *holders = new_old_holders();
	size_t white = 0;

	run_cycle_to(STEP_MARK);
	for (size_t i = 0; i < MANY; i++) {
		waiting[i] = unscanned[i];
		PGC_STORE(unscanned[i], NULL);
	}
	run_cycle_to(STEP_REMARK);
	for (size_t i = 0; i < MANY; i++) {
		white += is_white(heap_range(), (uintptr_t)waiting[i]);
		PGC_STORE(*last_slot(holders, i), waiting[i]);
		waiting[i] = NULL;
	}
	CHECK_AT_LEAST(white, MANY / 2);
	run_cycle_to(STEP_NONE);
	for (size_t i = 0; i < MANY; i++)
		check_pair(PGC_LOAD(*last_slot(holders, i)), i);
}

/* Stress poisons what is freed, and at this interval collects nothing. */
static void the_marker_rescans_narrow_slots(void **state)
{
	static const char *const collectors[] = { "cms", "g1", "z" };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(collectors); i++)
		run_with_cycles(collectors[i], "stress=1000000000,verify=1",
				store_behind_the_marker);
}

static ref held;

static no_inline pgc_ref *hide_a_cell(void)
{
	struct cell *sought = new_cell(1, NULL);
	ref *array = pgc_new_pointers(5);

	PGC_STORE(array[3], new_cell(2, sought));
	PGC_STORE(held, array);
	return pgc_weak_new(sought, NULL, NULL);
}

static void inspect(void)
{
	pgc_ref *weak = hide_a_cell();

	scrub_stack();

	struct pgc_path *path = pgc_path_find(weak);
	struct pgc_histogram *histogram = pgc_histogram_take();
	size_t cells = 0;

	CHECK(path && path->root.kind == PGC_ROOT_STATIC && path->root.address == &held);
	CHECK(path->step_count == 3 && !strcmp(path->steps[0].type, "(pointers)"));
	CHECK(path->steps[0].offset == 12 && path->steps[1].offset == offsetof(struct cell, next));
	CHECK(histogram);
	for (size_t i = 0; i < histogram->row_count; i++)
		cells += strcmp(histogram->rows[i].type, "cell") ? 0 : histogram->rows[i].objects;
	CHECK_EQUAL(cells, 2);
	free(path);
	free(histogram);
}

static void inspection_follows_narrow_slots(void **state)
{
	(void)state;
	expect_success_on_each_collector("", inspect);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(wrong_types_are_refused),
		cmocka_unit_test(objects_are_aligned),
		cmocka_unit_test(a_wrong_address_ends_the_program),
		cmocka_unit_test(verify_finds_mistakes),
		cmocka_unit_test(unions_keep_only_their_pointers),
		cmocka_unit_test(instances_keep_their_loaders),
		cmocka_unit_test(arrays_grow_by_a_slot),
		cmocka_unit_test(a_full_gray_stack_loses_nothing),
		cmocka_unit_test(the_largest_cells_fit_their_headers),
		cmocka_unit_test(the_marker_rescans_narrow_slots),
		cmocka_unit_test(inspection_follows_narrow_slots),
	};

	return run_suite(tests);
}
