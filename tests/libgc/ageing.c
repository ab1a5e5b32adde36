// SPDX-License-Identifier: MIT
/* Objects that die old, with nobody asking for a collection: on pagegc, in a concurrent cycle. */
#include "libgc/cases.h"

#define EAGER_CYCLES "heap-max=96m,marking-trigger=1"

static void *slots[BATCH];
static counter calls;

/* A list that takes a marker some time, and a part of which is replaced at each call. */
static void replace_old_data(void)
{
	static void **lists[16];
	static size_t turn;
	void ***list = &lists[turn++ % ARRAY_SIZE(lists)];

	*list = NULL;
	for (size_t i = 0; i < 1000; i++) {
		void **cell = GC_malloc(240);

		*cell = *list;
		*list = cell;
	}
}

static void work_until(bool (*is_done)(const struct batch *), const struct batch *batch)
{
	scrub_stack();
	for (size_t turns = 0; !is_done(batch); turns++) {
		CHECK(turns < 20000);
		replace_old_data();
	}
}

static bool is_mostly_gone(const struct batch *batch)
{
	return items_left(batch) <= BATCH - MOST;
}

static void let_die_old(const struct batch *batch)
{
	collect_by_allocating();
	CHECK(items_left(batch) == BATCH);
	explicit_bzero(slots, sizeof(slots));
	work_until(is_mostly_gone, batch);
}

static void count_finalized(void *item, void *unused)
{
	(void)unused;
	CHECK(is_intact(item, ITEM_SIZE) && !strcmp(((struct item *)item)->first, "child"));
	calls++;
}

static void add_finalizer(struct item *item, size_t index)
{
	item->first = GC_strdup("child");
	(index % 2 ? GC_register_finalizer : GC_register_finalizer_no_order)(item, count_finalized,
									     NULL, NULL, NULL);
}

static bool is_mostly_finalized(const struct batch *unused)
{
	(void)unused;
	return calls >= MOST;
}

CASE(old_objects_are_finalized_unasked)
{
	let_die_old(new_batch(.slots = slots, .each = add_finalizer));
	work_until(is_mostly_finalized, NULL);
}

CASE(old_garbage_does_not_pile_up)
{
	for (size_t i = 0; i < 1000; i++) {
		replace_old_data();
		slots[i % 16] = GC_malloc_atomic(300 * KIB);
		CHECK(GC_get_heap_size() < 200 * MIB);
	}
}

static counter late_calls;

static void count_if_late(void *object, void *collections_at_birth)
{
	(void)object;
	late_calls += GC_get_gc_no() > (GC_word)collections_at_birth + 1;
	calls++;
}

/* All of eden survives, but only for its finalizers. */
CASE(finalizable_garbage_is_not_taken_for_lasting, .only_pagegc = true, .options = "stress=0")
{
	enum { COUNT = 8000 };

	for (size_t i = 0; i < BATCH; i++)
		slots[i] = GC_malloc(100 * KIB);
	collect();
	for (size_t i = 0; i < COUNT; i++)
		GC_register_finalizer(GC_malloc(60 * KIB), count_if_late, (void *)GC_get_gc_no(),
				      NULL, NULL);
	CHECK(calls > COUNT / 2 && late_calls < calls / 2);
}

static void **weak_table;
static GC_EventType purging_event;

static void purge_weak_table(GC_EventType event)
{
	for (size_t i = 0; event == purging_event && i < BATCH; i++)
		if (weak_table[i] && !GC_is_marked(weak_table[i]))
			weak_table[i] = NULL;
}

static void enter_in_weak_table(struct item *item, size_t index)
{
	weak_table[index] = item;
}

/* A runtime's own weak table, which must lose exactly the objects that are about to be freed. */
CASE(old_objects_lose_their_marks_before_they_are_freed, .options = EAGER_CYCLES)
{
	GC_INIT();
	CHECK((weak_table = calloc(BATCH, sizeof(void *))));
	GC_set_on_collection_event(purge_weak_table);
	for (int turn = 0; turn < 4; turn++) {
		purging_event = turn % 2 ? GC_EVENT_MARK_END : GC_EVENT_RECLAIM_START;

		struct batch *batch = new_batch(.slots = slots, .each = enter_in_weak_table);

		let_die_old(batch);
		for (size_t i = 0; i < BATCH; i++)
			CHECK(weak_table[i] == item_at(batch, i));
	}
}

static void mark_weak_table(GC_EventType event)
{
	for (size_t i = 0; event == GC_EVENT_MARK_END && i < BATCH; i++)
		if (weak_table[i] && !GC_is_marked(weak_table[i]))
			GC_set_mark_bit(weak_table[i]);
}

CASE(old_objects_may_be_marked_when_a_cycle_ends, .options = EAGER_CYCLES)
{
	GC_INIT();
	CHECK((weak_table = calloc(BATCH, sizeof(void *))));
	GC_set_on_collection_event(mark_weak_table);

	struct batch *batch = new_batch(.each = enter_in_weak_table);

	let_die_old(new_batch(.slots = slots));
	expect_kept(batch);
}

static struct GC_ms_entry *check_resource(GC_word *object, struct GC_ms_entry *top,
					  struct GC_ms_entry *limit, GC_word unused)
{
	const bool *is_open = (const bool *)object[1];

	(void)limit, (void)unused;
	CHECK(!is_open || *is_open);
	return top;
}

CASE(old_objects_that_were_freed_reach_no_mark_procedure, .options = EAGER_CYCLES)
{
	static bool is_open[40][BATCH];

	GC_INIT();

	GC_word descriptor = GC_MAKE_PROC(GC_new_proc(check_resource), 0);
	unsigned int kind = GC_new_kind(GC_new_free_list(), descriptor, 0, 1);

	for (size_t turn = 0; turn < ARRAY_SIZE(is_open); turn++) {
		for (size_t i = 0; i < BATCH; i++) {
			is_open[turn][i] = true;
			slots[i] = GC_generic_malloc(i % 50 ? 32 : 20000, kind);
			((bool **)slots[i])[1] = &is_open[turn][i];
		}
		for (size_t i = 0; i < BATCH; i++) {
			if (i % 50 == 0)
				replace_old_data();
			GC_free(slots[i]);
			is_open[turn][i] = false;
		}
	}
}
