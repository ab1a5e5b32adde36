// SPDX-License-Identifier: MIT
/* gc_gcj.h and javaxfc.h. */
#include "libgc/cases.h"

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
