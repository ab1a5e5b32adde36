// SPDX-License-Identifier: MIT
/* Finalizers: their order, their data, and who runs them when. */
#include "libgc/cases.h"

#include <gc/javaxfc.h>

typedef void registrar(void *object, GC_finalization_proc finalizer, void *data,
		       GC_finalization_proc *old_finalizer, void **old_data);

static void *slots[BATCH], *inner_slots[BATCH];
/* How often each item was finalized. An outer item points to the inner one of its index. */
static counter outer_runs[BATCH], inner_runs[BATCH];

static void count_run(void *item, void *runs)
{
	CHECK(is_intact(item, ITEM_SIZE));
	CHECK(++*(counter *)runs == 1);
}

static size_t total(const counter *runs)
{
	size_t sum = 0;

	for (size_t i = 0; i < BATCH; i++)
		sum += runs[i];
	return sum;
}

static void add_finalizer(struct item *item, size_t index)
{
	GC_register_finalizer(item, count_run, &outer_runs[index], NULL, NULL);
}

static void release_and_collect(void)
{
	explicit_bzero(slots, sizeof(slots));
	explicit_bzero(inner_slots, sizeof(inner_slots));
	collect();
}

CASE(finalizers_run_once_for_dead_objects)
{
	expect_kept(new_batch(.slots = slots, .each = add_finalizer));
	CHECK(total(outer_runs) == 0 && !GC_should_invoke_finalizers());
	release_and_collect();
	CHECK(total(outer_runs) >= MOST);
	collect();
}

CASE(finalizers_run_during_allocation)
{
	new_batch(.each = add_finalizer, .allocate = GC_malloc_atomic);
	for (int i = 0; i < 5; i++)
		collect_by_allocating();
	CHECK(total(outer_runs) >= MOST);
}

static void count_any_run(void *item, void *runs)
{
	(void)item;
	++*(counter *)runs;
}

/* Each item leads to the next, and a collection finalizes only the first of each chain. */
static void expect_chains_to_drain(void)
{
	enum { CHAINS = 2000, LINKS = 4 };
	static counter runs;

	for (size_t chain = 0; chain < CHAINS; chain++) {
		void **next = NULL;

		for (size_t link = 0; link < LINKS; link++) {
			void **item = GC_malloc(sizeof(void *));

			*item = next;
			next = item;
			GC_register_finalizer(item, count_any_run, &runs, NULL, NULL);
		}
	}
	for (size_t made = 0; made < 48 * MIB; made += 64)
		CHECK(GC_malloc(64));
	CHECK(runs >= CHAINS * LINKS * 4 / 5);
}

CASE(finalizers_do_not_wait_for_a_large_eden, .options = "young-size=64m")
{
	expect_chains_to_drain();
}

/* libgc does so only while the program goes on registering more. */
CASE(finalizers_do_not_wait_for_a_large_heap, .only_pagegc = true,
     .environment = "GC_INITIAL_HEAP_SIZE=256M")
{
	expect_chains_to_drain();
}

/* libgc 8.2.2 does so too, but 8.2.8 leaves its incremental mode in a heap of this size. */
CASE(incremental_finalizers_do_not_wait_for_a_large_heap, .only_pagegc = true,
     .environment = "GC_INITIAL_HEAP_SIZE=256M")
{
	GC_enable_incremental();
	expect_chains_to_drain();
}

static void never_run(void *item, void *data)
{
	CHECK(!item && !data);
}

CASE(finalizers_are_replaced_and_removed)
{
	GC_finalization_proc old_finalizer = never_run;
	void *old_data = slots;

	GC_INIT();
	GC_register_finalizer(slots, never_run, NULL, &old_finalizer, &old_data);
	CHECK(!old_finalizer && !old_data);
	new_batch(.slots = slots);
	for (size_t i = 0; i < BATCH; i++) {
		GC_register_finalizer(slots[i], never_run, &inner_runs[i], &old_finalizer, NULL);
		CHECK(!old_finalizer);
		GC_register_finalizer_no_order(slots[i], i % 2 ? count_run : NULL, &outer_runs[i],
					       &old_finalizer, &old_data);
		CHECK(old_finalizer == never_run && old_data == &inner_runs[i]);
	}
	release_and_collect();
	CHECK(total(outer_runs) >= MOST / 2 && total(outer_runs) <= BATCH / 2);
}

static no_inline void make_pairs(registrar *for_outer, registrar *for_inner, bool is_cycle)
{
	new_batch(.slots = slots);
	new_batch(.slots = inner_slots);
	for (size_t i = 0; i < BATCH; i++) {
		struct item *outer = slots[i], *inner = inner_slots[i];

		/* Through an object that has no finalizer. */
		outer->first = GC_malloc(sizeof(void *));
		*(void **)outer->first = inner;
		inner->first = is_cycle ? outer : NULL;
		for_outer(outer, count_run, &outer_runs[i], NULL, NULL);
		for_inner(inner, count_run, &inner_runs[i], NULL, NULL);
	}
}

static void expect_outer_first(registrar *for_outer, registrar *for_inner)
{
	make_pairs(for_outer, for_inner, false);
	release_and_collect();
	CHECK(total(outer_runs) >= MOST && total(inner_runs) == 0);
	collect();
	CHECK(total(inner_runs) >= MOST);
	for (size_t i = 0; i < BATCH; i++)
		CHECK(inner_runs[i] <= outer_runs[i]);
}

CASE(ordered_finalizers_run_from_the_outside_in)
{
	expect_outer_first(GC_register_finalizer, GC_register_finalizer);
}

CASE(finalizers_that_ignore_self_are_ordered_too)
{
	expect_outer_first(GC_register_finalizer_ignore_self, GC_register_finalizer_no_order);
}

CASE(unreachable_finalizers_wait_for_unordered_ones)
{
	GC_set_java_finalization(1);
	expect_outer_first(GC_register_finalizer_no_order, GC_register_finalizer_unreachable);
}

CASE(ordered_finalizers_never_run_in_a_cycle)
{
	GC_INIT();
	GC_set_warn_proc(GC_ignore_warn_proc);
	make_pairs(GC_register_finalizer, GC_register_finalizer, true);
	release_and_collect();
	collect();
	CHECK(total(outer_runs) + total(inner_runs) == 0);
}

CASE(unordered_finalizers_run_together_even_in_a_cycle)
{
	make_pairs(GC_register_finalizer_no_order, GC_register_finalizer_no_order, true);
	release_and_collect();
	CHECK(total(outer_runs) >= MOST && total(inner_runs) == total(outer_runs));
}

static void point_to_self(struct item *item, size_t index)
{
	item->first = item;
	item->second = &item->pattern[1];
	GC_register_finalizer_ignore_self(item, count_run, &outer_runs[index], NULL, NULL);
}

CASE(finalizers_can_ignore_pointers_to_self)
{
	expect_dropped(new_batch(.each = point_to_self));
	CHECK(total(outer_runs) >= MOST);
}

static void check_data(void *owner, void *data)
{
	CHECK(owner && is_intact(data, ITEM_SIZE));
	outer_runs[0]++;
}

static void make_it_data(struct item *item, size_t index)
{
	slots[index] = GC_malloc(8);
	GC_register_finalizer(slots[index], check_data, item, NULL, NULL);
}

CASE(finalizers_keep_their_data_until_they_have_run)
{
	GC_set_finalize_on_demand(1);

	struct batch *data = new_batch(.each = make_it_data);

	expect_kept(data);
	release_and_collect();
	expect_kept(data);
	CHECK(GC_invoke_finalizers() >= MOST && outer_runs[0] >= MOST);
	expect_dropped(data);
}

static counter notices;

static void notice(void)
{
	notices++;
}

static void check_child(void *item, void *runs)
{
	CHECK(is_intact(((struct item *)item)->first, ITEM_SIZE));
	count_run(item, runs);
}

static void adopt_child(struct item *item, size_t index)
{
	item->first = inner_slots[index];
	GC_register_finalizer_no_order(item, check_child, &outer_runs[index], NULL, NULL);
}

static void check_on_demand(void)
{
	new_batch(.slots = inner_slots);
	new_batch(.slots = slots, .each = adopt_child);
	CHECK(notices == 0 && GC_invoke_finalizers() == 0);

	GC_word before = GC_get_gc_no();

	release_and_collect();
	CHECK(notices == 1 && GC_should_invoke_finalizers());
	expect_kept(new_batch(.slots = slots));
	CHECK(total(outer_runs) == 0 && notices <= GC_get_gc_no() - before);

	size_t count = GC_invoke_finalizers();

	CHECK(count >= MOST && count == total(outer_runs) && !GC_should_invoke_finalizers());
}

CASE(finalizers_wait_for_demand_by_the_calls)
{
	GC_set_finalize_on_demand(1);
	GC_set_java_finalization(1);
	GC_INIT();
	GC_set_finalizer_notifier(notice);
	CHECK(GC_get_finalizer_notifier() == notice && GC_get_finalize_on_demand());
	check_on_demand();
}

CASE(finalizers_wait_for_demand_by_the_variables)
{
	GC_INIT();
	GC_finalize_on_demand = 1;
	GC_java_finalization = 1;
	GC_finalizer_notifier = notice;
	check_on_demand();
}

static void finalize_at_once(void)
{
	CHECK(GC_malloc(100));
	GC_invoke_finalizers();
}

CASE(the_notifier_may_allocate_and_run_finalizers)
{
	GC_set_finalize_on_demand(1);
	GC_set_finalizer_notifier(finalize_at_once);
	new_batch(.each = add_finalizer);
	for (int i = 0; i < 5; i++)
		collect_by_allocating();
	CHECK(total(outer_runs) >= MOST);
}

static void come_back(void *item, void *index)
{
	size_t i = (uintptr_t)index;

	make_garbage(8 * KIB);
	if (i % 50 == 0)
		GC_gcollect();
	inner_slots[i] = item;
	add_finalizer(item, i);
}

static void plan_comeback(struct item *item, size_t index)
{
	GC_register_finalizer(item, come_back, (void *)index, NULL, NULL);
}

CASE(finalizers_may_allocate_collect_resurrect_and_register)
{
	new_batch(.each = plan_comeback);
	collect();
	GC_invoke_finalizers();
	expect_kept(new_batch(.slots = slots));
	CHECK(total(outer_runs) == 0);
	release_and_collect();
	CHECK(total(outer_runs) >= MOST);
}

static pthread_t only_thread;

static void check_thread(void *item, void *runs)
{
	CHECK(pthread_equal(pthread_self(), only_thread));
	count_run(item, runs);
}

static void finalize_on_this_thread(struct item *item, size_t index)
{
	GC_register_finalizer(item, check_thread, &outer_runs[index], NULL, NULL);
}

CASE(finalizers_run_on_the_programs_own_threads)
{
	only_thread = pthread_self();
	new_batch(.each = finalize_on_this_thread);
	collect_by_allocating();
	usleep(20000);
	collect();
	CHECK(total(outer_runs) >= MOST);
}

static void await(void *item)
{
	CHECK(is_intact(item, ITEM_SIZE));
	notices++;
}

CASE(objects_are_announced_when_they_are_queued)
{
	GC_INIT();
	GC_set_await_finalize_proc(await);
	CHECK(GC_get_await_finalize_proc() == await);
	expect_dropped(new_batch(.each = add_finalizer));
	CHECK(notices >= MOST && notices == total(outer_runs));
}

CASE(all_finalizers_can_be_run_at_the_end)
{
	new_batch(.slots = slots, .each = add_finalizer);
	GC_finalize_all();
	CHECK(total(outer_runs) == BATCH);
}

/* The way to wrap a foreign resource: the mark procedure decides what the order is. */
static struct GC_ms_entry *mark_hidden_child(GC_word *object, struct GC_ms_entry *top,
					     struct GC_ms_entry *limit, GC_word unused)
{
	(void)unused;
	return GC_MARK_AND_PUSH(GC_REVEAL_POINTER(object[1]), top, limit, NULL);
}

static unsigned int wrapper_kind;

static void *new_wrapper(size_t size)
{
	return GC_generic_malloc(size, wrapper_kind);
}

static void wrap_inner(struct item *item, size_t index)
{
	item->second = (void *)GC_HIDE_POINTER(inner_slots[index]);
	add_finalizer(item, index);
	GC_register_finalizer(inner_slots[index], count_run, &inner_runs[index], NULL, NULL);
}

CASE(mark_procedures_order_finalizers)
{
	GC_INIT();
	wrapper_kind = GC_new_kind(GC_new_free_list(),
				   GC_MAKE_PROC(GC_new_proc(mark_hidden_child), 0), 0, 1);
	new_batch(.slots = inner_slots);
	new_batch(.slots = slots, .allocate = new_wrapper, .each = wrap_inner);
	release_and_collect();
	CHECK(total(outer_runs) >= MOST && total(inner_runs) == 0);
	collect();
	CHECK(total(inner_runs) >= MOST);
}
