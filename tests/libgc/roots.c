// SPDX-License-Identifier: MIT
/* Where the collector looks for pointers, and which values count as pointers. */
#include "libgc/cases.h"

#include <sys/mman.h>

#define PLUGIN BUILD_DIR "/tests/libgc/plugin.so"

static void *slots[BATCH];

static void **unseen_slots(void)
{
	void **memory = calloc(BATCH, sizeof(void *));

	CHECK(memory);
	return memory;
}

CASE(static_data_and_stacks_are_roots)
{
	void *on_stack[BATCH];
	struct batch *batch = new_batch(.slots = slots);

	expect_kept(batch);
	expect_kept(new_batch(.slots = on_stack));
	explicit_bzero(slots, sizeof(slots));
	expect_dropped(batch);
}

CASE(malloc_memory_is_no_root)
{
	expect_dropped(new_batch(.slots = unseen_slots()));
}

CASE(interior_pointers_keep_objects)
{
	expect_kept(new_batch(.slots = slots, .offset = 27));
	expect_kept(new_batch(.slots = old_slots(), .offset = 41));
	expect_kept(new_batch(.slots = old_slots(), .offset = ITEM_SIZE));
	expect_kept(new_batch(.slots = old_slots(), .size = 12 * KIB, .offset = 12 * KIB));
}

CASE(the_first_bytes_keep_objects_that_ignore_other_pages)
{
	expect_kept(new_batch(.slots = old_slots(), .size = 12 * KIB, .offset = 255,
			      .allocate = GC_malloc_ignore_off_page));
	expect_kept(new_batch(.slots = slots, .size = 12 * KIB, .offset = 255,
			      .allocate = GC_malloc_atomic_ignore_off_page));
}

static void check_interior_pointers_are_off(void)
{
	void *on_stack[BATCH];

	CHECK(GC_get_all_interior_pointers() == 0 && GC_all_interior_pointers == 0);
	expect_kept(new_batch(.slots = old_slots()));
	expect_dropped(new_batch(.slots = old_slots(), .offset = 24));
	expect_dropped(new_batch(.slots = slots, .offset = 24));
	expect_kept(new_batch(.slots = on_stack, .offset = 24));
}

CASE(interior_pointers_go_off_by_the_call)
{
	GC_set_all_interior_pointers(0);
	GC_INIT();
	check_interior_pointers_are_off();
}

CASE(interior_pointers_go_off_by_the_variable)
{
	GC_all_interior_pointers = 0;
	CHECK(GC_malloc(1));
	check_interior_pointers_are_off();
}

CASE(interior_pointers_go_on_later)
{
	GC_set_all_interior_pointers(0);
	GC_INIT();

	void **holder = old_slots();

	GC_set_all_interior_pointers(1);
	expect_kept(new_batch(.slots = holder, .offset = 24));
}

CASE(displacements_keep_objects)
{
	GC_set_all_interior_pointers(0);
	GC_register_displacement(3);
	GC_INIT();
	expect_kept(new_batch(.slots = old_slots(), .offset = 3));
	GC_register_displacement(16);
	expect_kept(new_batch(.slots = slots, .offset = 16));
	expect_kept(new_batch(.slots = old_slots(), .offset = 16, .size = 9000));
	expect_dropped(new_batch(.slots = old_slots(), .offset = 4));
}

static void hold_by_last_word(struct item *item, size_t index)
{
	void **holder = slots[index] = GC_malloc(2 * sizeof(void *));

	holder[1] = item;
}

CASE(last_words_are_scanned_without_interior_pointers)
{
	GC_set_all_interior_pointers(0);
	GC_INIT();
	expect_kept(new_batch(.each = hold_by_last_word));
}

CASE(added_roots_count_until_removed)
{
	void **memory = unseen_slots();

	GC_add_roots(memory, memory + BATCH);

	struct batch *batch = new_batch(.slots = memory);

	expect_kept(batch);
	GC_remove_roots(memory + 1, memory + 2);
	expect_kept(batch);
	GC_remove_roots(memory - 1, memory + BATCH + 1);
	expect_dropped(batch);
}

CASE(added_roots_may_overlap_and_be_unaligned)
{
	char *memory = calloc(1, sizeof(slots) + 2 * sizeof(void *)),
	     *start = memory + sizeof(void *);

	GC_INIT();
	GC_add_roots(start - 3, start + 800);
	GC_add_roots(start - 3, start + 800);
	GC_add_roots(start + 400, start + sizeof(slots) + 5);
	GC_add_roots(memory, memory);

	struct batch *batch = new_batch(.slots = start);

	expect_kept(batch);
	GC_remove_roots(memory, start + sizeof(slots) + sizeof(void *));
	expect_dropped(batch);
}

enum { GUARD_SIZE = 4096 };

static char *add_roots_after_a_guard(void)
{
	size_t size = GUARD_SIZE + sizeof(slots);
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	GC_INIT();
	CHECK(mprotect(memory, GUARD_SIZE, PROT_NONE) == 0);
	GC_add_roots(memory, memory + size);
	return memory;
}

CASE(added_roots_may_have_a_guard_that_is_excluded)
{
	char *memory = add_roots_after_a_guard();

	GC_exclude_static_roots(memory, memory + GUARD_SIZE);
	expect_kept(new_batch(.slots = memory + GUARD_SIZE));
}

CASE(unreadable_roots_are_named, .only_pagegc = true, .dies = true, .prints = "not all readable")
{
	add_roots_after_a_guard();
	GC_gcollect();
}

CASE(many_roots_can_be_added)
{
	void **memory = calloc(BATCH, 4 * sizeof(void *));

	for (size_t i = 0; i < BATCH; i++)
		GC_add_roots(memory + 4 * i, memory + 4 * i + 1);
	expect_kept(new_batch(.slots = memory, .stride = 4));
}

CASE(cleared_roots_leave_only_what_is_added_again)
{
	void **before = unseen_slots(), **after = unseen_slots();

	GC_set_no_dls(1);
	GC_INIT();
	GC_add_roots(before, before + BATCH);
	GC_clear_roots();
	GC_add_roots(after, after + BATCH);
	expect_dropped(new_batch(.slots = before));
	expect_dropped(new_batch(.slots = slots));
	expect_kept(new_batch(.slots = after));
}

CASE(loaded_objects_are_found_again_after_clearing_roots)
{
	GC_INIT();
	GC_clear_roots();
	expect_kept(new_batch(.slots = slots));
}

CASE(excluded_static_data_is_no_root)
{
	static void *three[3][BATCH];

	GC_INIT();
	GC_exclude_static_roots(three[1], three[2]);
	expect_kept(new_batch(.slots = three[0]));
	expect_dropped(new_batch(.slots = three[1]));
	expect_kept(new_batch(.slots = three[2]));
}

/* libgc forgets to exclude its own data too, and crashes. */
CASE(exclusions_can_be_forgotten, .only_pagegc = true)
{
	GC_INIT();
	GC_exclude_static_roots(slots, slots + BATCH);
	GC_clear_exclusion_table();
	expect_kept(new_batch(.slots = slots));
}

static void **plugin_slots(void *plugin)
{
	CHECK(plugin);
	return dlsym(plugin, "plugin_slots");
}

CASE(libraries_are_roots_while_loaded)
{
	GC_INIT();

	void *plugin = GC_dlopen(PLUGIN, RTLD_NOW);
	struct batch *batch = new_batch(.slots = plugin_slots(plugin));

	expect_kept(batch);
	CHECK(GC_is_tmp_root(plugin_slots(plugin)) && !GC_is_tmp_root(batch));
	CHECK(dlclose(plugin) == 0);
	expect_dropped(batch);
	expect_kept(new_batch(.slots = plugin_slots(dlopen(PLUGIN, RTLD_LAZY))));
	CHECK(!GC_dlopen(PLUGIN ".missing", RTLD_NOW) && dlerror());
}

CASE(libraries_are_no_roots_on_request)
{
	GC_no_dls = 1;
	GC_INIT();
	CHECK(GC_get_no_dls());
	expect_dropped(new_batch(.slots = plugin_slots(GC_dlopen(PLUGIN, RTLD_NOW))));
}

/* On Linux the program's own data is found in the same way as a library's. */
CASE(static_data_is_no_root_without_libraries)
{
	GC_set_no_dls(1);
	GC_INIT();
	expect_dropped(new_batch(.slots = slots));
}

static int all_but_plugin(const char *name, void *start, size_t size)
{
	CHECK(start && size);
	return strcmp(name, PLUGIN) != 0;
}

CASE(a_filter_picks_the_libraries_that_are_roots)
{
	void **in_plugin = plugin_slots(dlopen(PLUGIN, RTLD_NOW));

	GC_register_has_static_roots_callback(all_but_plugin);
	GC_INIT();
	expect_dropped(new_batch(.slots = in_plugin));
	expect_kept(new_batch(.slots = slots));
	GC_register_has_static_roots_callback(NULL);
	expect_kept(new_batch(.slots = in_plugin));
}

/* No header declares it, but programs import it. */
extern GC_push_other_roots_proc GC_push_other_roots;

static GC_push_other_roots_proc earlier_pusher;
static void **pushed[3];

static void push_each_way(void)
{
	void *copy[BATCH];

	GC_push_all(pushed[0], pushed[0] + BATCH);
	GC_push_conditional(pushed[1], pushed[1] + BATCH, 1);
	/* An eager push is over when it returns. */
	memcpy(copy, pushed[2], sizeof(copy));
	GC_push_all_eager(copy, copy + BATCH);
	explicit_bzero(copy, sizeof(copy));
	earlier_pusher();
}

static void check_pushed_roots(void)
{
	void *on_stack[BATCH];

	for (size_t i = 0; i < ARRAY_SIZE(pushed); i++) {
		struct batch *batch = new_batch(.slots = pushed[i]);

		expect_kept(batch);
		explicit_bzero(pushed[i], sizeof(slots));
		expect_dropped(batch);
	}
	expect_kept(new_batch(.slots = on_stack));
}

static void prepare_pushing(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(pushed); i++)
		pushed[i] = unseen_slots();
	earlier_pusher = GC_get_push_other_roots();
	CHECK(earlier_pusher && earlier_pusher == GC_push_other_roots);
}

CASE(other_roots_are_pushed_by_the_call)
{
	GC_INIT();
	prepare_pushing();
	GC_set_push_other_roots(push_each_way);
	CHECK(GC_get_push_other_roots() == push_each_way);
	check_pushed_roots();
}

CASE(other_roots_are_pushed_by_the_variable)
{
	prepare_pushing();
	GC_push_other_roots = push_each_way;
	GC_INIT();
	check_pushed_roots();
}

static void push_if_dirty(void)
{
	GC_push_conditional(pushed[0], pushed[0] + BATCH, 0);
	GC_push_finalizer_structures();
	earlier_pusher();
}

CASE(eager_pushes_take_interior_pointers)
{
	GC_set_all_interior_pointers(0);
	GC_INIT();
	prepare_pushing();
	GC_set_push_other_roots(push_each_way);
	expect_kept(new_batch(.slots = pushed[2], .offset = 24));
}

CASE(memory_without_dirty_bits_counts_as_dirty, .only_pagegc = true)
{
	GC_INIT();
	prepare_pushing();
	GC_set_push_other_roots(push_if_dirty);
	expect_kept(new_batch(.slots = pushed[0]));
}

/* As ECL keeps its stacks: atomic objects that it marks, and whose used part it pushes. */
static void mark_and_push_stack(void)
{
	void **stack = pushed[0][0];

	if (stack) {
		GC_push_conditional(stack, stack + BATCH, 1);
		GC_set_mark_bit(stack);
	}
	for (size_t i = 0; i < BATCH; i++)
		if (pushed[1][i])
			GC_set_mark_bit(pushed[1][i]);
	earlier_pusher();
}

CASE(objects_are_kept_by_their_mark_bits)
{
	GC_INIT();
	prepare_pushing();
	GC_set_push_other_roots(mark_and_push_stack);
	pushed[0][0] = memset(GC_malloc_atomic(sizeof(slots)), 0, sizeof(slots));
	expect_kept(new_batch(.slots = pushed[0][0]));
	expect_kept(new_batch(.slots = pushed[1], .allocate = GC_malloc_atomic));
}

/* Such roots have cards, after a few collections. */
CASE(large_roots_are_followed_as_they_change)
{
	enum { COUNT = 4 * MIB / sizeof(void *) };
	static void *table[COUNT];
	void **added = calloc(COUNT, sizeof(void *)), **gap = added + COUNT / 4;

	CHECK(added);
	GC_add_roots(added, added + COUNT);
	for (int i = 0; i < 4; i++)
		GC_gcollect();
	expect_kept(new_batch(.slots = table + COUNT / 2));

	struct batch *batch = new_batch(.slots = added + COUNT / 2);

	expect_kept(batch);
	GC_exclude_static_roots(gap, gap + BATCH);
	expect_dropped(new_batch(.slots = gap));
	expect_kept(batch);
	GC_remove_roots(added, added + COUNT);
	expect_dropped(batch);
}
