// SPDX-License-Identifier: MIT
/*
 * The collector under libgc.so.1: holds a cycle at its steps, and moves pointers behind the marker.
 * The library's own static data is no root, and here that includes this program's.
 */
#include "support/cells.h"

#include "cycle/nonmoving.h"
#include "trace/gray.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

/* Far enough from a holder's start for a card of its own. */
enum { FAR_SLOT = 1500, HOLDER_WORDS = 2048 };

static size_t finalized;
static int procedure_kind;

/* The first comes back, and the second shows that it would have died. */
static size_t hidden_length = 50;

static void make_two_lists(void)
{
	roots[1] = unseen[0] = new_list(hidden_length);
	roots[2] = unseen[1] = new_list(hidden_length);
}

static void make_white_lists(void)
{
	apart(make_two_lists);
	collect(SCOPE_YOUNG);
	roots[1] = roots[2] = NULL;
	begin_held_cycle();
}

static no_inline void check_only_first_lives(void)
{
	check_list(unseen[0], hidden_length);
	CHECK(!is_used(unseen[1]));
}

/* Each returns a slot of a new object, to which roots[0] points. */

static void **in_small(void)
{
	return roots[0] = GC_malloc(sizeof(void *));
}

static void **in_large(void)
{
	return (void **)(roots[0] = GC_malloc(HOLDER_WORDS * sizeof(void *))) + FAR_SLOT;
}

static void **in_regions_of_its_own(void)
{
	return (void **)(roots[0] = GC_malloc(heap.region_size + MIB)) + heap.region_size / 8 + 1;
}

static void **in_uncollectable(void)
{
	return GC_malloc_uncollectable(sizeof(void *));
}

static void **in_typed_array(void)
{
	const GC_word second_of_three = 2;

	roots[0] = GC_calloc_explicitly_typed(HOLDER_WORDS / 3, 3 * sizeof(void *),
					      GC_make_descriptor(&second_of_three, 3));
	return (void **)roots[0] + FAR_SLOT + 1;
}

static void *mark_outside(GC_word *object, void *top, void *limit, GC_word argument)
{
	(void)argument;
	return object[0] ? GC_mark_and_push(*(void **)object[0], top, limit, NULL) : top;
}

static void **behind_a_mark_procedure(void)
{
	if (!procedure_kind)
		procedure_kind = new_procedure_kind(mark_outside);
	roots[0] = GC_generic_malloc(sizeof(void *), procedure_kind);
	return *(void **)roots[0] = calloc(1, sizeof(void *));
}

static void **among_roots(void)
{
	return &roots[0];
}

static void **(*const holders[])(void) = {
	in_small,	  in_large,	  in_regions_of_its_own,
	in_uncollectable, in_typed_array, behind_a_mark_procedure,
	among_roots
};
static void **(*holder)(void);
static void **slot;

static void make_holder(void)
{
	slot = holder();
}

static void store_first(void)
{
	*slot = unseen[0];
}

static void store_white(void)
{
	CHECK(is_white_cell(unseen[0]) && is_white_cell(unseen[1]));
	store_first();
}

static void make_young_lists(void)
{
	make_two_lists();
	roots[1] = roots[2] = NULL;
}

/* Barriers watch a page again only after it has rested. */
static void make_old_holder(void)
{
	apart(make_holder);
	for (int i = 0; i < 3; i++)
		collect(SCOPE_YOUNG);
}

static void young_into_old(void)
{
	make_old_holder();
	apart(make_young_lists);
	apart(store_first);
	collect(SCOPE_YOUNG);
}

static void white_into_marked(void)
{
	make_old_holder();
	make_white_lists();
	mark_to_the_end();
	apart(store_white);
	finish_cycle();
}

/* The young pauses harvest the card first. */
static void white_into_marked_before_young_pauses(void)
{
	make_white_lists();
	make_old_holder();
	apart(store_white);
	collect(SCOPE_YOUNG);
	collect(SCOPE_YOUNG);
	finish_cycle();
}

static void white_into_young(void)
{
	make_white_lists();
	mark_to_the_end();
	apart(make_holder);
	apart(store_white);
	finish_cycle();
}

static void white_into_young_that_survives_a_pause(void)
{
	make_white_lists();
	apart(make_holder);
	apart(store_white);
	collect(SCOPE_YOUNG);
	finish_cycle();
}

enum { MARK_END = 2, PRE_START_WORLD = 8 };

static void store_at_end_of_pause(int event)
{
	if (event != PRE_START_WORLD)
		return;
	/* As when the pause has assisted the marker, which so has used up the pause's cards. */
	CHECK(cell_cycle_trace());
	apart(store_white);
}

/* The pause finds the page written, so the barrier leaves it open meanwhile. */
static void white_into_marked_by_a_callback(void)
{
	make_old_holder();
	make_white_lists();
	WRITE_ONCE(*slot, NULL);
	GC_set_on_collection_event(store_at_end_of_pause);
	collect(SCOPE_YOUNG);
	GC_set_on_collection_event(NULL);
	finish_cycle();
}

static bool procedure_must_store;

/* On libgc it need push nothing, if the list is still reachable by another way. */
static void *store_when_told(GC_word *object, void *top, void *limit, GC_word argument)
{
	(void)object, (void)limit, (void)argument;
	if (procedure_must_store)
		store_white();
	procedure_must_store = false;
	return top;
}

static void mark_all_that_is_pending(int event)
{
	if (event == PRE_START_WORLD)
		CHECK(cell_cycle_trace());
}

/* The holder's page is clean. A neighbour is not, so the barrier watches both anew afterwards. */
static void settle_holder(void *neighbour)
{
	make_old_holder();
	make_white_lists();
	GC_set_on_collection_event(mark_all_that_is_pending);
	for (int i = 0; i < 3; i++)
		collect(SCOPE_YOUNG);
	GC_set_on_collection_event(NULL);
	WRITE_ONCE(((void **)neighbour)[HOLDER_WORDS / 2], NULL);
}

static void white_into_marked_by_a_mark_procedure(void)
{
	if (!roots[3]) {
		roots[3] = GC_malloc(HOLDER_WORDS * sizeof(void *));
		*(void **)roots[3] =
			GC_generic_malloc(sizeof(void *), new_procedure_kind(store_when_told));
	}
	settle_holder(roots[3]);
	procedure_must_store = true;
	collect(SCOPE_YOUNG);
	CHECK(!procedure_must_store);
	finish_cycle();
}

static void store_at_end_of_marking(int event)
{
	if (event == MARK_END)
		apart(store_white);
}

static void white_into_marked_when_marking_ends(void)
{
	if (!roots[3])
		roots[3] = GC_malloc(HOLDER_WORDS * sizeof(void *));
	settle_holder(roots[3]);
	GC_set_on_collection_event(store_at_end_of_marking);
	collect(SCOPE_YOUNG);
	GC_set_on_collection_event(NULL);
	finish_cycle();
}

static void (*move)(void);

static void move_to_each_holder(void)
{
	start();
	for (size_t i = 0; i < ARRAY_SIZE(holders); i++) {
		holder = holders[i];
		move();
		check_only_first_lives();
		*slot = NULL;
	}
}

static void a_long_list_takes_another_round(void)
{
	hidden_length = 200000;
	holder = in_small;
	start();
	make_old_holder();
	make_white_lists();
	mark_to_the_end();
	apart(store_white);
	CHECK(finish_cycle() > 1);
	check_only_first_lives();
}

static void count_finalized(void *object, void *data)
{
	(void)data;
	check_list(object, hidden_length);
	finalized++;
}

static void *links[2];

static void register_weakly(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		links[i] = unseen[i];
		GC_general_register_disappearing_link(&links[i], unseen[i]);
		GC_register_finalizer(unseen[i], count_finalized, NULL, NULL, NULL);
	}
}

static void read_first_link(void)
{
	CHECK(is_white_cell(links[0]));
	*slot = links[0];
}

static void a_link_that_is_read_during_marking_stays(void)
{
	holder = in_small;
	start();
	make_old_holder();
	make_white_lists();
	apart(register_weakly);
	collect(SCOPE_YOUNG);
	mark_to_the_end();
	apart(read_first_link);
	CHECK(links[1]);
	finish_cycle();
	CHECK(links[0] && !links[1]);
	CHECK(GC_invoke_finalizers() == 1 && finalized == 1);
	collect(SCOPE_FULL);
	check_only_first_lives();
}

/* The marker reads it by a descriptor, which another object in its place could change. */
static void *new_described(void)
{
	return GC_calloc_explicitly_typed(1, sizeof(struct node),
					  GC_make_descriptor((GC_word[]){ 2 }, 2));
}

static void make_small_and_large(void)
{
	roots[0] = unseen[0] = new_described();
	roots[1] = unseen[1] = GC_malloc(heap.region_size);
}

static void free_both_and_allocate(void)
{
	GC_free(unseen[0]);
	GC_free(unseen[1]);
	roots[0] = roots[1] = NULL;
	for (size_t i = 0; i < 2000; i++)
		CHECK(new_described() != unseen[0]);
	CHECK(is_used(unseen[0]) && is_used(unseen[1]));

	void *young = GC_malloc(heap.region_size);

	GC_free(young);
	CHECK(!is_used(young));
}

static void old_cells_that_are_freed_wait_for_the_marker(void)
{
	start();
	apart(make_small_and_large);
	begin_held_cycle();
	apart(free_both_and_allocate);
	finish_cycle();
	collect(SCOPE_FULL);
	CHECK(!is_used(unseen[0]) && !is_used(unseen[1]));
}

static void store_behind_the_marker(void)
{
	holder = in_large;
	start();
	make_old_holder();
	make_white_lists();
	mark_to_the_end();
	apart(store_white);
}

static void a_full_collection_ends_the_cycle(void)
{
	store_behind_the_marker();
	collect(SCOPE_FULL);
	CHECK(!cycle_step() && !cards_are_recorded(&cycle_cards));
	check_only_first_lives();
}

static void parent_and_child_each_finish(void)
{
	store_behind_the_marker();

	pid_t child = fork();

	if (!child) {
		CHECK(!cycle_step() && !cards_are_recorded(&cycle_cards));
		begin_held_cycle();
	}
	finish_cycle();
	check_only_first_lives();
	if (!child)
		_exit(0);
	await_child(child);
}

static void a_fork_handler_may_start_a_cycle(void)
{
	CHECK(pthread_atfork(NULL, NULL, begin_held_cycle) == 0);
	start();

	pid_t child = fork();

	if (!child)
		_exit(!cards_are_recorded(&cycle_cards));
	await_child(child);
}

static void point_past_the_newest(void)
{
	char *newest = GC_malloc(sizeof(struct node));

	roots[0] = newest;
	roots[1] = unseen[0] = (void *)(newest + range_size(cell_around((uintptr_t)newest)));
}

static void a_stale_pointer_revives_no_free_cell(void)
{
	start();
	apart(point_past_the_newest);
	collect(SCOPE_YOUNG);
	CHECK(is_used(roots[0]) && !is_used(unseen[0]));
}

enum { TEETH = 32, COMB_LENGTH = 2 * GRAY_CAPACITY / TEETH + 1000 };

/* The marker follows the first word first, and leaves the teeth on its stack. */
static void make_comb(void)
{
	for (size_t i = 0; i < COMB_LENGTH; i++) {
		void **link = GC_malloc((TEETH + 1) * sizeof(void *));

		link[0] = roots[0];
		roots[0] = link;
		for (size_t tooth = 1; tooth <= TEETH; tooth++)
			link[tooth] = new_list(2);
	}
}

static no_inline void check_comb(void)
{
	size_t length = 0;

	for (void **link = roots[0]; link; link = link[0], length++)
		for (size_t tooth = 1; tooth <= TEETH; tooth++)
			check_list(link[tooth], 2);
	CHECK(length == COMB_LENGTH);
}

static void stacks_overflow_and_the_marker_yields(void)
{
	start();
	apart(make_comb);
	collect(SCOPE_CYCLE);
	for (int i = 0; i < 20 && cycle_step(); i++) {
		usleep(300);
		collect(SCOPE_YOUNG);
	}
	finish_cycle();
	check_comb();
}

static void lose_a_card(void)
{
	holder = in_large;
	start();
	make_old_holder();
	apart(make_young_lists);
	apart(store_first);
	if (!(pgc_barrier_capabilities(heap.barrier) & PGC_BARRIER_SELECTIVE))
		fatal("verify: this barrier has no card to lose");
	CHECK(pgc_barrier_harvest(heap.barrier, cell_page_bitmap(), PGC_HARVEST_REARM) == 0);
	cards_forget_remembered();
	collect(SCOPE_YOUNG);
}

struct scenario {
	const char *options;
	void (*body)(void), (*move)(void);
};

static void run_scenario(void **state)
{
	const struct scenario *scenario = *state;
	char all[256];

	snprintf(all, sizeof(all), ONLY_ASKED_CYCLES ",%s", scenario->options);
	setenv("PAGEGC_OPTIONS", all, true);
	move = scenario->move;
	expect_success(NULL, scenario->body);
}

static void verify_notices_a_lost_card(void **state)
{
	(void)state;
	setenv("PAGEGC_OPTIONS", CHECKED, true);

	struct outcome outcome = run_child(NULL, lose_a_card);

	assert_true(WIFSIGNALED(outcome.status));
	if (strstr(outcome.output, "no card to lose"))
		skip();
	assert_non_null(strstr(outcome.output, "was reachable, and has been freed"));
}

#define SCENARIO(name, ...)                                              \
	{                                                                \
#name, run_scenario, .initial_state = &(struct scenario) \
		{                                                        \
			__VA_ARGS__                                      \
		}                                                        \
	}
#define MOVE(name) SCENARIO(name, CHECKED, move_to_each_holder, name)
#define CASE(name, options) SCENARIO(name, options, name, NULL)

int main(void)
{
	const struct CMUnitTest tests[] = {
		MOVE(young_into_old),
		MOVE(white_into_marked),
		MOVE(white_into_marked_before_young_pauses),
		MOVE(white_into_marked_by_a_callback),
		/* The verifier would call the procedure before the pause's harvest, and would
		 * take the listener's store for the collector's. */
		SCENARIO(white_into_marked_by_a_mark_procedure, "heap-max=256m",
			 move_to_each_holder, white_into_marked_by_a_mark_procedure),
		SCENARIO(white_into_marked_when_marking_ends, "heap-max=256m", move_to_each_holder,
			 white_into_marked_when_marking_ends),
		MOVE(white_into_young),
		MOVE(white_into_young_that_survives_a_pause),
		CASE(a_long_list_takes_another_round,
		     "pause-target=100us,young-size=32m,heap-min=64m"),
		CASE(a_link_that_is_read_during_marking_stays, CHECKED),
		CASE(old_cells_that_are_freed_wait_for_the_marker, "verify=1"),
		CASE(a_full_collection_ends_the_cycle, CHECKED),
		CASE(parent_and_child_each_finish, CHECKED),
		CASE(a_fork_handler_may_start_a_cycle, CHECKED),
		CASE(a_stale_pointer_revives_no_free_cell, "verify=1"),
		CASE(stacks_overflow_and_the_marker_yields, "young-size=32m,workers=1"),
		CASE(stacks_overflow_and_the_marker_yields,
		     "young-size=32m,workers=3,concurrent-workers=2"),
		cmocka_unit_test(verify_notices_a_lost_card),
	};

	return run_suite(tests);
}
