// SPDX-License-Identifier: MIT
/* Memory that the program frees itself, and calls from threads that the collector does not know. */
#include "libgc/cases.h"

#include <signal.h>

enum { ROUNDS = 40, PER_ROUND = 4096, OBJECT_SIZE = 240 };

static void *objects[PER_ROUND];
static pthread_barrier_t turn;

static void *free_each_round(void *unused)
{
	for (int round = 0; round < ROUNDS; round++) {
		pthread_barrier_wait(&turn);
		for (size_t i = 0; i < PER_ROUND; i++) {
			CHECK(is_filled(objects[i], (int)(i % 255 + 1), OBJECT_SIZE));
			GC_free(objects[i]);
			objects[i] = NULL;
		}
		pthread_barrier_wait(&turn);
	}
	return unused;
}

static void allocate_for(typeof(pthread_create) *create, typeof(pthread_join) *join)
{
	pthread_t consumer;

	GC_INIT();
	CHECK(pthread_barrier_init(&turn, NULL, 2) == 0);
	CHECK(create(&consumer, NULL, free_each_round, NULL) == 0);
	for (int round = 0; round < ROUNDS; round++) {
		for (size_t i = 0; i < PER_ROUND; i++) {
			objects[i] = GC_malloc(OBJECT_SIZE);
			CHECK(is_filled(objects[i], 0, OBJECT_SIZE));
			memset(objects[i], (int)(i % 255 + 1), OBJECT_SIZE);
		}
		pthread_barrier_wait(&turn);
		pthread_barrier_wait(&turn);
		if (round % 4 == 3)
			GC_gcollect();
	}
	CHECK(join(consumer, NULL) == 0);
	CHECK(!GC_is_disabled() || GC_get_heap_size() < 16 * MIB);
}

CASE(what_one_thread_frees_serves_another, .environment = "GC_DONT_GC=1", .options = "stress=0")
{
	allocate_for(GC_pthread_create, GC_pthread_join);
}

CASE(what_an_unknown_thread_frees_serves_another, .environment = "GC_DONT_GC=1",
     .options = "stress=0")
{
	allocate_for(pthread_create, pthread_join);
}

CASE(collections_may_come_between_freeing_and_reuse, .options = "stress=0")
{
	allocate_for(GC_pthread_create, GC_pthread_join);
	allocate_for(pthread_create, pthread_join);
}

static void replace_objects(void *(*allocate)(size_t), size_t size)
{
	for (size_t i = 0; i < PER_ROUND; i++) {
		GC_free(objects[i]);
		CHECK((objects[i] = allocate(size)));
	}
}

static void *replace_each_round(void *allocate)
{
	for (int round = 0; round < ROUNDS; round++) {
		pthread_barrier_wait(&turn);
		replace_objects((void *(*)(size_t))allocate, OBJECT_SIZE + 16);
		pthread_barrier_wait(&turn);
	}
	return NULL;
}

/* Each thread allocates about as much as it frees, but never of the size that it has freed. */
static void trade_sizes(void *(*allocate)(size_t))
{
	GC_INIT();
	CHECK(pthread_barrier_init(&turn, NULL, 2) == 0);

	pthread_t thread = start_thread(replace_each_round, (void *)allocate);

	for (int round = 0; round < ROUNDS; round++) {
		replace_objects(allocate, OBJECT_SIZE);
		pthread_barrier_wait(&turn);
		pthread_barrier_wait(&turn);
	}
	join_thread(thread);
	CHECK(GC_get_heap_size() < ROUNDS * PER_ROUND * OBJECT_SIZE / 2);
}

CASE(threads_that_trade_objects_hoard_none, .environment = "GC_DONT_GC=1", .options = "stress=0")
{
	trade_sizes(GC_malloc);
}

CASE(threads_that_trade_uncollectable_objects_hoard_none, .options = "stress=0")
{
	trade_sizes(GC_malloc_uncollectable);
}

static void *call_and_block_signals(void *unused)
{
	sigset_t all;

	for (size_t i = 0; i < 3; i++)
		GC_free(objects[i]);
	join_thread(start_thread(do_nothing, NULL));
	CHECK(sigfillset(&all) == 0 && pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
	pthread_barrier_wait(&turn);
	pthread_barrier_wait(&turn);
	return unused;
}

CASE(unknown_threads_may_free_and_start_threads)
{
	pthread_t thread;

	objects[0] = GC_malloc(OBJECT_SIZE);
	objects[1] = GC_malloc(MIB);
	objects[2] = GC_malloc_uncollectable(OBJECT_SIZE);
	GC_allow_register_threads();
	CHECK(pthread_barrier_init(&turn, NULL, 2) == 0);
	CHECK(pthread_create(&thread, NULL, call_and_block_signals, NULL) == 0);
	pthread_barrier_wait(&turn);
	collect();
	pthread_barrier_wait(&turn);
	CHECK(pthread_join(thread, NULL) == 0);
}

static void *free_batch(void *unused)
{
	for (size_t i = 0; i < BATCH; i++)
		GC_free(objects[i]);
	return unused;
}

static void free_batch_on_unknown_thread(void)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, free_batch, NULL) == 0);
	CHECK(pthread_join(thread, NULL) == 0);
}

static void expect_distinct_objects(void *(*allocate)(size_t))
{
	for (size_t i = 0; i < 4 * BATCH; i++)
		*(size_t *)(objects[i] = allocate(OBJECT_SIZE)) = i;
	collect();
	for (size_t i = 0; i < 4 * BATCH; i++) {
		CHECK(*(size_t *)objects[i] == i);
		GC_free(objects[i]);
	}
}

/* libgc hands such an object out twice. */
CASE(a_second_free_is_ignored, .only_pagegc = true, .is_silent = true)
{
	enum { AFTER_COLLECTION, AT_ONCE, ON_REGISTERED_THREAD, ON_UNKNOWN_THREAD, WAYS };
	static void *(*const allocators[])(size_t) = { GC_malloc_uncollectable,
						       GC_malloc_atomic_uncollectable, GC_malloc,
						       GC_malloc_atomic };

	for (size_t turns = 0; turns < WAYS * ARRAY_SIZE(allocators); turns++) {
		void *(*allocate)(size_t) = allocators[turns / WAYS];

		/* The objects between them keep their blocks in use. */
		for (size_t i = 0; i < 2 * BATCH; i++)
			objects[i / 2 + i % 2 * 4 * BATCH] = allocate(OBJECT_SIZE);
		free_batch(NULL);

		GC_word uncollectable = GC_get_non_gc_bytes();

		if (turns % WAYS == AFTER_COLLECTION)
			collect();
		if (turns % WAYS == ON_REGISTERED_THREAD)
			join_thread(start_thread(free_batch, NULL));
		else if (turns % WAYS == ON_UNKNOWN_THREAD)
			free_batch_on_unknown_thread();
		else
			free_batch(NULL);
		CHECK(GC_get_non_gc_bytes() == uncollectable);
		expect_distinct_objects(allocate);
	}
}

CASE(a_second_free_of_a_large_object_is_named, .only_pagegc = true, .dies = true,
     .prints = "has been freed")
{
	objects[0] = GC_malloc_uncollectable(MIB);
	GC_free(objects[0]);
	GC_free(objects[0]);
}

CASE(objects_that_begin_with_hidden_pointers_are_freed)
{
	for (size_t i = 0; i < BATCH; i++) {
		objects[i] = GC_malloc_uncollectable(OBJECT_SIZE);
		*(GC_hidden_pointer *)objects[i] = GC_HIDE_POINTER(i % 2 ? objects[i - 1] : NULL);
	}

	size_t before = GC_get_expl_freed_bytes_since_gc();

	free_batch(NULL);
	CHECK(GC_get_expl_freed_bytes_since_gc() >= before + BATCH * OBJECT_SIZE);
}

/* libgc crashes. */
CASE(links_to_large_objects_that_were_freed_disappear, .only_pagegc = true)
{
	GC_INIT();

	struct batch *batch = new_batch(.slots = objects, .size = 20 * KIB);

	for (size_t i = 0; i < BATCH; i++) {
		GC_free(objects[i]);
		objects[i] = NULL;
	}
	expect_dropped(batch);
}

/* libgc forbids this, and loses the descriptor. */
CASE(typed_objects_keep_their_pointers_when_resized, .only_pagegc = true)
{
	const GC_word first_of_two = 1;
	const size_t size = 2 * sizeof(void *) * BATCH;

	GC_INIT();
	objects[0] = GC_calloc_explicitly_typed(BATCH, size / BATCH,
						GC_make_descriptor(&first_of_two, 2));

	struct batch *batch = new_batch(.slots = objects[0], .stride = 2);

	objects[0] = GC_realloc(objects[0], size);
	expect_kept(batch);
}

static void *allocate_oddly_aligned(size_t size)
{
	void *object = GC_memalign(48, size);

	CHECK((uintptr_t)object % 48 == 0);
	return object;
}

CASE(alignments_may_be_any_multiple_of_a_granule)
{
	GC_set_all_interior_pointers(false);
	GC_INIT();
	expect_kept(new_batch(.slots = old_slots(), .allocate = allocate_oddly_aligned));
}

enum { HANDLES = 20000, TRADERS = 3, TRADES = 4 * HANDLES };

/* In malloc memory. Each is an uncollectable object, and all that keeps a copy of its address. */
static GC_hidden_pointer ***handles;

static void replace_handle(size_t index, bool is_wanted)
{
	GC_hidden_pointer **handle = is_wanted ? GC_malloc_uncollectable(40) : NULL;

	if (handle) {
		CHECK(is_filled(handle, 0, 40));
		handle[1] = GC_malloc(ITEM_SIZE);
		*handle[1] = GC_HIDE_POINTER(handle);
	}
	handle = __atomic_exchange_n(&handles[index], handle, __ATOMIC_ACQ_REL);
	CHECK(!handle || *handle[1] == GC_HIDE_POINTER(handle));
	GC_free(handle);
}

/* Every other round only frees, which is more than a thread keeps for itself. */
static void *trade_handles(void *stride)
{
	for (size_t i = 0; i < TRADES; i++)
		replace_handle(i * (size_t)stride % HANDLES, i / HANDLES % 2);
	return NULL;
}

CASE(threads_free_each_others_uncollectable_objects_during_cycles,
     .options = "marking-trigger=1,heap-max=64m,young-size=512k")
{
	static const size_t strides[TRADERS] = { 1, 7, 1031 };
	pthread_t threads[TRADERS];

	GC_INIT();
	handles = calloc(HANDLES, sizeof(*handles));
	for (size_t i = 0; i < TRADERS; i++)
		threads[i] = start_thread(trade_handles, (void *)strides[i]);
	for (size_t i = 0; i < TRADERS; i++)
		join_thread(threads[i]);
	collect_by_allocating();
	for (size_t i = 0; i < HANDLES; i++)
		replace_handle(i, false);
}
