// SPDX-License-Identifier: MIT
/* With no header between two objects, a pointer just past the first is one to the second too. */
#include "support/sticky.h"

#include <pagegc/references.h>

#include <pthread.h>

enum target { BYTES, POINTERS, UNTYPED, RARE, BUSY, ARRAY, FLEXIBLE, RESIZED, TARGETS };
enum holder { ROOT, SMALL_UNTYPED, LARGE_UNTYPED, HOLDERS };
enum { EVERY_SIZE = 301, PER_SMALL_HOLDER = 5 };

static const size_t large_sizes[] = { 1008, 1024, 4096, 16383, 16384, 16385, 20480, 65536 };

enum { SIZES = EVERY_SIZE + ARRAY_SIZE(large_sizes), COUNT = SIZES * TARGETS };

static struct {
	enum holder holder;
	void (*collect)(void);
	bool holders_are_old;
	bool targets_are_filled; /* they are made before the first untyped object */
} trial;
static char *volatile roots[COUNT];
static void **starts;
static uintptr_t addresses[COUNT];

static size_t size_of(size_t index)
{
	size_t at = index / TARGETS, size = at < EVERY_SIZE ? at : large_sizes[at - EVERY_SIZE];

	if (index % TARGETS == POINTERS)
		return align_down(size, sizeof(void *));
	return index % TARGETS == RARE || index % TARGETS == BUSY ? max_size(size, 1) : size;
}

static const pgc_type *define_type(enum target target, size_t size)
{
	static const pgc_type *byte;

	byte = byte ?: pgc_type_define("byte", 1, NULL, 0);
	if (target == FLEXIBLE)
		return pgc_type_define_flexible("text", 0, NULL, 0, byte);
	if (target != RARE && target != BUSY)
		return byte;

	const pgc_type *type = pgc_type_define("sized", size, (size_t[]){ 0 }, size % 32 == 16);

	CHECK(target == RARE || size > PGC_INLINE_MAX || make_busy(type));
	return type;
}

static char *new_target(enum target target, const pgc_type *type, size_t size)
{
	if (trial.targets_are_filled && (target == UNTYPED || target == RESIZED))
		return pgc_realloc(pgc_new_bytes(left_of(size, 1)), size);
	switch (target) {
	case BYTES:
		return pgc_new_bytes(size);
	case POINTERS:
		return pgc_new_pointers(size / sizeof(void *));
	case UNTYPED:
		return pgc_new_untyped(size);
	case ARRAY:
		return pgc_new_array(type, size);
	case FLEXIBLE:
		return pgc_new_flexible(type, size);
	case RESIZED:
		return pgc_realloc(pgc_new_untyped(left_of(size, 1)), size);
	default:
		return pgc_new(type);
	}
}

static char *volatile *place_of(size_t index)
{
	if (trial.holder == ROOT)
		return &roots[index];
	if (trial.holder == LARGE_UNTYPED)
		return (char **)roots[0] + index;
	return (char **)roots[index / PER_SMALL_HOLDER] + index % PER_SMALL_HOLDER;
}

static void make_holders(void)
{
	if (trial.holder == LARGE_UNTYPED)
		CHECK((roots[0] = pgc_new_untyped(sizeof(roots))));
	for (size_t i = 0; trial.holder == SMALL_UNTYPED && i <= COUNT / PER_SMALL_HOLDER; i++)
		CHECK((roots[i] = pgc_new_untyped(PER_SMALL_HOLDER * sizeof(void *))));
}

/* Garbage follows each target, so that no target is kept by the end of the one before. */
static void make_targets(void)
{
	CHECK((starts = pgc_new_pointers(COUNT)));
	for (size_t i = 0; i < COUNT; i++) {
		const pgc_type *type = define_type(i % TARGETS, size_of(i));
		char *target = starts[i] = new_target(i % TARGETS, type, size_of(i));

		CHECK(target && new_target(i % TARGETS, type, size_of(i)));
		addresses[i] = disguise((uintptr_t)target);
	}
}

static void store_ends(void)
{
	for (size_t i = 0; i < COUNT; i++)
		*place_of(i) = (char *)starts[i] + size_of(i);
}

static void drop_starts(void)
{
	for (size_t i = 0; i < COUNT; i++)
		starts[i] = NULL;
}

static void drop_ends(void)
{
	for (size_t i = 0; i < COUNT; i++)
		*place_of(i) = NULL;
}

static void try_ends(void)
{
	if (trial.targets_are_filled)
		run_apart(make_targets);
	else
		CHECK(pgc_new_untyped(1));
	run_apart(make_holders);
	if (trial.holders_are_old)
		collect_all();

	size_t pauses = heap_stats().pauses;

	if (!trial.targets_are_filled)
		run_apart(make_targets);
	run_apart(store_ends);
	CHECK_EQUAL(heap_stats().pauses, pauses);
	if (trial.collect != pgc_collect_young)
		collect_all();
	run_apart(drop_starts);
	trial.collect();
	CHECK_EQUAL(count_allocated(addresses, COUNT), COUNT);
	/* Nothing else has kept them. */
	run_apart(drop_ends);
	collect_all();
	CHECK_AT_MOST(count_allocated(addresses, COUNT), STALE_WORDS);
}

static void a_pointer_just_past_an_object_keeps_it(void **unused)
{
	static void (*const collections[])(void) = { pgc_collect_young, pgc_collect_young,
						     pgc_collect,	pgc_collect_concurrently,
						     pgc_collect,	pgc_collect_concurrently };

	(void)unused;
	for (trial.holder = 0; trial.holder < HOLDERS; trial.holder++)
		for (size_t i = 0; i < ARRAY_SIZE(collections); i++) {
			/* Only the case with cards depends on the kernel. */
			if (in_guest() && i != 1)
				continue;
			trial.collect = collections[i];
			trial.holders_are_old = i == 1;
			trial.targets_are_filled = trial.holder == ROOT ? i % 2 : i >= 4;
			expect_success("collector=sticky,heap-max=256m,young-size=64m,verify=1",
				       try_ends);
		}
}

/* Each points to its own start and its own end. Only the one in the middle is reachable. */
static void make_neighbours(void)
{
	for (size_t i = 0; i < COUNT; i++) {
		char **object = pgc_new_untyped(32);

		CHECK(object);
		object[0] = (char *)object;
		object[1] = (char *)object + 32;
		addresses[i] = disguise((uintptr_t)object);
		roots[i] = (char *)object;
	}
}

static void drop_neighbours(void)
{
	for (size_t i = 0; i < COUNT; i++)
		if (i != COUNT / 2)
			roots[i] = NULL;
}

static void dead_untyped_neighbours_are_not_chained(void)
{
	static void (*const collections[])(void) = { pgc_collect_young, pgc_collect,
						     pgc_collect_concurrently };

	for (size_t i = 0; i < ARRAY_SIZE(collections); i++) {
		run_apart(make_neighbours);
		if (i)
			collect_all();
		run_apart(drop_neighbours);
		collections[i]();
		CHECK_BETWEEN(count_allocated(addresses, COUNT), 1, STALE_WORDS);
	}
}

/* A typed handle and its untyped body point to each other, so each handle's start is a word. */
static void make_handles_with_bodies(void)
{
	const pgc_type *type = pgc_type_define("handle", 16, (size_t[]){ 0 }, 1);

	for (size_t i = 0; i < COUNT; i++) {
		void **handle = pgc_new(type), **body = pgc_new_untyped(200);

		CHECK(handle && body);
		*handle = body;
		*body = handle;
		addresses[i] = disguise((uintptr_t)handle);
		roots[i] = (char *)handle;
	}
}

static void dead_typed_neighbours_are_not_chained(void)
{
	run_apart(make_handles_with_bodies);
	run_apart(drop_neighbours);
	collect_all();
	CHECK_BETWEEN(count_allocated(addresses, COUNT), 1, STALE_WORDS);
}

static void count_call(void *object, void *calls)
{
	(void)object;
	++*(size_t *)calls;
}

static size_t finalized;

static void hold_buffers_by_their_ends(void)
{
	for (size_t i = 0; i < COUNT; i++) {
		char *buffer = pgc_new_bytes(32);

		CHECK(buffer && pgc_finalizer_new(buffer, count_call, &finalized));
		roots[i] = buffer + 32;
		CHECK(pgc_new_bytes(32));
	}
}

static void no_finalizer_runs_while_a_root_holds_the_end(void)
{
	run_apart(hold_buffers_by_their_ends);
	pgc_collect_young();
	pgc_collect();
	pgc_collect_concurrently();
	pgc_run_finalizers();
	CHECK_EQUAL(finalized, 0);
}

static void *build_lists(void *stop)
{
	do {
		struct item *list = new_list(2000);

		CHECK(pgc_new_bytes(16) && pgc_new_pointers(4));
		check_list(list, 2000);
	} while (!READ_ONCE(*(bool *)stop));
	return NULL;
}

static void the_first_untyped_object_among_threads(void)
{
	pthread_t threads[4];
	bool stop = false;

	CHECK(make_busy(item_type()));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(pthread_create(&threads[i], NULL, build_lists, &stop) == 0);
	sleep_ms(20);
	CHECK(pgc_new_untyped(16));
	sleep_ms(20);
	WRITE_ONCE(stop, true);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
	CHECK_EQUAL(cell_size_of(pgc_new(item_type())), sizeof(struct item) + 16);
	collect_all();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_pointer_just_past_an_object_keeps_it),
		STICKY_TEST(dead_untyped_neighbours_are_not_chained, "young-size=16m,verify=1"),
		STICKY_TEST(dead_typed_neighbours_are_not_chained, "verify=1"),
		STICKY_TEST(no_finalizer_runs_while_a_root_holds_the_end, "finalizer-thread=0"),
		STICKY_TEST(the_first_untyped_object_among_threads, "young-size=1m,verify=1"),
	};

	return run_suite(tests);
}
