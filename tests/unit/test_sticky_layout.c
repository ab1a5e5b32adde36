// SPDX-License-Identifier: MIT
/* Objects without headers: their sizes, the bins of their types, and which words count. */
#include "support/steps.h"
#include "support/sticky.h"

#include <pagegc/references.h>
#include <pagegc/runtime.h>

#include <stdlib.h>

enum { COUNT = 400 };

static const pgc_type *type_with_slot(size_t size, size_t word)
{
	const pgc_type *type = pgc_type_define("test", size, (size_t[]){ word * 8 }, 1);

	CHECK(type);
	return type;
}

static void small_objects_have_no_header(void)
{
	for (size_t size = 16; size <= MAX_FILLED_CELL; size += 16) {
		const pgc_type *type = type_with_slot(size, 0);

		CHECK_EQUAL(cell_size_of(pgc_new_bytes(size)), size);
		CHECK_EQUAL(cell_size_of(pgc_new_pointers(size / 8)), size);
		CHECK_EQUAL(cell_size_of(pgc_new_array(item_type(), size / 16)), size);
		CHECK_EQUAL(cell_size_of(pgc_new(type)), size);
		CHECK(make_busy(type));
		CHECK_EQUAL(cell_size_of(pgc_new(type)), size);
	}
}

static void untyped_objects_bring_a_spare_byte(void)
{
	const pgc_type *busy = type_with_slot(32, 0), *rare = type_with_slot(48, 0);
	const pgc_type *roomy = type_with_slot(24, 0);

	CHECK(make_busy(busy) && make_busy(roomy));
	for (size_t size = 16; size <= MAX_FILLED_CELL; size += 16) {
		CHECK_EQUAL(cell_size_of(pgc_new_untyped(size - 1)), size);
		CHECK_EQUAL(cell_size_of(pgc_new_untyped(size)), size + 16);
		CHECK_EQUAL(cell_size_of(pgc_new_bytes(size - 1)), size);
		CHECK_EQUAL(cell_size_of(pgc_new_bytes(size)), size + 16);
	}
	CHECK_EQUAL(cell_size_of(pgc_new(rare)), 64);
	CHECK_EQUAL(cell_size_of(pgc_new(busy)), 48);
	CHECK(make_busy(busy) && has_own_bin(roomy));
	CHECK_EQUAL(cell_size_of(pgc_new(busy)), 48);
	CHECK_EQUAL(cell_size_of(pgc_new(roomy)), 32);
}

static void a_list_takes_the_size_of_its_items(void)
{
	enum { LENGTH = 100000 };
	struct item *list = new_list(LENGTH);

	collect_all();
	CHECK_BETWEEN(heap_stats().heap_used, LENGTH * sizeof(*list),
		      LENGTH * sizeof(*list) + 16 * KIB);
	check_list(list, LENGTH);
}

static void a_busy_type_becomes_inline(void)
{
	const pgc_type *busy = type_with_slot(32, 1), *rare = type_with_slot(32, 2);
	void *early = pgc_new(busy);
	size_t bumped = 0;

	CHECK(!pgc_bump((const struct pgc_type_head *)busy) && make_busy(busy));
	for (size_t i = 0; i < 10000; i++) {
		void *object = pgc_bump((const struct pgc_type_head *)busy);

		bumped += object != NULL;
		CHECK(pgc_type_of(object ?: pgc_new(busy)) == busy);
	}
	CHECK_AT_LEAST(bumped, 9000);
	CHECK(pgc_type_of(early) == busy && pgc_type_of(pgc_new(rare)) == rare);
	CHECK(pgc_type_of(pgc_new_array(busy, 1)) == busy && !has_own_bin(rare));
}

/* Each holder has a pointer in a slot, and an address in a word that is none. */
enum shape { BUSY, RARE, ARRAY, LARGE_ARRAY, FLEXIBLE, WIDE, BUSY_WIDE, HUGE, ASKING, SHAPES };

static struct {
	enum shape shape;
	void (*collect)(void);
	bool holders_are_old;
	size_t slot, number; /* words */
} trial;
static void **holders;
static uintptr_t kept[COUNT], numbers[COUNT];

static bool is_second_word(const void *object, const void *word)
{
	return word == (void *const *)object + 1;
}

static const pgc_type *define_holder(void)
{
	static const size_t words[SHAPES][3] = {
		/* of the type; the slot; the number */
		[BUSY] = { 4, 1, 2 },	     [RARE] = { 4, 1, 0 },
		[ARRAY] = { 3, 7, 8 },	     [LARGE_ARRAY] = { 3, 2101, 2100 },
		[FLEXIBLE] = { 3, 9, 10 },   [WIDE] = { 80, 70, 6 },
		[BUSY_WIDE] = { 80, 70, 6 }, [HUGE] = { 2200, 2150, 2151 },
		[ASKING] = { 4, 1, 3 },
	};
	size_t size = words[trial.shape][0];

	trial.slot = words[trial.shape][1];
	trial.number = words[trial.shape][2];
	if (trial.shape == ASKING)
		return pgc_loader_define(
			NULL, &(struct pgc_layout){ .size = 32, .is_pointer = is_second_word });
	if (trial.shape == FLEXIBLE)
		return pgc_type_define_flexible("flexible", 16, NULL, 0, type_with_slot(24, 1));
	return type_with_slot(size * 8, trial.slot % size);
}

static void make_holders(void)
{
	const pgc_type *type = define_holder();

	if (trial.shape == BUSY || trial.shape == BUSY_WIDE || trial.shape == ASKING)
		CHECK(make_busy(type));
	CHECK((holders = pgc_new_pointers(COUNT)));
	for (size_t i = 0; i < COUNT; i++) {
		if (trial.shape == RARE || trial.shape == WIDE)
			type = define_holder();
		holders[i] = trial.shape == ARRAY	? pgc_new_array(type, 3) :
			     trial.shape == LARGE_ARRAY ? pgc_new_array(type, 701) :
			     trial.shape == FLEXIBLE	? pgc_new_flexible(type, 3) :
							  pgc_new(type);
		CHECK(holders[i]);
	}
}

static void fill_holders(void)
{
	for (size_t i = 0; i < COUNT; i++) {
		void **holder = holders[i];

		holder[trial.slot] = stamp(pgc_new_bytes(24), 24, i);
		holder[trial.number] = pgc_new_bytes(40);
		/* Or the verifier would rightly take the number for a forgotten pointer. */
		CHECK(pgc_weak_new(holder[trial.number], NULL, NULL));
		kept[i] = disguise((uintptr_t)holder[trial.slot]);
		numbers[i] = disguise((uintptr_t)holder[trial.number]);
	}
}

static void **all_targets;

/* Both targets get old, so that it is the marker that must tell them apart. */
static void keep_targets(void)
{
	CHECK((all_targets = pgc_new_pointers(COUNT)));
	for (size_t i = 0; i < COUNT; i++)
		all_targets[i] = ((void **)holders[i])[trial.number];
}

static void drop_targets(void)
{
	for (size_t i = 0; i < COUNT; i++)
		all_targets[i] = NULL;
}

static void try_precision(void)
{
	run_apart(make_holders);
	if (trial.holders_are_old)
		collect_all();
	run_apart(fill_holders);
	if (trial.collect != pgc_collect_young) {
		run_apart(keep_targets);
		collect_all();
		run_apart(drop_targets);
	}
	trial.collect();
	CHECK_EQUAL(count_allocated(kept, COUNT), COUNT);
	/* is_pointer runs only in pauses, so the marker must take every word for a slot. */
	if (trial.shape != ASKING || trial.collect != pgc_collect_concurrently)
		CHECK_AT_MOST(count_allocated(numbers, COUNT), STALE_WORDS);
	for (size_t i = 0; i < COUNT; i++)
		CHECK(has_stamp(((void **)holders[i])[trial.slot], 24, i));
}

static void only_slots_keep_objects(void **unused)
{
	static void (*const collections[])(void) = { pgc_collect_young, pgc_collect_young,
						     pgc_collect, pgc_collect_concurrently };

	(void)unused;
	skip_in_guest();
	for (trial.shape = 0; trial.shape < SHAPES; trial.shape++)
		for (size_t i = 0; i < ARRAY_SIZE(collections); i++) {
			trial.collect = collections[i];
			trial.holders_are_old = i == 1;
			expect_success("collector=sticky,heap-max=256m,young-size=32m," POISONED,
				       try_precision);
		}
}

enum { TYPES = 10000, THREADS = 100 };

static const pgc_type **types;
static pthread_barrier_t all_have_allocated;

static void *use_every_type(void *first)
{
	void *last = NULL;

	for (size_t i = 0; i < TYPES; i++) {
		size_t index = ((uintptr_t)first + i) % TYPES;

		CHECK((last = pgc_new(types[index])) && pgc_type_of(last) == types[index]);
		if (i < TYPES / THREADS)
			holders[index] = last;
	}
	pthread_barrier_wait(&all_have_allocated);
	return NULL;
}

/* A block for each type would be 40 MiB, and one for each type and thread 4 GiB. */
static void rare_types_share_blocks(void)
{
	pthread_t threads[THREADS];

	CHECK((types = calloc(TYPES, sizeof(void *))) && (holders = pgc_new_pointers(TYPES)));
	for (size_t i = 0; i < TYPES; i++)
		types[i] = type_with_slot(16 + i % 8 * 8, i % 2);

	size_t before = process_bytes("VmRSS");

	pthread_barrier_init(&all_have_allocated, NULL, THREADS);
	for (uintptr_t i = 0; i < THREADS; i++)
		threads[i] = spawn(use_every_type, (void *)(i * (TYPES / THREADS)));
	for (size_t i = 0; i < THREADS; i++)
		join(threads[i]);
	CHECK_AT_MOST(process_bytes("VmHWM") - before, 32 * MIB);
	collect_all();
	CHECK_AT_MOST(heap_stats().heap_used, MIB);
	for (size_t i = 0; i < TYPES; i++)
		CHECK(pgc_type_of(holders[i]) == types[i]);
}

static void busy_types_outnumber_the_bins(void)
{
	enum { BUSY_TYPES = CELL_BINS + 100 };
	size_t own = 0;

	CHECK((types = calloc(BUSY_TYPES, sizeof(void *))));
	CHECK((holders = pgc_new_pointers(BUSY_TYPES)));
	for (size_t i = 0; i < BUSY_TYPES; i++) {
		types[i] = type_with_slot(64, i % 8);
		own += make_busy(types[i]);

		void **holder = holders[i] = pgc_new(types[i]);

		holder[i % 8] = stamp(pgc_new_bytes(24), 24, i);
	}
	CHECK_BETWEEN(own, CELL_BINS / 2, CELL_BINS - 1);
	collect_and_overwrite();
	for (size_t i = 0; i < BUSY_TYPES; i++)
		CHECK(pgc_type_of(holders[i]) == types[i] &&
		      has_stamp(((void **)holders[i])[i % 8], 24, i));
}

static size_t unloads;

static void count_unload(void *unused)
{
	(void)unused;
	unloads++;
}

/* Every fourth loader has an instance that lives. */
static void make_loaders(void)
{
	for (size_t i = 0; i < COUNT; i++) {
		struct pgc_layout layout = { .size = 16 + i % 3 * 8,
					     .pointer_offsets = (size_t[]){ i % 2 * 8 },
					     .pointer_count = 1 };
		const pgc_type *type =
			pgc_loader_define(pgc_loader_new(count_unload, NULL), &layout);

		for (size_t j = 0; j < 20; j++) {
			void **instance = pgc_new(type);

			CHECK(instance);
			instance[i % 2] = stamp(pgc_new_bytes(24), 24, i);
			if (i % 4 == 0)
				holders[i] = instance;
		}
	}
}

/* The next round's types take the numbers of the dead ones, beside their dead instances. */
static void young_loaders_die_young(void)
{
	for (int round = 0; round < 4; round++) {
		CHECK((holders = pgc_new_pointers(COUNT)));
		unloads = 0;
		run_apart(make_loaders);
		collect_young();
		pgc_run_finalizers();
		CHECK_BETWEEN(unloads, COUNT / 4 * 3 - STALE_WORDS, COUNT / 4 * 3);
		collect_young();
		for (size_t i = 0; i < COUNT; i += 4)
			CHECK(pgc_type_loader(pgc_type_of(holders[i])) &&
			      has_stamp(*(void **)holders[i], 24, i));
	}
	CHECK(!heap_stats().full_collections && !heap_stats().concurrent_cycles);
	collect_and_overwrite();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STICKY_TEST(small_objects_have_no_header, ""),
		STICKY_TEST(untyped_objects_bring_a_spare_byte, ""),
		STICKY_TEST(a_list_takes_the_size_of_its_items, ""),
		STICKY_TEST(a_busy_type_becomes_inline, ""),
		cmocka_unit_test(only_slots_keep_objects),
		STICKY_TEST(rare_types_share_blocks, "", true),
		STICKY_TEST(busy_types_outnumber_the_bins, "verify=1", true),
		STICKY_TEST(young_loaders_die_young,
			    "finalizer-thread=0,young-size=16m,marking-trigger=100," POISONED),
	};

	return run_suite(tests);
}
