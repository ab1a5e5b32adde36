// SPDX-License-Identifier: MIT
/* Finalizers that free what a mark procedure reads. */
#include "libgc/cases.h"

#include <gc/gc_disclaim.h>

enum { OWNERS = 100 };

/* A flag stands for the freeing. */
static bool is_freed[OWNERS];
static size_t late_calls[OWNERS];
static counter finalized;
static int kind;
static void *volatile held[OWNERS];
static void (*while_finalizing)(void);

/* The procedure may also see a free object, whose second word is 0. */
struct handle {
	void *link;
	size_t number; /* from 1 */
};

static struct GC_ms_entry *read_outside(GC_word *object, struct GC_ms_entry *top,
					struct GC_ms_entry *limit, GC_word unused)
{
	size_t number = ((struct handle *)object)->number;

	(void)limit, (void)unused;
	if (number && is_freed[number - 1])
		late_calls[number - 1]++;
	return top;
}

static void free_outside(void *object, void *index)
{
	void *volatile on_stack = object;

	if (while_finalizing && !finalized)
		while_finalizing();
	is_freed[(size_t)index] = on_stack;
	finalized++;
}

static no_inline void make_handles(void)
{
	GC_INIT();
	GC_set_finalize_on_demand(true);
	kind = GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(read_outside), 0), 0, 1);
	for (size_t i = 0; i < OWNERS; i++) {
		struct handle *handle = GC_generic_malloc(sizeof(*handle), kind);

		handle->number = i + 1;
		held[i] = handle;
	}
}

static no_inline void wrap_handles(void)
{
	for (size_t i = 0; i < OWNERS; i++) {
		void **owner = GC_malloc(sizeof(*owner));

		*owner = held[i];
		held[i] = owner;
	}
}

static no_inline void abandon(void)
{
	for (size_t i = 0; i < OWNERS; i++) {
		GC_register_finalizer(held[i], free_outside, (void *)i, NULL, NULL);
		held[i] = NULL;
	}
}

static void expect_no_late_calls(void)
{
	size_t late = 0;

	for (int round = 0; round < 2; round++) {
		/* The queue waits through a collection. */
		collect_by_allocating();
		collect_by_allocating();
		GC_invoke_finalizers();
		collect_by_allocating();
		collect();
	}
	for (size_t i = 0; i < OWNERS; i++)
		late += late_calls[i] != 0;
	/* A stale word may keep a few. */
	CHECK(finalized > OWNERS * 3 / 4 && late < OWNERS / 4);
}

static void finalize_and_expect_no_late_calls(void)
{
	abandon();
	expect_no_late_calls();
}

#define SMALL_YOUNG .options = "young-size=256k"

CASE(finalized_objects_are_not_marked_again, SMALL_YOUNG)
{
	make_handles();
	finalize_and_expect_no_late_calls();
}

CASE(finalized_old_objects_are_not_marked_again, SMALL_YOUNG)
{
	make_handles();
	collect();
	finalize_and_expect_no_late_calls();
}

CASE(finalized_owners_leave_nothing_to_mark, SMALL_YOUNG)
{
	make_handles();
	wrap_handles();
	finalize_and_expect_no_late_calls();
}

CASE(finalized_owners_of_older_objects_leave_nothing_to_mark, SMALL_YOUNG)
{
	make_handles();
	wrap_handles();
	collect();
	wrap_handles();
	finalize_and_expect_no_late_calls();
}

static void collect_both_ways(void)
{
	collect_by_allocating();
	collect();
}

CASE(finalized_objects_may_see_collections_meanwhile, SMALL_YOUNG)
{
	while_finalizing = collect_both_ways;
	make_handles();
	finalize_and_expect_no_late_calls();
}

static void close_handle(void *owner, void *unused)
{
	(void)unused;
	free_outside(owner, (void *)((*(struct handle **)owner)->number - 1));
}

static no_inline void abandon_to_closures(void)
{
	static const struct GC_finalizer_closure closure = { close_handle, NULL };

	GC_init_finalized_malloc();
	for (size_t i = 0; i < OWNERS; i++) {
		*(void **)GC_finalized_malloc(sizeof(void *), &closure) = held[i];
		held[i] = NULL;
	}
}

CASE(disclaimed_owners_leave_nothing_to_mark, SMALL_YOUNG)
{
	make_handles();
	abandon_to_closures();
	expect_no_late_calls();
}

CASE(disclaimed_owners_of_older_objects_leave_nothing_to_mark, SMALL_YOUNG)
{
	make_handles();
	collect();
	abandon_to_closures();
	expect_no_late_calls();
}
