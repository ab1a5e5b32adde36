// SPDX-License-Identifier: MIT
/* The roots that are kept for libc and the C++ runtime: how long they last, and after failures. */
#include "support/marks.h"
#include "support/steps.h"

#include "heap/heap.h"

#include <dlfcn.h>
#include <limits.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 1000 };

/* The interposers keep only what points into the heap. */
static void make_marks_the_heap(void)
{
	marks_init();
	heap.mapped = (struct range){ (uintptr_t)mark(0) + 1, (uintptr_t)mark(MARK_COUNT) };
}

static void **new_unsorted_marks(size_t words)
{
	void **array = calloc(COUNT, words * sizeof(void *));

	for (size_t i = 0; i < COUNT * words; i++)
		put_mark(&array[i], 1 + i / words * 37 % 50);
	return array;
}

static int by_address(const void *a, const void *b)
{
	return (*(char *const *)a > *(char *const *)b) - (*(char *const *)a < *(char *const *)b);
}

static jmp_buf way_out;

static int look_and_jump(const void *a, const void *b)
{
	(void)a;
	(void)b;
	CHECK(is_found(7));
	longjmp(way_out, 1);
}

static void a_sort_until_it_returns_or_is_left(void)
{
	void **array = new_unsorted_marks(1);

	make_marks_the_heap();
	CHECK(!is_found(7));
	for (volatile int i = 0; i < 3; i++) {
		if (!setjmp(way_out))
			qsort(array, COUNT, sizeof(*array), look_and_jump);
		CHECK(!is_found(7));
	}
	qsort(array, COUNT, sizeof(*array), by_address);
	CHECK(!is_found(7));
}

void *__real_calloc(size_t count, size_t size);
static bool is_out_of_memory, grows_heap;

void *__wrap_calloc(size_t count, size_t size)
{
	if (grows_heap)
		heap.mapped.end = (uintptr_t)mark(MARK_COUNT);
	return is_out_of_memory ? NULL : __real_calloc(count, size);
}

/* Words that lay beyond the heap when its pointers were counted must not crowd those out. */
static void a_sort_while_the_heap_grows(void)
{
	void **array = calloc(COUNT, sizeof(*array));

	for (size_t i = 0; i < COUNT; i++)
		put_mark(&array[i], i < COUNT / 2 ? 60 : 7);
	make_marks_the_heap();
	heap.mapped.end = (uintptr_t)mark(50);
	grows_heap = true;
	if (!setjmp(way_out))
		qsort(array, COUNT, sizeof(*array), look_and_jump);
	CHECK(!is_found(7));
}

static void a_sort_without_memory(void)
{
	make_marks_the_heap();
	for (size_t words = 1; words <= 3; words++) {
		void **array = new_unsorted_marks(words);

		is_out_of_memory = true;
		qsort(array, COUNT, words * sizeof(*array), by_address);
		is_out_of_memory = false;
		for (size_t i = 0; i < COUNT * words; i++)
			CHECK(array[i] == mark(1 + i / words / (COUNT / 50)));
	}
}

static void sort_marks(void)
{
	void **array = new_unsorted_marks(1);

	qsort(array, COUNT, sizeof(*array), by_address);
	CHECK(array[0] == mark(1));
}

static void a_sort_by_the_thread_that_stopped_the_world(void)
{
	make_marks_the_heap();
	while_stopped(sort_marks);
}

static no_inline FILE *open_with_mark(void)
{
	return fopencookie(mark(1), "r", (cookie_io_functions_t){ 0 });
}

static void a_cookie_until_its_stream_is_closed(void)
{
	make_marks_the_heap();

	FILE *stream = open_with_mark();

	CHECK(is_found(1));
	CHECK(fclose(stream) == 0 && !is_found(1));
}

static void many_cookies_closed_in_another_order(void)
{
	static FILE *streams[COUNT];

	make_marks_the_heap();
	for (size_t i = 0; i < COUNT; i++)
		streams[i] = open_with_mark();
	for (size_t i = 0; i < COUNT; i++) {
		CHECK((i % 100 && i < COUNT - 10) || is_found(1));
		CHECK(fclose(streams[i * 37 % COUNT]) == 0);
	}
	CHECK(!is_found(1));
}

/* This is a C program, so each plugin has a runtime that the others cannot see. */
static void what_cxx_plugins_hold(void)
{
	static const char *const runtimes[] = { "static", "shared", "static" };

	make_marks_the_heap();
	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++) {
		char path[PATH_MAX];

		snprintf(path, sizeof(path), BUILD_DIR "/tests/plugins/holder_%s.so", runtimes[i]);

		void *plugin = dlopen(path, RTLD_NOW);
		int (*first_failure)(void (*)(void *volatile *, unsigned int),
				     bool (*)(unsigned int));

		CHECK(plugin && (first_failure = dlsym(plugin, "first_failure")));

		int line = first_failure(put_mark, is_found);

		if (line)
			check_failed("tests/plugins/holder.cpp", line, runtimes[i]);
		CHECK(dlclose(plugin) == 0);
	}
}

static void dlerror_across_the_first_throw_of_a_plugin(void)
{
	/* The second is one runtime of two, and so is found in another way. */
	static const char *const paths[] = { BUILD_DIR "/tests/plugins/holder_shared.so",
					     BUILD_DIR "/tests/plugins/holder_static.so" };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		void *plugin = dlopen(paths[i], RTLD_NOW);
		bool (*throws_loaders_error)(void);

		CHECK(plugin && (throws_loaders_error = dlsym(plugin, "throws_loaders_error")));
		CHECK(throws_loaders_error());
	}
}

static void a_throw_that_a_constructor_waits_for(void)
{
	CHECK(setenv("HOLDER_THROWS_AT_LOAD", "1", 1) == 0);
	CHECK(dlopen(BUILD_DIR "/tests/plugins/holder_shared.so", RTLD_NOW));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CHILD_TEST(a_sort_until_it_returns_or_is_left),
		CHILD_TEST(a_sort_while_the_heap_grows),
		CHILD_TEST(a_sort_without_memory),
		CHILD_TEST(a_sort_by_the_thread_that_stopped_the_world),
		CHILD_TEST(a_cookie_until_its_stream_is_closed),
		CHILD_TEST(many_cookies_closed_in_another_order),
		CHILD_TEST(what_cxx_plugins_hold),
		CHILD_TEST(dlerror_across_the_first_throw_of_a_plugin),
		CHILD_TEST(a_throw_that_a_constructor_waits_for),
	};

	return run_suite(tests);
}
