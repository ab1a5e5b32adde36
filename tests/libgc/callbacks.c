// SPDX-License-Identifier: MIT
/* What the program's callbacks may see and do, and where they may be called from. */
#include "libgc/cases.h"

#include <link.h>

static void **unseen;
static GC_push_other_roots_proc earlier_pusher;
static counter calls, stage;

static struct batch *new_unseen_batch(void)
{
	CHECK((unseen = calloc(BATCH, sizeof(void *))));
	return new_batch(.slots = unseen, .allocate = GC_malloc_atomic);
}

static struct GC_ms_entry *push_unmarked(GC_word *object, struct GC_ms_entry *top,
					 struct GC_ms_entry *limit, GC_word unused)
{
	(void)object, (void)unused;
	for (size_t i = 0; unseen && i < BATCH; i++)
		if (unseen[i] && !GC_is_marked(unseen[i])) {
			top = GC_mark_and_push(unseen[i], top, limit, NULL);
			CHECK(GC_is_marked(unseen[i]));
		}
	return top;
}

CASE(mark_procedures_see_the_marks_of_their_collection)
{
	GC_INIT();

	GC_word descriptor = GC_MAKE_PROC(GC_new_proc(push_unmarked), 0);

	make_old(GC_generic_malloc(16, GC_new_kind(GC_new_free_list(), descriptor, 0, 1)));
	expect_kept(new_unseen_batch());
}

static void mark_unmarked(void)
{
	for (size_t i = 0; unseen && i < BATCH; i++)
		if (unseen[i] && !GC_is_marked(unseen[i])) {
			GC_set_mark_bit(unseen[i]);
			CHECK(GC_is_marked(unseen[i]));
		}
}

static void push_by_marking(void)
{
	mark_unmarked();
	earlier_pusher();
}

CASE(pushers_of_roots_see_the_marks_of_their_collection)
{
	GC_INIT();
	earlier_pusher = GC_get_push_other_roots();
	GC_set_push_other_roots(push_by_marking);
	expect_kept(new_unseen_batch());
}

static GC_EventType marking_event;

static void mark_at_event(GC_EventType event)
{
	if (event == marking_event)
		mark_unmarked();
}

static void keep_by_marking_at(GC_EventType event)
{
	GC_INIT();
	marking_event = event;
	GC_set_on_collection_event(mark_at_event);
	expect_kept(new_unseen_batch());
}

CASE(marks_may_be_set_when_marking_starts)
{
	keep_by_marking_at(GC_EVENT_MARK_START);
}

CASE(marks_may_be_set_when_marking_ends)
{
	keep_by_marking_at(GC_EVENT_MARK_END);
}

static void mark_too_late(GC_EventType event)
{
	for (size_t i = 0; event == GC_EVENT_END && i < BATCH; i++)
		GC_set_mark_bit(unseen[i]);
}

CASE(marks_that_come_too_late_get_a_warning, .only_pagegc = true,
     .prints = "GC_set_mark_bit cannot keep")
{
	struct batch *batch = new_unseen_batch();

	GC_set_on_collection_event(mark_too_late);
	expect_dropped(batch);
}

CASE(marks_may_be_set_on_freed_objects)
{
	static void *slots[BATCH];
	void *freed[] = { GC_malloc_atomic(ITEM_SIZE), GC_malloc_uncollectable(ITEM_SIZE) };
	struct batch *batch = new_batch(.slots = slots, .allocate = GC_malloc_uncollectable);

	for (size_t i = 0; i < ARRAY_SIZE(freed); i++)
		GC_free(freed[i]);
	collect();
	GC_alloc_lock();
	for (size_t i = 0; i < ARRAY_SIZE(freed); i++)
		GC_set_mark_bit(freed[i]);
	GC_alloc_unlock();
	expect_kept(batch);
}

static void *count_until_told(void *unused)
{
	for (; !stage; usleep(100))
		calls++;
	return unused;
}

/* As it would if the other thread held a lock of malloc or stdio. */
static int wait_for_other_thread(const char *file, void *start, size_t size)
{
	(void)file, (void)start, (void)size;
	wait_until_reaches(&calls, calls + 1);
	return true;
}

CASE(the_filter_of_libraries_runs_before_threads_stop)
{
	pthread_t thread = start_thread(count_until_told, NULL);

	wait_until_reaches(&calls, 1);
	GC_register_has_static_roots_callback(wait_for_other_thread);
	collect();
	GC_register_has_static_roots_callback(NULL);
	stage = 1;
	join_thread(thread);
}

static int count_library(struct dl_phdr_info *library, size_t size, void *unused)
{
	(void)library, (void)size, (void)unused;
	calls++;
	return 0;
}

static void *list_libraries_slowly(void *unused)
{
	stage = 1;
	usleep(20000);
	dl_iterate_phdr(count_library, NULL);
	return unused;
}

static void *list_under_lock(void *unused)
{
	return GC_call_with_alloc_lock(list_libraries_slowly, unused);
}

CASE(the_holder_of_the_lock_may_call_the_loader)
{
	pthread_t thread = start_thread(list_under_lock, NULL);

	wait_until_reaches(&stage, 1);
	GC_gcollect_and_unmap();
	CHECK(calls);
	join_thread(thread);
}

CASE(the_holder_of_the_lock_may_call_the_loader_while_another_forks)
{
	pthread_t thread = start_thread(list_under_lock, NULL);

	wait_until_reaches(&stage, 1);

	pid_t child = fork();

	if (!child)
		_exit(0);
	wait_for_success(child);
	join_thread(thread);
	CHECK(calls);
}

static void count_call(void *object, void *unused)
{
	(void)object, (void)unused;
	calls++;
}

/* Its caller may hold a lock that finalizers take. */
CASE(starting_a_thread_runs_no_finalizer)
{
	GC_INIT();
	for (GC_word before = GC_get_gc_no(); GC_get_gc_no() - before < 3;) {
		GC_register_finalizer(GC_malloc_atomic(64 * KIB), count_call, NULL, NULL, NULL);
		if (!GC_should_invoke_finalizers())
			continue;

		size_t finalized = calls;

		join_thread(start_thread(do_nothing, NULL));
		CHECK(calls == finalized);
	}
}

/* Eden is small beside the old objects, so the cycle's last pause would rather not mark it. */
CASE(a_cycle_finalizes_a_crowd_of_young_objects, .only_pagegc = true)
{
	static void *volatile old;

	GC_enable_incremental();
	old = GC_malloc(8 * MIB);
	GC_gcollect();
	GC_start_incremental_collection();
	for (size_t i = 0; i < 200; i++)
		GC_register_finalizer(GC_malloc_atomic(16), count_call, NULL, NULL, NULL);
	while (GC_collect_a_little())
		continue;
	/* The cycle may have ended sooner, and made up to 50 old. The next collection is young. */
	for (GC_word before = GC_get_gc_no(); GC_get_gc_no() == before;)
		GC_malloc_atomic(KIB);
	GC_invoke_finalizers();
	CHECK(calls >= 140 && old);
}

/* Each stands for an open file with its buffer, of which a process may have 1024. */
CASE(finalizers_keep_up_in_a_small_heap)
{
	GC_INIT();
	for (size_t opened = 0; opened < 10000; opened++) {
		CHECK(opened - calls < 1000);
		GC_register_finalizer(GC_malloc_atomic(2000), count_call, NULL, NULL, NULL);
	}
}
