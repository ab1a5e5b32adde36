// SPDX-License-Identifier: MIT
/* What the GC_debug_ calls notice. */
#include "libgc/reports.h"

#include <gc/gc_gcj.h>
#include <signal.h>
#include <sys/time.h>

enum { SIZE = 40, THREADS = 4 };

static char *volatile held[BATCH];

/* Not inlined, so that the compiler knows no bounds. */
static no_inline char *make(size_t size)
{
	char *volatile object = GC_debug_malloc(size, "made.c", 7);

	return object;
}

static void free_and_report(void *object)
{
	begin_report();
	GC_debug_free(object);
	end_report();
}

CASE(debug_objects_follow_a_header, .is_silent = true)
{
	static const size_t sizes[] = { 0, 1, 7, 8, 9, 16, 100, 2000, 5000, 16 * KIB, MIB };

	GC_INIT();
	CHECK(GC_get_debug_header_size() == 32);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		char *object = held[i] = make(sizes[i]), *base = GC_base(object);

		CHECK(object == base + 32 && (uintptr_t)object % 16 == 0);
		CHECK(GC_base(object + sizes[i]) == base && GC_size(base) >= 32 + sizes[i] + 8);
		CHECK(is_filled(object, 0, sizes[i]));
		memset(object, 0xff, sizes[i]);
	}
	CHECK(GC_size(GC_base(make(8))) == 48 && GC_size(GC_base(make(9))) == 64);
	collect();
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		GC_debug_free(held[i]);
	collect();
}

CASE(collections_report_overwrites_of_live_objects)
{
	GC_INIT();
	for (size_t i = 0; i < 4; i++)
		held[i] = make(SIZE);
	held[4] = make(MIB);
	held[5] = GC_debug_malloc_atomic(SIZE, "atomic.c", 8);
	held[6] = GC_debug_malloc_uncollectable(SIZE, "kept.c", 9);
	collect();
	held[0][SIZE] ^= 1;
	held[1][-1] ^= 1;
	held[2][-9] = 1; /* the size */
	held[4][MIB + 7] ^= 1;
	held[5][SIZE] ^= 1;
	held[6][SIZE] ^= 1;
	for (int round = 0; round < 2; round++) {
		collect_and_report();
		CHECK(reported("GC_check_heap_block: found 6 smashed heap objects:\n") == 1);
		CHECK(reported(" %p in or near object at %p (made.c:7, sz= 40)\n", held[0] + SIZE,
			       held[0]));
		CHECK(reported(" %p in or near object at %p (made.c:7,", held[1] - 8, held[1]));
		CHECK(reported(" %p in or near object at %p(<smashed>, appr. sz= ", held[2] - 16,
			       held[2]));
		CHECK(reported(" %p in or near object at %p (made.c:7,", held[4] + MIB, held[4]));
		CHECK(reported("(atomic.c:8, sz= 40)") && reported("(kept.c:9, sz= 40)"));
	}
}

CASE(automatic_collections_report_overwrites, .prints = "(made.c:7, sz= 40)")
{
	GC_INIT();
	held[0] = make(SIZE);
	held[0][SIZE] ^= 1;
	collect_by_allocating();
}

CASE(an_overwritten_file_name_is_not_followed, .only_pagegc = true, .prints = "(<unreadable>:")
{
	GC_INIT();
	held[0] = make(SIZE);
	memset(held[0] - 32, 0x5a, 8);
	held[0][SIZE] ^= 1;
	collect();
}

CASE(free_and_realloc_report_overwrites)
{
	char *object = make(SIZE), *other = make(SIZE);

	object[SIZE] ^= 1;
	free_and_report(object);
	CHECK(reported("GC_debug_free: found smashed location at %p in or near object at %p "
		       "(made.c:7, sz= 40)\n",
		       object + SIZE, object) == 1);
	other[-1] ^= 1;
	begin_report();
	CHECK(GC_debug_realloc(other, 100, "grown.c", 3));
	end_report();
	CHECK(reported("found smashed location at %p", other - 8) == 1);
	collect_and_report();
	CHECK(!*last_report());
}

CASE(debug_realloc_keeps_the_contents_and_the_kind)
{
	char *object = GC_debug_malloc_atomic(SIZE, GC_EXTRAS);

	memset(object, 'a', SIZE);
	object = GC_debug_realloc(object, 10, GC_EXTRAS);
	CHECK(is_filled(object, 'a', 10));
	CHECK(GC_get_kind_and_size(GC_base(object), NULL) == GC_I_PTRFREE);
	held[0] = GC_debug_realloc(memset(make(SIZE), 'b', SIZE), 96, "grown.c", 3);
	CHECK(is_filled(held[0], 'b', SIZE) && is_filled(held[0] + SIZE, 0, 96 - SIZE));
	held[0][96] ^= 1;
	collect_and_report();
	CHECK(reported("(grown.c:3, sz= 96)") && !GC_debug_realloc(object, 0, GC_EXTRAS));
}

CASE(a_second_free_is_reported)
{
	char *objects[] = { make(SIZE), make(MIB), GC_debug_malloc_atomic(SIZE, GC_EXTRAS) };

	for (size_t i = 0; i < ARRAY_SIZE(objects); i++) {
		size_t before = GC_get_expl_freed_bytes_since_gc();

		free_and_report(objects[i]);
		CHECK(!*last_report() && GC_get_expl_freed_bytes_since_gc() >= before + SIZE);
		CHECK(!is_filled(objects[i], 0, SIZE) && make(SIZE) != objects[i]);
		collect();
		free_and_report(objects[i]);
		CHECK(reported("GC_debug_free: found previously deallocated (?) object at") == 1);
		CHECK(reported("in or near object at %p", objects[i]) == 1);
	}
}

/* libgc reports it too, but then frees it again. */
CASE(an_uncollectable_object_is_freed_only_once, .only_pagegc = true)
{
	char *object = GC_debug_malloc_uncollectable(SIZE, GC_EXTRAS);

	GC_debug_free(object);
	CHECK(GC_get_non_gc_bytes() == 0);
	free_and_report(object);
	CHECK(reported("previously deallocated") == 1 && GC_get_non_gc_bytes() == 0);
	object = GC_debug_malloc_uncollectable(SIZE, GC_EXTRAS);
	CHECK(object != GC_debug_malloc_uncollectable(SIZE, GC_EXTRAS));
}

CASE(pointers_without_a_header_are_reported)
{
	char *plain = GC_malloc(SIZE), *inner = make(SIZE) + 8;

	free_and_report(plain);
	CHECK(reported("GC_debug_free called on pointer %p w/o debugging info\n", plain));
	free_and_report(inner);
	CHECK(reported("GC_debug_free called on pointer %p w/o debugging info\n", inner));
	plain = memset(GC_malloc(SIZE), 'p', SIZE);
	begin_report();
	CHECK(is_filled(GC_debug_realloc(plain, 500, GC_EXTRAS), 'p', SIZE));
	end_report();
	CHECK(reported("GC_debug_realloc called on pointer %p w/o debugging info\n", plain));
}

CASE(debug_free_of_foreign_memory_is_fatal, .dies = true,
     .prints = "Invalid pointer passed to free()")
{
	GC_INIT();
	GC_debug_free((void *)held);
}

CASE(debug_realloc_of_foreign_memory_is_fatal, .dies = true,
     .prints = "Invalid pointer passed to realloc()")
{
	GC_INIT();
	CHECK(GC_debug_realloc((void *)held, SIZE, GC_EXTRAS));
}

CASE(a_change_of_foreign_memory_is_fatal, .dies = true, .prints = "GC_debug_end_stubborn_change")
{
	GC_INIT();
	GC_debug_end_stubborn_change((void *)held);
}

CASE(failed_debug_allocations_name_their_place)
{
	volatile size_t huge = SIZE_MAX - 4;

	GC_INIT();
	begin_report();
	held[0] = GC_debug_malloc(huge, "big.c", 3);
	end_report();
	CHECK(!held[0] && reported("GC_debug_malloc(%zu) returning NULL (big.c:3)\n", huge));
}

static void *gcj_base;

static struct GC_ms_entry *mark_gcj(GC_word *base, struct GC_ms_entry *top,
				    struct GC_ms_entry *limit, GC_word has_header)
{
	void **object = GC_USR_PTR_FROM_BASE(base);

	CHECK(has_header == 1);
	if (object[0] != held)
		return top;
	gcj_base = base;
	for (size_t i = 1; i <= BATCH; i++)
		top = GC_MARK_AND_PUSH(object[i], top, limit, &object[i]);
	return top;
}

CASE(debug_gcj_objects_are_marked_and_checked)
{
	const size_t size = (1 + BATCH) * sizeof(void *);

	GC_INIT();
	GC_init_gcj_malloc(0, mark_gcj);
	held[0] = GC_debug_gcj_malloc(size, (void *)held, "gcj.c", 5);
	expect_kept(new_batch(.slots = held[0] + sizeof(void *)));
	CHECK(gcj_base == GC_base(held[0]));
	held[0][size] ^= 1;
	collect_and_report();
	CHECK(reported("(gcj.c:5, sz= %zu)", size) == 1);
}

static void *make_typed(size_t size)
{
	static const GC_word first_word = 1;
	int kind = GC_get_kind_and_size(
		GC_malloc_explicitly_typed(size, GC_make_descriptor(&first_word, 2)), NULL);

	return GC_debug_generic_or_special_malloc(size, kind, GC_EXTRAS);
}

/* libgc would take the guard for the descriptor. */
CASE(debug_objects_of_a_typed_kind_are_scanned_whole, .only_pagegc = true, .is_silent = true)
{
	held[0] = make_typed(sizeof(held));
	expect_kept(new_batch(.slots = held[0]));
}

/* Plain objects come to lie where debug ones have died, and those where plain ones have. */
static void *churn(void *slots)
{
	void *volatile *own = slots;

	for (size_t i = 0; i < 40000; i++) {
		size_t size = 8 + i / 2000 % 3 * 16, slot = i % (BATCH / THREADS);
		bool is_plain = i / 5000 % 2;

		own[slot] = is_plain ? GC_malloc_atomic(size + 39) :
			    i % 2    ? GC_debug_malloc_atomic(size, GC_EXTRAS) :
				       GC_debug_realloc(make(8), size, GC_EXTRAS);
		memset(own[slot], 0x77, size + (is_plain ? 8 : 0));
		if (!is_plain && i % 3 == 0)
			GC_debug_free(own[slot]);
		if (i % 5000 == 4000)
			GC_gcollect();
	}
	return NULL;
}

CASE(sound_threads_get_no_report, .is_silent = true)
{
	GC_INIT();
	share_among_threads(churn, (void *volatile *)held, THREADS, BATCH / THREADS);
}

static void overwrite_and_collect(void)
{
	GC_INIT();
	held[0] = make(SIZE);
	held[0][SIZE] ^= 1;
	collect();
}

CASE(an_overwrite_can_end_the_program, .environment = "GC_ABORT_ON_LEAK=1", .dies = true,
     .prints = "Leaked or smashed objects encountered")
{
	overwrite_and_collect();
}

CASE(reports_go_to_the_log_file, .is_silent = true)
{
	char path[] = "/tmp/gc-report-XXXXXX", text[512] = "";
	int log = mkstemp(path);

	CHECK(log >= 0 && setenv("GC_LOG_FILE", path, 1) == 0);
	overwrite_and_collect();
	CHECK(unlink(path) == 0 && read(log, text, sizeof(text) - 1) > 0);
	CHECK(strstr(text, "(made.c:7, sz= 40)"));
}

CASE(reports_can_stay_out_of_the_log_file,
     .environment = "GC_LOG_FILE=/dev/null GC_ONLY_LOG_TO_FILE=1", .prints = "(made.c:7, sz= 40)")
{
	overwrite_and_collect();
}

static void succeed(int signal)
{
	(void)signal;
	_exit(0);
}

static GC_abort_func usual_abort;

/* The timer stands in for the debugger. */
static void abort_with_timer(const char *message)
{
	signal(SIGALRM, succeed);
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 50000 }, NULL);
	usual_abort(message);
}

CASE(a_fatal_error_can_wait_for_a_debugger, .environment = "GC_LOOP_ON_ABORT=1")
{
	GC_INIT();
	usual_abort = GC_get_abort_func();
	GC_set_abort_func(abort_with_timer);
	GC_debug_free((void *)held);
	CHECK(false);
}
