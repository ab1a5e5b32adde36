// SPDX-License-Identifier: MIT
/* Leak detection. A stale word may hide any one leak, so they are counted by the dozen. */
#define GC_DEBUG
#include "libgc/reports.h"

#include <gc/gc_disclaim.h>
#include <sys/wait.h>
/* Last: from here on malloc and free are the collector's. */
#include <gc/leak_detector.h>

/* libgc lists no more than 40 in a collection. */
enum { LEAKS = 12, MOST_LEAKS = 9, THREADS = 3 };

static void *volatile held[BATCH];

static void start(void)
{
	GC_set_find_leak(1);
	GC_INIT();
	CHECK(GC_get_find_leak());
}

/* They are held until all are made, so that no collection comes between them. */
static no_inline void make_leaks(void *volatile *slots, void *(*allocate)(size_t), size_t size)
{
	for (size_t i = 0; i < LEAKS; i++)
		CHECK((slots[i] = allocate(size)));
	for (size_t i = 0; i < LEAKS; i++)
		slots[i] = NULL;
}

static void *allocate_here(size_t size)
{
	return GC_debug_malloc(size, "leaky.c", 7);
}

static void leak(size_t size)
{
	make_leaks(held, allocate_here, size);
	scrub_stack();
}

static bool are_most(size_t count)
{
	return count >= MOST_LEAKS && count <= LEAKS;
}

static void expect_leaks_once(void)
{
	leak(5);
	collect_and_report();

	size_t count = reported(" (leaky.c:7, sz= 5, NORMAL)\n");

	CHECK(are_most(count) && reported("Found %zu leaked objects:\n", count) == 1);
	collect_and_report();
	CHECK(count + reported("leaky.c") <= LEAKS);
}

CASE(leaks_can_be_looked_for)
{
	start();
	expect_leaks_once();
}

CASE(leaks_can_be_looked_for_by_the_variable)
{
	GC_find_leak = 1;
	GC_INIT();
	expect_leaks_once();
}

CASE(leaks_can_be_looked_for_after_the_start)
{
	GC_INIT();
	GC_set_find_leak(1);
	expect_leaks_once();
	GC_set_find_leak(0);
	leak(5);
	collect_and_report();
	CHECK(!*last_report());
}

CASE(environment_looks_for_leaks, .environment = "GC_FIND_LEAK=1")
{
	GC_INIT();
	CHECK(GC_get_find_leak());
	expect_leaks_once();
}

CASE(leaks_are_reported_at_exit, .prints = "(leaky.c:7, sz= 33, NORMAL)")
{
	start();
	leak(33);
}

CASE(automatic_collections_report_leaks)
{
	GC_word before;

	start();
	begin_report();
	leak(33);
	for (before = GC_get_gc_no(); GC_get_gc_no() < before + 2;)
		held[BATCH - 1] = allocate_here(64 * KIB);
	end_report();
	CHECK(are_most(reported("sz= 33,")));
}

CASE(a_leak_can_end_the_program, .environment = "GC_FIND_LEAK=1 GC_ABORT_ON_LEAK=1", .dies = true,
     .prints = "Leaked or smashed objects encountered")
{
	GC_INIT();
	leak(33);
}

CASE(lack_of_memory_ends_the_program_without_a_leak_check, .environment = "GC_ABORT_ON_LEAK=1")
{
	begin_report();

	pid_t child = fork();

	if (!child) {
		start();
		leak(33);
		GC_abort_on_oom();
	}

	int status;
	bool has_exited = waitpid(child, &status, 0) == child && WIFEXITED(status);

	end_report();
	CHECK(has_exited && WEXITSTATUS(status) == 1 && !reported("leaked"));
}

static void *duplicate(size_t length)
{
	return strndup("a text that is long enough", length);
}

static void *reallocate(size_t size)
{
	return realloc(calloc(2, 3), size);
}

CASE(the_header_redirects_malloc)
{
	start();
	begin_report();
	make_leaks(held, duplicate, 4);
	make_leaks(held, reallocate, 50);
	scrub_stack();
	CHECK_LEAKS();
	end_report();
	CHECK(are_most(reported("sz= 5, PTRFREE)")) && are_most(reported("sz= 50, NORMAL)")));
	CHECK(reported("(" __FILE__ ":") == reported("sz= ") && !reported("sz= 6,"));
}

CASE(a_copy_of_no_string_is_reported, .prints = "strdup(NULL) behavior is undefined")
{
	start();
	CHECK(!strdup(NULL));
}

CASE(plain_objects_leak_by_their_address)
{
	start();
	begin_report();
	make_leaks(held, GC_malloc, 20);
	make_leaks(held, GC_malloc_atomic, 70);
	make_leaks(held, GC_debug_malloc_replacement, 3);
	collect();
	end_report();
	CHECK(are_most(reported(" of appr. 32 bytes (composite)\n")));
	CHECK(are_most(reported(" of appr. 80 bytes (atomic)\n")));
	CHECK(are_most(reported(" (unknown:0, sz= 3, NORMAL)\n")));
}

static int own_kind;

static void *allocate_named(size_t size)
{
	return memcpy(GC_GENERIC_OR_SPECIAL_MALLOC(size, own_kind), "name", sizeof("name"));
}

static void describe(void *object, char *text)
{
	snprintf(text, GC_TYPE_DESCR_LEN, "one with a %s", (char *)object);
}

CASE(a_kind_can_describe_its_leaks)
{
	start();
	own_kind = (int)GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, true, true);
	make_leaks(held, allocate_named, 8);
	collect_and_report();
	CHECK(are_most(reported("sz= 8, kind= %d, descr= 0x30)", own_kind)));
	GC_register_describe_type_fn(own_kind, describe);
	make_leaks(held, allocate_named, 9);
	collect_and_report();

	size_t count = reported("sz= 9, one with a name)");

	collect_and_report();
	CHECK(are_most(count) && count + reported("sz= 9,") <= LEAKS);
}

static void *allocate_old(size_t size)
{
	void **object = allocate_here(size);

	held[BATCH - 1] = object;
	GC_gcollect();
	*object = GC_debug_malloc(3, "inner.c", 1);
	held[BATCH - 1] = NULL;
	return object;
}

CASE(old_objects_leak_with_all_they_lead_to)
{
	start();
	make_leaks(held, allocate_old, 8);
	collect_and_report();
	CHECK(are_most(reported("leaky.c")) && are_most(reported("inner.c")));
}

static void *allocate_in_freed(size_t size)
{
	static size_t count;
	void **owner = held[BATCH - ++count] = GC_malloc(4 * sizeof(void *));

	owner[2] = allocate_here(size);

	void *object = owner[2];

	GC_free(owner);
	return object;
}

CASE(a_freed_object_hides_no_leak)
{
	start();
	make_leaks(held, allocate_in_freed, 200);
	collect_and_report();
	CHECK(are_most(reported("sz= 200,")) && !reported("appr."));
}

/* The two families of calls take turns, and objects live for long enough to become old. */
static void *allocate_and_free(void *slots)
{
	enum { OWN = BATCH / THREADS / 2 * 2 };
	void *volatile *own = slots;

	for (size_t i = 0; i < 20000; i++) {
		size_t slot = i % OWN, size = i % 1000 ? 1 + i % 300 : 100 * KIB;
		void *old = own[slot];

		if (i % 3 == 0) {
			own[slot] = slot % 2 ? GC_realloc(old, size) : realloc(old, size);
		} else if (slot % 2) {
			GC_free(old);
			own[slot] = i % 5 ? GC_malloc(size) : GC_malloc_atomic(size);
		} else {
			free(old);
			own[slot] = i % 5 ? malloc(size) : GC_MALLOC_UNCOLLECTABLE(size);
		}
		if (i % 4000 == 0)
			CHECK_LEAKS();
	}
	return NULL;
}

CASE(what_is_freed_or_held_is_no_leak, .is_silent = true)
{
	start();
	share_among_threads(allocate_and_free, held, THREADS, BATCH / THREADS);
	CHECK(GC_MALLOC_UNCOLLECTABLE(8));
}

CASE(memory_that_was_freed_can_leak_later)
{
	start();
	for (size_t i = 0; i < 1000; i++)
		GC_free(GC_malloc(20));
	collect();
	make_leaks(held, GC_malloc, 20);
	collect_and_report();
	CHECK(are_most(reported("appr. 32 bytes")));
}

static void *leak_in_thread(void *slots)
{
	make_leaks(slots, allocate_here, 100 + ((void *volatile *)slots - held) / LEAKS);
	return NULL;
}

CASE(threads_leak_too)
{
	start();
	begin_report();
	share_among_threads(leak_in_thread, held, THREADS, LEAKS);
	collect();
	end_report();
	for (size_t i = 0; i < THREADS; i++)
		CHECK(are_most(reported("sz= %zu,", 100 + i)));
}

CASE(a_long_report_counts_what_it_leaves_out, .only_pagegc = true)
{
	start();
	GC_disable();
	for (size_t i = 0; i < 100; i++)
		leak(8);
	GC_enable();
	collect_and_report();

	size_t count = strtoul(last_report() + strlen("Found "), NULL, 10);

	CHECK(count > 1100 && count <= 1200 && reported("leaky.c") == 1000);
	CHECK(reported("\n... and %zu more\n", count - 1000));
}

static void *allocate_and_write_late(size_t size)
{
	char *volatile object = allocate_here(size);

	free(object);
	object[8] ^= 1;
	return object;
}

CASE(writes_to_freed_objects_can_be_found, .environment = "GC_FINDLEAK_DELAY_FREE=1")
{
	start();
	for (size_t i = 0; i < LEAKS; i++)
		free(malloc(40));
	make_leaks(held, allocate_and_write_late, 40);
	collect_and_report();
	CHECK(reported(" smashed heap objects:") && are_most(reported("(leaky.c:7, sz= ")));
	CHECK(!reported(__FILE__) && !reported("leaked"));
}

static void never_finalize(void *object, void *data)
{
	(void)object;
	(void)data;
	CHECK(false);
}

static void *allocate_finalizable(size_t size)
{
	static const struct GC_finalizer_closure closure = { never_finalize, NULL };
	static size_t turn;
	void *object = ++turn % 3 ? allocate_here(size) : GC_finalized_malloc(size, &closure);

	if (turn % 3 == 1)
		GC_debug_register_finalizer(object, never_finalize, NULL, NULL, NULL);
	else if (turn % 3 == 2)
		GC_register_finalizer(GC_base(object), never_finalize, NULL, NULL, NULL);
	return object;
}

CASE(leak_detection_has_no_finalizers_and_no_links)
{
	static void *link;

	start();
	GC_init_finalized_malloc();
	GC_enable_incremental();
	CHECK(!GC_is_incremental_mode());
	link = GC_malloc(8);
	CHECK(GC_general_register_disappearing_link(&link, link) == GC_UNIMPLEMENTED);
	CHECK(GC_register_long_link(&link, link) == GC_UNIMPLEMENTED);
	make_leaks(held, allocate_finalizable, 8);
	collect_and_report();
	CHECK(reported("leaky.c") >= LEAKS / 2 && !GC_invoke_finalizers());
}
