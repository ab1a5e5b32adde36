// SPDX-License-Identifier: MIT
/* gc_gcj.h. */
#include "libgc/cases.h"

#include <gc/gc_gcj.h>

static void **holders[BATCH];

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
