// SPDX-License-Identifier: MIT
/* The calls behind GC_DEBUG, checks of pointers, dumps, warnings and aborts. */
#include "libgc/reports.h"

#include <sys/mman.h>

static void *slots[BATCH];
static counter calls;

static void *debug_malloc(size_t size)
{
	static size_t turn;
	void *objects[] = {
		GC_debug_malloc(size, GC_EXTRAS),
		GC_debug_malloc_atomic(size, GC_EXTRAS),
		GC_debug_malloc_stubborn(size, GC_EXTRAS),
		GC_debug_malloc_ignore_off_page(size, GC_EXTRAS),
		GC_debug_malloc_atomic_ignore_off_page(size, GC_EXTRAS),
		GC_debug_malloc_replacement(size),
		GC_debug_generic_or_special_malloc(size, GC_I_NORMAL, GC_EXTRAS),
		GC_debug_realloc(GC_debug_malloc(8, GC_EXTRAS), size, GC_EXTRAS),
		GC_debug_realloc_replacement(NULL, size),
	};
	void *object = objects[turn++ % ARRAY_SIZE(objects)];

	CHECK(GC_USR_PTR_FROM_BASE(GC_base(object)) == object);
	return object;
}

static void *debug_malloc_uncollectable(size_t size)
{
	return ++calls % 2 ? GC_debug_malloc_uncollectable(size, GC_EXTRAS) :
			     GC_debug_malloc_atomic_uncollectable(size, GC_EXTRAS);
}

CASE(debug_objects_live_as_others_do, .is_silent = true)
{
	GC_set_all_interior_pointers(0);
	GC_INIT();
	GC_debug_register_displacement(8);
	CHECK(GC_debug_header_size == GC_get_debug_header_size());

	void **holder = make_old(GC_debug_malloc(sizeof(slots), GC_EXTRAS));
	struct batch *batch = new_batch(.slots = holder, .offset = 8, .allocate = debug_malloc);

	expect_kept(batch);
	explicit_bzero(holder, sizeof(slots));
	expect_dropped(batch);
	expect_kept(new_batch(.allocate = debug_malloc_uncollectable));
	GC_debug_change_stubborn(holder);
	GC_debug_ptr_store_and_dirty(holder, GC_debug_strdup("words", GC_EXTRAS));
	GC_debug_end_stubborn_change(holder);
	CHECK(!strcmp(*holder, "words") && !strcmp(GC_debug_strndup("words", 2, GC_EXTRAS), "wo"));
	GC_debug_free(*holder);
	GC_debug_free(NULL);
}

static void count_finalized(void *item, void *data)
{
	CHECK(is_intact(item, ITEM_SIZE) && data == slots);
	calls++;
}

static void add_debug_finalizer(struct item *item, size_t index)
{
	(index % 4 == 0 ? GC_debug_register_finalizer :
	 index % 4 == 1 ? GC_debug_register_finalizer_ignore_self :
	 index % 4 == 2 ? GC_debug_register_finalizer_no_order :
			  GC_debug_register_finalizer_unreachable)(item, count_finalized, slots,
								   NULL, NULL);
}

CASE(debug_finalizers_get_the_programs_pointer)
{
	GC_INIT();
	expect_dropped(new_batch(.allocate = debug_malloc, .each = add_debug_finalizer));
	CHECK(calls > MOST);
}

static void finalize_otherwise(void *item, void *data)
{
	count_finalized(item, data);
}

static void replace_debug_finalizer(struct item *item, size_t index)
{
	GC_finalization_proc old = count_finalized;
	void *old_data = item;

	item->first = item;
	GC_debug_register_finalizer(item, finalize_otherwise, &calls, &old, &old_data);
	CHECK(!old && !old_data);
	GC_debug_register_finalizer_ignore_self(item, index % 2 ? count_finalized : NULL, slots,
						&old, &old_data);
	CHECK(old == finalize_otherwise && old_data == &calls);
}

CASE(debug_finalizers_can_be_replaced_and_removed, .is_silent = true)
{
	GC_INIT();
	expect_dropped(new_batch(.allocate = debug_malloc, .each = replace_debug_finalizer));
	CHECK(calls > MOST / 2 && calls <= BATCH / 2);
}

CASE(debug_and_plain_finalizers_do_not_mix)
{
	void *plain = slots[0] = GC_malloc(8), *object = slots[1] = debug_malloc(8),
	     *old_data = slots;
	GC_finalization_proc old = count_finalized;

	GC_register_finalizer(GC_base(object), count_finalized, slots, NULL, NULL);
	begin_report();
	GC_debug_register_finalizer(plain, count_finalized, slots, NULL, NULL);
	GC_debug_register_finalizer(object, NULL, NULL, &old, &old_data);
	end_report();
	CHECK(reported("GC_debug_register_finalizer called with non-base-pointer %p\n", plain));
	CHECK(reported("Debuggable object at %p had a non-debug finalizer\n", object));
	CHECK(!on_pagegc() || (!old && !old_data));
}

static void complain_of_one(void *pointer)
{
	(void)pointer;
	calls++;
}

static void complain_of_two(void *pointer, void *other)
{
	CHECK(pointer != other);
	calls++;
}

CASE(pointer_arithmetic_is_checked)
{
	char *object = GC_malloc(100), *large = GC_malloc(MIB), *cursor = object;

	GC_same_obj_print_proc = complain_of_two;
	CHECK(GC_same_obj(object + 100, object) == object + 100);
	CHECK(GC_same_obj(large + MIB - 1, large) == large + MIB - 1);
	CHECK(GC_same_obj(slots, &calls) == slots);
	CHECK(GC_pre_incr((void **)&cursor, 8) == object + 8);
	CHECK(GC_post_incr((void **)&cursor, 8) == object + 8 && cursor == object + 16);
	CHECK(calls == 0 && GC_same_obj(object, large) == object && calls == 1);
	CHECK(GC_pre_incr((void **)&cursor, 1000) && calls == 2);
}

CASE(bad_pointer_arithmetic_is_fatal_by_default, .dies = true, .prints = "GC_same_obj")
{
	GC_same_obj(GC_malloc(8), GC_malloc(8));
}

CASE(displacements_and_places_are_checked)
{
	GC_set_all_interior_pointers(0);
	GC_INIT();
	GC_register_displacement(8);

	char *object = GC_malloc(100);

	CHECK(GC_is_visible_print_proc && GC_is_valid_displacement_print_proc);
	GC_is_visible_print_proc = GC_is_valid_displacement_print_proc = complain_of_one;
	CHECK(GC_is_visible(object + 16) == object + 16 && GC_is_visible(slots) == slots);
	CHECK(GC_is_visible(&object) == &object && GC_is_valid_displacement(slots) == slots);
	CHECK(GC_is_valid_displacement(object + 8) == object + 8 && calls == 0);
	CHECK(GC_is_valid_displacement(object + 24) == object + 24 && calls == 1);
	CHECK(GC_is_visible(object + 1) == object + 1 && calls == 2);
}

static void count_item(void *object, size_t size, void *batch)
{
	CHECK(GC_base(object) == object && GC_size(object) == size && GC_is_marked(object));
	for (size_t i = 0; i < BATCH; i++)
		calls += item_at(batch, i) == object;
}

static void *enumerate(void *batch)
{
	GC_enumerate_reachable_objects_inner(count_item, batch);
	return NULL;
}

CASE(reachable_objects_are_listed)
{
	struct batch *batch = new_batch(.slots = slots);

	collect();
	GC_call_with_alloc_lock(enumerate, batch);
	CHECK(calls == BATCH);
}

CASE(mark_bits_can_be_read_and_written)
{
	void *object = make_old(GC_malloc(8));

	GC_alloc_lock();
	CHECK(GC_is_marked(object));
	GC_clear_mark_bit(object);
	CHECK(!GC_is_marked(object));
	GC_set_mark_bit(object);
	CHECK(GC_is_marked(object));
	GC_alloc_unlock();
}

static void describe(void *object, char *text)
{
	snprintf(text, GC_TYPE_DESCR_LEN, "%p", object);
}

CASE(dumps_leave_the_heap_alone, .prints = "a name for the dump")
{
	struct batch *batch = new_batch(.slots = slots);

	GC_register_describe_type_fn(GC_I_NORMAL, describe);
	GC_dump_named("a name for the dump");
	GC_dump();
	GC_dump_regions();
	GC_dump_finalization();
	GC_print_free_list(GC_I_NORMAL, 1);
	expect_kept(batch);
}

CASE(environment_dumps_regularly, .environment = "GC_DUMP_REGULARLY=1", .prints = "***GC Dump")
{
	GC_INIT();
	collect();
}

CASE(the_log_goes_to_a_descriptor, .environment = "GC_PRINT_STATS=1", .is_silent = true)
{
	int log = memfd_create("log", 0);
	pid_t child = fork();

	if (!child) {
		GC_set_log_fd(log);
		GC_gcollect();
		exit(0);
	}
	wait_for_success(child);
	CHECK(lseek(log, 0, SEEK_END) > 0);
}

static void note_warning(char *format, GC_word argument)
{
	char text[512];

	CHECK(snprintf(text, sizeof(text), format, argument) > 0);
	calls++;
}

static void provoke_warning(void)
{
	CHECK(!GC_malloc_atomic((size_t)1 << 50));
}

CASE(warnings_can_be_taken_or_ignored, .is_silent = true)
{
	GC_INIT();
	GC_set_warn_proc(note_warning);
	CHECK(GC_get_warn_proc() == note_warning);
	provoke_warning();
	CHECK(calls > 0);
	GC_set_warn_proc(GC_ignore_warn_proc);
	provoke_warning();
}

CASE(warnings_are_printed_by_default, .prints = "warned of 7")
{
	GC_INIT();
	GC_get_warn_proc()("warned of %lu\n", 7);
}

static void last_words(const char *message)
{
	dprintf(STDERR_FILENO, "last words, %s a message\n", message ? "with" : "without");
}

CASE(the_abort_function_hears_of_fatal_errors, .dies = true, .prints = "last words, with a")
{
	GC_INIT();
	GC_set_abort_func(last_words);
	CHECK(GC_get_abort_func() == last_words);
	GC_same_obj(GC_malloc(8), GC_malloc(8));
}

CASE(lack_of_memory_can_end_the_program, .dies = true, .prints = "memory")
{
	GC_INIT();
	GC_abort_on_oom();
}
