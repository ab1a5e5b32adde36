// SPDX-License-Identifier: MIT
/* gc_gcj.h, gc_disclaim.h and javaxfc.h. */
#include "libgc/cases.h"

#include <gc/gc_disclaim.h>
#include <gc/gc_gcj.h>
#include <gc/javaxfc.h>

static void **holders[BATCH];
static counter calls;

static void hold_in_third_word(struct item *item, size_t index)
{
	holders[index][2] = item;
}

CASE(objects_may_take_their_layout_from_a_class)
{
	/* The descriptor is a class's second word. */
	static GC_word classes[2][2] = { { 0, 3 * sizeof(void *) }, { 0, 2 * sizeof(void *) } };

	GC_init_gcj_malloc(GC_GCJ_RESERVED_MARK_PROC_INDEX, NULL);
	for (size_t turn = 0; turn < 2; turn++) {
		for (size_t i = 0; i < BATCH; i++) {
			holders[i] = i % 2 ? GC_gcj_malloc(32, classes[turn]) :
					     GC_gcj_malloc_ignore_off_page(32, classes[turn]);
			CHECK(holders[i][0] == classes[turn]);
		}
		(turn ? expect_dropped : expect_kept)(new_batch(.each = hold_in_third_word));
	}
}

static void count_call(void *item, void *data)
{
	CHECK(is_intact(item, ITEM_SIZE) && data == &calls);
	calls++;
}

static void *allocate_finalized(size_t size)
{
	static const struct GC_finalizer_closure closure = { count_call, &calls };

	return GC_finalized_malloc(size, &closure);
}

CASE(objects_may_come_with_a_finalizer)
{
	GC_init_finalized_malloc();
	expect_kept(new_batch(.slots = holders, .allocate = allocate_finalized));
	CHECK(calls == 0);
	explicit_bzero(holders, sizeof(holders));
	collect();
	/* libgc runs them as it sweeps. */
	collect();
	CHECK(calls >= MOST);
}

CASE(a_freed_object_loses_the_finalizer_that_it_came_with)
{
	GC_init_finalized_malloc();
	for (size_t i = 0; i < BATCH; i++)
		GC_free(GC_base(allocate_finalized(ITEM_SIZE)));
	collect();
	collect();
	CHECK(calls == 0);
}

static int count_disclaimed(void *object)
{
	calls += object != NULL;
	return 0;
}

CASE(kinds_may_have_a_disclaim_procedure, .refused = "GC_register_disclaim_proc")
{
	GC_INIT();

	unsigned int kind = GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, 1, 1);

	GC_register_disclaim_proc(kind, count_disclaimed, 0);
	for (size_t i = 0; i < BATCH; i++)
		CHECK(GC_generic_malloc(32, kind));
	collect();
	collect();
	CHECK(calls >= MOST);
}

static void *wait_for_call(void *unused)
{
	wait_until_reaches(&calls, 1);
	return unused;
}

CASE(one_thread_may_be_suspended, .refused = "GC_suspend_thread")
{
	pthread_t thread = start_thread(wait_for_call, NULL);

	CHECK(!GC_is_thread_suspended(thread));
	GC_suspend_thread(thread);
	CHECK(GC_is_thread_suspended(thread));
	GC_resume_thread(thread);
	calls++;
	join_thread(thread);
}
