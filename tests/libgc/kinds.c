// SPDX-License-Identifier: MIT
/* Typed objects, custom kinds, mark procedures and free lists. */
#include "libgc/cases.h"

enum { WORD = sizeof(void *) };

static void **holders[BATCH];
static size_t held_at;

static void store_in_holder(struct item *item, size_t index)
{
	holders[index][held_at] = item;
}

/* A batch of which each item is held by that word of a holder. */
static struct batch *batch_at(size_t word)
{
	held_at = word;
	return new_batch(.each = store_in_holder);
}

static GC_descr describe(size_t words, size_t pointer_at)
{
	GC_word bitmap[8] = { 0 };

	GC_set_bit(bitmap, pointer_at);
	return GC_make_descriptor(bitmap, words);
}

static void check_typed(void *(*allocate)(size_t, GC_descr), size_t words, size_t pointer_at)
{
	GC_descr layout = describe(words, pointer_at);

	for (size_t i = 0; i < BATCH; i++) {
		holders[i] = allocate((words + 2) * WORD, layout);
		CHECK(is_filled(holders[i], 0, (words + 2) * WORD));
		CHECK(GC_base(holders[i] + words) == holders[i]);
	}
	expect_kept(batch_at(pointer_at));
	expect_kept(batch_at(pointer_at));
	expect_dropped(batch_at(pointer_at - 1));
	expect_dropped(batch_at(words + 1));
}

CASE(typed_objects_are_scanned_by_their_bitmap)
{
	GC_INIT();
	check_typed(GC_malloc_explicitly_typed, 4, 1);
	check_typed(GC_malloc_explicitly_typed, 62, 61);
}

CASE(typed_objects_may_have_long_bitmaps)
{
	GC_INIT();
	check_typed(GC_malloc_explicitly_typed, 64, 63);
	check_typed(GC_malloc_explicitly_typed, 500, 400);
	check_typed(GC_malloc_explicitly_typed_ignore_off_page, 500, 130);
}

CASE(typed_objects_may_hold_no_pointers_or_only_pointers)
{
	GC_word none = 0, all = 7;

	GC_INIT();
	for (size_t i = 0; i < BATCH; i++)
		holders[i] = GC_malloc_explicitly_typed(3 * WORD, GC_make_descriptor(&none, 3));
	expect_dropped(batch_at(0));
	for (size_t i = 0; i < BATCH; i++)
		holders[i] = GC_malloc_explicitly_typed(3 * WORD, GC_make_descriptor(&all, 3));
	expect_kept(batch_at(2));
}

CASE(typed_arrays_repeat_their_bitmap)
{
	GC_INIT();
	for (size_t words = 3; words < 200; words *= 30) {
		void **array = GC_calloc_explicitly_typed(BATCH, words * WORD, describe(words, 2));

		CHECK(is_filled(array, 0, BATCH * words * WORD));
		make_old(array);
		expect_kept(new_batch(.slots = array + 2, .stride = words));
		expect_dropped(new_batch(.slots = array + 1, .stride = words));
	}
}

static unsigned int fill_holders(GC_word descriptor, bool adds_size, size_t words)
{
	unsigned int kind = GC_new_kind(GC_new_free_list(), descriptor, adds_size, 1);

	for (size_t i = 0; i < BATCH; i++) {
		size_t size;

		holders[i] = GC_generic_malloc(words * WORD, kind);
		CHECK(is_filled(holders[i], 0, words * WORD));
		CHECK(GC_get_kind_and_size(holders[i], &size) == (int)kind);
		CHECK(size == GC_size(holders[i]));
	}
	return kind;
}

CASE(kinds_scan_a_length)
{
	GC_INIT();
	fill_holders(2 * WORD | GC_DS_LENGTH, false, 6);
	expect_kept(batch_at(1));
	expect_dropped(batch_at(2));
	fill_holders(GC_DS_LENGTH, true, 6);
	expect_kept(batch_at(5));
	fill_holders(GC_DS_LENGTH, false, 6);
	expect_dropped(batch_at(0));
}

static GC_word bitmap_of(size_t word)
{
	return (GC_word)1 << (GC_WORDSZ - 1 - word) | GC_DS_BITMAP;
}

CASE(kinds_scan_a_bitmap)
{
	GC_INIT();
	fill_holders(bitmap_of(3), false, 6);
	collect();
	expect_kept(batch_at(3));
	expect_dropped(batch_at(2));
}

CASE(kinds_find_a_descriptor_in_the_object)
{
	GC_INIT();
	fill_holders(WORD | GC_DS_PER_OBJECT, false, 6);
	for (size_t i = 0; i < BATCH; i++)
		holders[i][1] = (void *)bitmap_of(4);
	expect_kept(batch_at(4));
	expect_dropped(batch_at(3));
}

CASE(kinds_find_a_descriptor_through_the_first_word)
{
	static GC_word class[2];

	GC_INIT();
	class[1] = bitmap_of(4);
	fill_holders((GC_word)(-WORD - GC_INDIR_PER_OBJ_BIAS) | GC_DS_PER_OBJECT, false, 6);
	for (size_t i = 0; i < BATCH; i++)
		holders[i][0] = class;
	expect_kept(batch_at(4));
	expect_dropped(batch_at(3));
}

/* The environment names the word to follow. */
static struct GC_ms_entry *mark_one_word(GC_word *object, struct GC_ms_entry *top,
					 struct GC_ms_entry *limit, GC_word word)
{
	return GC_MARK_AND_PUSH((void *)object[word], top, limit, (void **)&object[word]);
}

CASE(mark_procedures_get_their_environment)
{
	GC_INIT();

	unsigned int procedure = GC_new_proc(mark_one_word);

	CHECK(procedure >= GC_RESERVED_MARK_PROCS && procedure < GC_MAX_MARK_PROCS);
	fill_holders(GC_MAKE_PROC(procedure, 2), false, 6);
	expect_kept(batch_at(2));
	expect_dropped(batch_at(3));

	unsigned int kind = fill_holders(GC_MAKE_PROC(procedure, 3), false, 6);

	for (size_t i = 0; i < BATCH; i++) {
		holders[i] = GC_realloc(holders[i], 3000);
		CHECK(GC_get_kind_and_size(holders[i], NULL) == (int)kind);
	}
	expect_kept(batch_at(3));
}

/* The second word leads to slots in malloc memory. It is 0 in an object on a free list. */
static struct GC_ms_entry *mark_outside(GC_word *object, struct GC_ms_entry *top,
					struct GC_ms_entry *limit, GC_word count)
{
	void **outside = (void **)object[1];

	for (size_t i = 0; outside && i < count; i++)
		top = GC_mark_and_push(outside[i], top, limit, &outside[i]);
	return top;
}

static void *new_kind_with_lock_held(void *count)
{
	GC_word descriptor = GC_MAKE_PROC(GC_new_proc_inner(mark_outside), (GC_word)count);

	return (void *)(uintptr_t)GC_new_kind_inner(GC_new_free_list_inner(), descriptor, 0, 1);
}

static void **new_outside_slots(void *(*allocate)(size_t, int), size_t size, size_t count)
{
	uintptr_t kind = (uintptr_t)GC_call_with_alloc_lock(new_kind_with_lock_held, (void *)count);
	void **owner = allocate(size, kind);

	owner[1] = calloc(count, WORD);
	make_old(owner);
	return owner[1];
}

CASE(mark_procedures_of_old_objects_read_malloc_memory)
{
	GC_INIT();

	void **outside = new_outside_slots(GC_generic_malloc, 2 * WORD, BATCH);
	struct batch *batch = new_batch(.slots = outside);

	expect_kept(batch);
	explicit_bzero(outside, BATCH * WORD);
	expect_dropped(batch);
	expect_kept(new_batch(.slots = new_outside_slots(GC_generic_malloc_ignore_off_page, MIB,
							 BATCH)));
}

/* A cycle would call each procedure four times, and all in pauses. */
CASE(a_heap_of_mark_procedures_is_marked_in_one_pause, .options = "stress=0")
{
	enum { LENGTH = 200000, ROUNDS = 12 };

	GC_INIT();

	int kind = (int)GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(mark_one_word), 1),
				    0, 1);

	for (size_t round = 0; round < ROUNDS; round++) {
		size_t length = 0;

		holders[round % 2] = NULL;
		for (size_t i = 0; i < LENGTH; i++) {
			void **node = GC_generic_malloc(5 * WORD, kind);

			node[1] = holders[round % 2];
			node[4] = (void *)i;
			holders[round % 2] = node;
		}
		for (void **node = holders[!(round % 2)]; node; node = node[1])
			CHECK((size_t)node[4] == LENGTH - ++length);
		CHECK(length == (round ? LENGTH : 0));
	}
	CHECK(!on_pagegc() ||
	      (pagegc_figure("full_collections") && !pagegc_figure("cycle_pauses")));
}

CASE(mark_procedures_may_push_many_objects_and_any_value)
{
	enum { COUNT = 100 * BATCH };

	GC_INIT();

	void **outside = new_outside_slots(GC_generic_malloc, 2 * WORD, COUNT);

	for (size_t i = 0; i < COUNT; i++)
		outside[i] = i % 7 ? GC_malloc(WORD) : i % 2 ? (void *)i : (void *)&outside[i];
	for (size_t i = 0; i < BATCH; i++)
		holders[i] = outside[COUNT - 1 - 99 * i] = GC_malloc(WORD);

	struct batch *batch = batch_at(0);

	explicit_bzero(holders, sizeof(holders));
	expect_kept(batch);
}

CASE(the_standard_kinds_have_numbers)
{
	GC_INIT();

	int uncollectable = GC_get_kind_and_size(GC_malloc_uncollectable(8), NULL);
	void *(*const allocators[])(size_t, int) = { GC_malloc_kind, GC_malloc_kind_global,
						     GC_generic_malloc,
						     GC_generic_or_special_malloc };

	CHECK(GC_get_kind_and_size(GC_malloc(8), NULL) == GC_I_NORMAL);
	for (size_t i = 0; i < ARRAY_SIZE(allocators); i++) {
		expect_kept(new_batch(.slots = make_old(allocators[i](BATCH * WORD, GC_I_NORMAL))));
		expect_dropped(
			new_batch(.slots = make_old(allocators[i](BATCH * WORD, GC_I_PTRFREE))));
	}
	expect_kept(new_batch(.slots = GC_generic_malloc_uncollectable(4 * KIB, uncollectable)));
	expect_kept(new_batch(.slots = GC_generic_or_special_malloc(4 * KIB, uncollectable)));
}

static void *free_list;

static void *take_from_list(size_t size)
{
	if (!free_list)
		free_list = GC_malloc_many(size);

	void **object = free_list;

	CHECK(object && GC_base(object) == object && GC_size(object) >= size);
	CHECK(is_filled(object + 1, 0, size - WORD));
	free_list = GC_NEXT(object);
	GC_NEXT(object) = NULL;
	return object;
}

CASE(lists_of_objects_outlast_collections)
{
	static const size_t sizes[] = { 24, 64, 1000, 5000 };

	GC_INIT();
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		free_list = NULL;
		take_from_list(sizes[i]);
		collect_by_allocating();

		struct batch *batch =
			new_batch(.slots = holders, .size = sizes[i], .allocate = take_from_list);

		expect_kept(batch);
		explicit_bzero(holders, sizeof(holders));
		expect_dropped(batch);
	}
}

CASE(objects_from_an_old_list_keep_new_ones)
{
	GC_INIT();
	for (size_t i = 0; i < BATCH; i++) {
		holders[i] = take_from_list(4 * WORD);
		if (i % 50 == 0)
			collect();
	}
	expect_kept(batch_at(3));
}

/* As in Guile: nothing traces lists of atomic objects, so a mark procedure walks them. */
static struct GC_ms_entry *mark_atomic_list(GC_word *owner, struct GC_ms_entry *top,
					    struct GC_ms_entry *limit, GC_word unused)
{
	(void)unused;
	for (void *cell = (void *)owner[1]; cell; cell = GC_NEXT(cell))
		top = GC_mark_and_push(cell, top, limit, NULL);
	return top;
}

static void **list_owner;

static void *take_atomic(size_t size)
{
	static size_t taken;

	if (!list_owner[1])
		GC_generic_malloc_many(size, GC_I_PTRFREE, &list_owner[1]);
	if (taken++ % 40 == 0) {
		collect_by_allocating();
		for (size_t i = 0; i < BATCH; i++)
			explicit_bzero(GC_malloc_atomic(size), size);
	}

	void *object = list_owner[1];

	list_owner[1] = GC_NEXT(object);
	CHECK(GC_get_kind_and_size(object, NULL) == GC_I_PTRFREE);
	return object;
}

CASE(lists_of_atomic_objects_are_kept_by_a_mark_procedure)
{
	GC_set_all_interior_pointers(0);
	GC_INIT();

	GC_word descriptor = GC_MAKE_PROC(GC_new_proc(mark_atomic_list), 0);

	list_owner = GC_generic_malloc(2 * WORD, GC_new_kind(GC_new_free_list(), descriptor, 0, 1));
	make_old(list_owner);
	expect_kept(new_batch(.slots = holders, .allocate = take_atomic));
}

CASE(lists_have_the_kind_that_was_asked_for)
{
	GC_INIT();

	unsigned int kind = fill_holders(bitmap_of(0) | bitmap_of(2), false, 4);

	for (size_t i = 0; i < BATCH; i++) {
		if (!free_list)
			GC_generic_malloc_many(6 * WORD, kind, &free_list);
		holders[i] = take_from_list(6 * WORD);
	}
	expect_kept(batch_at(2));
	expect_dropped(batch_at(1));
}

static void *tiny_lists[GC_TINY_FREELISTS];

static void *allocate_inline(size_t size)
{
	void *object;

	GC_MALLOC_WORDS(object, size / WORD, tiny_lists);
	CHECK(is_filled(object, 0, size));
	return object;
}

static void hold_by_pair(struct item *item, size_t index)
{
	GC_CONS(holders[index], NULL, item, tiny_lists);
}

CASE(inline_allocation_works)
{
	GC_set_all_interior_pointers(0);
	GC_INIT();
	for (size_t granules = 2; granules < GC_TINY_FREELISTS + 4; granules += 5)
		expect_kept(new_batch(.size = granules * GC_GRANULE_BYTES,
				      .allocate = allocate_inline, .each = hold_by_pair));
}
