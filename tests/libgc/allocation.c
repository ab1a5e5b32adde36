// SPDX-License-Identifier: MIT
/* Starting, allocating, freeing and resizing. */
#include "libgc/cases.h"

#include <errno.h>

static const size_t sizes[] = { 1,    8,    15,	  16,	17,    31,    32,     48,      100,
				255,  256,  384,  385,	1000,  2047,  2048,   2049,    4095,
				4096, 4097, 8192, 9000, 32768, 70000, 300000, 1 << 20, 3 << 20 };
static void *slots[BATCH];

CASE(starts_at_first_malloc, .is_silent = true)
{
	CHECK(!GC_is_init_called());
	expect_kept(new_batch(.slots = slots));
	CHECK(GC_is_init_called());
}

CASE(starts_at_first_atomic_malloc)
{
	expect_kept(new_batch(.slots = slots, .allocate = GC_malloc_atomic));
}

CASE(starts_at_first_uncollectable_malloc)
{
	expect_kept(new_batch(.allocate = GC_malloc_uncollectable));
}

CASE(starts_at_first_collection)
{
	GC_gcollect();
	CHECK(GC_is_init_called() && GC_get_gc_no() > 0);
}

CASE(questions_may_come_before_the_start)
{
	struct GC_prof_stats_s figures;
	GC_word size;

	GC_disable();
	GC_enable();
	GC_remove_roots(slots, slots + BATCH);
	GC_get_heap_usage_safe(&size, NULL, NULL, NULL, NULL);
	CHECK(size == 0 && GC_get_heap_size() == 0 && GC_get_free_bytes() == 0);
	CHECK(GC_get_total_bytes() == 0 && GC_get_bytes_since_gc() == 0);
	CHECK(GC_get_prof_stats(&figures, sizeof(figures)) && figures.gc_no == 0);
	CHECK(!GC_invoke_finalizers() && !GC_unregister_disappearing_link(slots));
	CHECK(GC_expand_hp(MIB));
	expect_kept(new_batch(.slots = slots));
}

CASE(starts_once)
{
	CHECK(GC_base(slots) == NULL);
	GC_free(NULL);
	GC_INIT();

	struct batch *batch = new_batch(.slots = slots);

	GC_init();
	expect_kept(batch);
	CHECK(GC_get_version() >> 8 == (8 << 8 | 2));
	GC_deinit();
	GC_deinit();
}

static void check_extent(char *object, size_t size)
{
	size_t usable = GC_size(object);

	CHECK((uintptr_t)object % GC_GRANULE_BYTES == 0);
	CHECK(usable >= size && usable <= 2 * size + 4 * KIB);
	CHECK(GC_base(object) == object && GC_base(object + size / 2) == object);
	CHECK(GC_base(object + size - 1) == object && GC_base(object + usable - 1) == object);
	CHECK(GC_is_heap_ptr(object) && GC_is_heap_ptr(object + size - 1));
	CHECK((void *)object >= GC_least_plausible_heap_addr);
	CHECK((void *)(object + size - 1) <= GC_greatest_plausible_heap_addr);
	/* An uncollectable object needs no byte for a pointer past its end. */
	if (GC_get_all_interior_pointers() && GC_get_kind_and_size(object, NULL) <= GC_I_NORMAL)
		CHECK(GC_base(object + size) == object);
}

static void check_every_size(void)
{
	static const struct {
		void *(*allocate)(size_t size);
		bool clears;
	} allocators[] = {
		{ GC_malloc, true },
		{ GC_malloc_atomic, false },
		{ GC_malloc_uncollectable, true },
		{ GC_malloc_atomic_uncollectable, false },
		{ GC_malloc_ignore_off_page, true },
		{ GC_malloc_atomic_ignore_off_page, false },
		{ GC_malloc_stubborn, true },
	};

	for (size_t a = 0; a < ARRAY_SIZE(allocators); a++)
		for (size_t i = 0; i < 2 * ARRAY_SIZE(sizes); i++) {
			size_t size = sizes[i / 2];
			char *object = allocators[a].allocate(size);

			CHECK(object && (!allocators[a].clears || is_filled(object, 0, size)));
			check_extent(object, size);
			memset(object, 0xee, size);
			GC_free(object);
		}
}

CASE(objects_have_their_size_and_base)
{
	GC_INIT();
	CHECK(GC_get_all_interior_pointers() == 1);
	check_every_size();
}

CASE(objects_have_their_base_without_interior_pointers)
{
	GC_set_all_interior_pointers(0);
	GC_INIT();
	check_every_size();
	CHECK(GC_size(GC_malloc(16)) == 16 && GC_size(GC_malloc_atomic(32)) == 32);
}

CASE(objects_do_not_overlap)
{
	static unsigned char *objects[3000];

	for (size_t i = 0; i < ARRAY_SIZE(objects); i++) {
		objects[i] = i % 3 ? GC_malloc(i) : GC_malloc_atomic(i);
		memset(objects[i], 0x80 | (int)i, GC_size(objects[i]));
	}
	collect();
	for (size_t i = 0; i < ARRAY_SIZE(objects); i++)
		CHECK(is_filled(objects[i], (0x80 | i) & 0xff, GC_size(objects[i])));
}

CASE(empty_objects_are_distinct)
{
	void *volatile a = GC_malloc(0), *volatile b = GC_malloc(0);

	CHECK(a && b && a != b && GC_base(a) == a && GC_malloc_atomic(0));
}

CASE(reused_memory_is_cleared)
{
	for (int round = 0; round < 4; round++) {
		for (size_t i = 0; i < 8 * ARRAY_SIZE(sizes); i++) {
			size_t size = sizes[i / 8] % (512 * KIB);
			void *object = GC_malloc(size);

			CHECK(is_filled(object, 0, size));
			memset(object, 0xee, size);
			GC_reachable_here(object);
		}
		round % 2 ? collect() : collect_by_allocating();
	}
}

CASE(other_memory_has_no_base)
{
	void *outside[] = { NULL, (void *)1, (void *)-1, slots, malloc(100), &errno, "text" };

	GC_INIT();
	for (size_t i = 0; i < ARRAY_SIZE(outside); i++)
		CHECK(!GC_base(outside[i]) && !GC_is_heap_ptr(outside[i]));
	CHECK(!GC_base(outside));
	free(outside[4]);
}

CASE(atomic_objects_keep_nothing)
{
	expect_dropped(new_batch(.slots = make_old(GC_malloc_atomic(sizeof(slots)))));
	expect_dropped(new_batch(.slots = GC_malloc_atomic_uncollectable(sizeof(slots))));
	expect_dropped(
		new_batch(.slots = make_old(GC_malloc_atomic_ignore_off_page(MIB)), .stride = 512));
}

CASE(old_objects_keep_new_ones)
{
	expect_kept(new_batch(.slots = old_slots()));
	expect_kept(new_batch(.slots = make_old(GC_malloc(4 * MIB)), .stride = 2600));
	expect_kept(new_batch(.slots = make_old(GC_malloc_ignore_off_page(MIB)), .stride = 600));
}

CASE(large_objects_are_kept_and_dropped)
{
	struct batch *batch = new_batch(.slots = slots, .size = 20000);

	expect_kept(batch);
	explicit_bzero(slots, sizeof(slots));
	expect_dropped(batch);
}

static struct item *last_in_chain;

static void chain(struct item *item, size_t index)
{
	item->first = last_in_chain;
	item->second = index % 2 ? item : NULL;
	last_in_chain = item;
}

static void pair_up(struct item *item, size_t index)
{
	item->first = GC_malloc(ITEM_SIZE);
	((struct item *)item->first)->first = item;
	(void)index;
}

CASE(chains_live_and_cycles_die)
{
	expect_kept(new_batch(.each = chain));
	expect_dropped(new_batch(.each = pair_up));
}

CASE(long_lists_and_wide_arrays_are_marked)
{
	enum { LENGTH = 150000 };
	void **list = NULL, ***array = GC_malloc(LENGTH * sizeof(void *));
	size_t found = 0;

	for (size_t i = 0; i < LENGTH; i++) {
		void **cell = GC_malloc(sizeof(void *));

		*cell = list;
		list = cell;
		array[i] = GC_malloc(sizeof(void *));
		*array[i] = &array[i];
	}
	collect();
	for (size_t i = 0; i < LENGTH / 4; i++)
		CHECK(GC_malloc(sizeof(void *)));
	for (; list; list = *list)
		CHECK(found < LENGTH && *array[found] == &array[found]), found++;
	CHECK(found == LENGTH);
}

static no_inline struct batch *hold_from_uncollectable(GC_hidden_pointer *holder, size_t stride)
{
	void *memory = GC_malloc_uncollectable(stride * sizeof(slots));

	collect();
	*holder = GC_HIDE_POINTER(memory);
	return new_batch(.slots = memory, .stride = stride);
}

CASE(uncollectable_objects_are_roots_until_freed)
{
	for (size_t stride = 1; stride < 1000; stride *= 30) {
		GC_hidden_pointer holder;
		struct batch *batch = hold_from_uncollectable(&holder, stride);

		expect_kept(batch);
		GC_free(GC_REVEAL_POINTER(holder));
		expect_dropped(batch);
	}
	expect_kept(new_batch(.allocate = GC_malloc_atomic_uncollectable));
}

CASE(uncollectable_bytes_are_counted)
{
	GC_INIT();

	GC_word before = GC_get_non_gc_bytes();

	new_batch(.slots = slots, .allocate = GC_malloc_uncollectable);

	/* libgc leaves out those that make it refill a free list. */
	GC_word most = GC_get_non_gc_bytes();

	CHECK(most - before >= (size_t)MOST * ITEM_SIZE);
	for (size_t i = 0; i < BATCH; i++)
		GC_free(slots[i]);
	CHECK(most - GC_get_non_gc_bytes() >= (size_t)MOST * ITEM_SIZE);
}

/* The stress mode keeps what was freed poisoned until a collection. */
CASE(freed_memory_is_reused_without_collections, .options = "stress=0")
{
	static const size_t freed_sizes[] = { 500, 20000, 2 << 20 };

	GC_INIT();
	GC_disable();

	size_t before = GC_get_heap_size();

	for (size_t i = 0; i < ARRAY_SIZE(freed_sizes); i++)
		for (size_t made = 0; made < 48 * MIB; made += freed_sizes[i]) {
			GC_free(GC_malloc_atomic(freed_sizes[i]));
			GC_free(GC_malloc_atomic_uncollectable(freed_sizes[i]));
		}
	CHECK(GC_get_heap_size() < before + 32 * MIB);
	CHECK(GC_get_expl_freed_bytes_since_gc() >= 48 * MIB);
}

CASE(new_objects_in_freed_places_are_traced)
{
	static void **holders[BATCH];

	for (size_t i = 0; i < BATCH; i++)
		holders[i] = GC_malloc(sizeof(slots));
	collect();
	for (size_t i = 0; i < BATCH; i += 2)
		GC_free(holders[i]);
	for (size_t i = 0; i < BATCH; i += 2)
		holders[i] = GC_malloc(sizeof(slots));
	expect_kept(new_batch(.slots = holders[0]));
	expect_kept(new_batch(.slots = holders[BATCH - 2]));
}

static void *free_slots(void *unused)
{
	for (size_t i = 0; i < BATCH; i++)
		GC_free(slots[i]);
	return unused;
}

/* Freed ones wait in the thread's cache, in another thread's, or are given up by a collection. */
CASE(uncollectable_objects_in_freed_places_are_cleared_roots)
{
	static GC_hidden_pointer holders[3];
	struct batch *batches[ARRAY_SIZE(holders)];

	for (size_t way = 0; way < ARRAY_SIZE(holders); way++) {
		for (size_t i = 0; i < BATCH; i++)
			slots[i] =
				memset(GC_malloc_uncollectable(sizeof(slots)), 0xee, sizeof(slots));
		if (way == 1)
			join_thread(start_thread(free_slots, NULL));
		else
			free_slots(NULL);
		if (way == 2)
			collect();
		for (size_t i = 0; i < BATCH; i++) {
			slots[i] = GC_malloc_uncollectable(sizeof(slots));
			CHECK(is_filled(slots[i], 0, sizeof(slots)));
			*(size_t *)slots[i] = i;
		}
		for (size_t i = 0; i < BATCH; i++)
			CHECK(*(size_t *)slots[i] == i);
		holders[way] = GC_HIDE_POINTER(slots[BATCH / 2]);
		batches[way] = new_batch(.slots = slots[BATCH / 2]);
		explicit_bzero(slots, sizeof(slots));
	}
	for (size_t way = 0; way < ARRAY_SIZE(holders); way++)
		expect_kept(batches[way]);
}

CASE(freed_uncollectable_memory_is_not_in_use)
{
	collect();

	size_t before = GC_get_memory_use();

	for (size_t size = 100; size < 2000; size += size / 4) {
		for (size_t i = 0; i < BATCH; i++)
			slots[i] = GC_malloc_uncollectable(size);
		free_slots(NULL);
		collect();
	}
	collect();
	CHECK(GC_get_memory_use() < before + 256 * KIB);
}

CASE(realloc_keeps_contents_and_clears_the_rest)
{
	size_t size = sizes[0];
	char *object = GC_realloc(NULL, size);

	for (size_t i = 1; i < 2 * ARRAY_SIZE(sizes); i++) {
		size_t next = sizes[i < ARRAY_SIZE(sizes) ? i : 2 * ARRAY_SIZE(sizes) - 1 - i];
		size_t common = next < size ? next : size;

		memset(object, 0x80 + i, size);
		object = GC_realloc(object, next);
		CHECK(object && is_filled(object, 0x80 + i, common));
		CHECK(is_filled(object + common, 0, next - common));
		check_extent(object, next);
		size = next;
	}
	CHECK(GC_realloc(object, 0) == NULL && GC_realloc(NULL, 0) != NULL);
}

CASE(realloc_clears_what_it_cut_off)
{
	for (size_t size = 64; size < MIB; size *= 4) {
		char *object = memset(GC_malloc(size), 0xee, size);

		object = GC_realloc(GC_realloc(object, size - 20), size);
		CHECK(is_filled(object, 0xee, size - 20) && is_filled(object + size - 20, 0, 20));
	}
}

/* It grows where it is, if the next pages are free. Under stress every call would copy. */
CASE(what_realloc_adds_to_an_old_object_is_traced, .options = "stress=0")
{
	const size_t size = 256 * KIB;
	char *object = slots[0] = GC_malloc(size / 2);

	slots[1] = memset(GC_malloc(size), 0xee, size);
	collect();
	GC_free(slots[1]);
	slots[1] = NULL;

	char *grown = slots[0] = GC_realloc(object, size);

	CHECK(grown == object || !on_pagegc());
	CHECK(is_filled(grown, 0, size) && GC_base(grown + size - 1) == grown);
	expect_kept(new_batch(.slots = grown + size - sizeof(slots)));
}

static void *grow_uncollectable(size_t size)
{
	return GC_realloc(GC_malloc_uncollectable(8), size);
}

CASE(realloc_keeps_the_kind)
{
	void **holder = GC_malloc(sizeof(slots));
	struct batch *batch = new_batch(.slots = holder);

	slots[0] = GC_realloc(holder, MIB);
	expect_kept(batch);
	expect_dropped(new_batch(.slots = make_old(GC_realloc(GC_malloc_atomic(8), 8 * KIB))));
	expect_kept(new_batch(.allocate = grow_uncollectable));
}

CASE(strings_are_copied)
{
	CHECK(!strcmp(GC_strdup("words"), "words") && !strcmp(GC_strdup(""), ""));
	CHECK(!strcmp(GC_strndup("words", 2), "wo") && !strcmp(GC_strndup("words", 99), "words"));
	CHECK(GC_strdup(NULL) == NULL && !strcmp(GC_strndup("words", 0), ""));
	CHECK(GC_get_kind_and_size(GC_strdup("words"), NULL) == GC_I_PTRFREE);
}

static void *allocate_aligned(size_t size)
{
	static size_t turn;
	size_t alignment = (size_t)8 << turn++ % 10;
	void *object = NULL;

	if (turn / 10 % 2)
		object = GC_memalign(alignment, size);
	else
		CHECK(GC_posix_memalign(&object, alignment, size) == 0);
	CHECK(object && (uintptr_t)object % alignment == 0 && is_filled(object, 0, size));
	return object;
}

CASE(aligned_objects_are_kept)
{
	void *object;

	GC_INIT();
	expect_kept(new_batch(.slots = slots, .allocate = allocate_aligned));
	CHECK(GC_posix_memalign(&object, 24, 8) == EINVAL);
	CHECK(GC_posix_memalign(&object, 4, 8) == EINVAL);
}

CASE(aligned_objects_are_kept_without_interior_pointers)
{
	GC_set_all_interior_pointers(0);
	GC_INIT();
	expect_kept(new_batch(.slots = old_slots(), .allocate = allocate_aligned));
}

CASE(stores_may_be_announced)
{
	void **holder = make_old(GC_malloc(ITEM_SIZE));

	GC_change_stubborn(holder);
	GC_ptr_store_and_dirty(holder, GC_strdup("stored"));
	GC_end_stubborn_change(holder);
	collect_by_allocating();
	CHECK(!strcmp(*holder, "stored") && GC_clear_stack(holder) == holder);
}
