// SPDX-License-Identifier: MIT
/* What the collector under libgc.so.1 keeps for finalizers. This program's data is no root. */
#include "support/cells.h"

#include "weak/weak_table.h"
#include "space/cells/revival.h"

int GC_register_long_link(void **link, const void *object);
void GC_set_finalize_on_demand(int value);

enum { LENGTH = 5 };

/* Each handle's procedure reads one slot outside the heap. */
static void *outside[2], **handles[2], *long_link;
static size_t calls, finalized;
static void (*finalize)(void *object);

static void *mark_slot(GC_word *object, void *top, void *limit, GC_word argument)
{
	(void)argument;
	calls++;
	return object[0] ? GC_mark_and_push(*(void **)object[0], top, limit, NULL) : top;
}

static void **new_handle(size_t index)
{
	static int kind;

	if (!kind)
		kind = new_procedure_kind(mark_slot);
	handles[index] = GC_generic_malloc(sizeof(void *), kind);
	*handles[index] = &outside[index];
	return handles[index];
}

static void on_death(void *object, void *data)
{
	(void)data;
	CHECK(is_used(object));
	finalized++;
	if (finalize)
		finalize(object);
}

static void make_finalizable(void)
{
	GC_set_finalize_on_demand(true);
	roots[1] = new_handle(0);
	outside[0] = new_list(LENGTH);
	GC_register_finalizer(roots[1], on_death, NULL, NULL, NULL);
	GC_register_long_link(&long_link, long_link = roots[1]);
}

static void run_one(void)
{
	CHECK(GC_invoke_finalizers() == 1);
}

static void expect_gone_without_a_call(void)
{
	calls = 0;
	collect(SCOPE_YOUNG);
	CHECK(!is_used(handles[0]) && !long_link);
	finish_cycle();
	CHECK(!calls);
}

static void die_young(void)
{
	roots[1] = NULL;
	collect(SCOPE_YOUNG);
}

static void die_in_a_full_pause(void)
{
	collect(SCOPE_YOUNG);
	roots[1] = NULL;
	collect(SCOPE_FULL);
}

static void die_in_a_remark(void)
{
	collect(SCOPE_YOUNG);
	roots[1] = NULL;
	begin_held_cycle();
	finish_cycle();
}

/* It is white as well as revived. */
static void die_as_a_cycle_begins(void)
{
	roots[1] = NULL;
	begin_held_cycle();
}

static void die_and_wait_through_a_cycle(void)
{
	die_as_a_cycle_begins();
	collect(SCOPE_YOUNG);
	finish_cycle();
	collect(SCOPE_FULL);
}

static void (*const deaths[])(void) = { die_young, die_in_a_full_pause, die_in_a_remark,
					die_as_a_cycle_begins, die_and_wait_through_a_cycle };

static no_inline void check_whole(void)
{
	CHECK(is_used(handles[0]) && long_link == handles[0]);
	check_list(outside[0], LENGTH);
}

static void after_each_death(void (*then)(void))
{
	for (size_t i = 0; i < ARRAY_SIZE(deaths); i++) {
		apart(make_finalizable);
		deaths[i]();
		apart(check_whole);
		apart(run_one);
		then();
	}
}

static void the_finalized_are_freed_unscanned(void)
{
	start();
	after_each_death(expect_gone_without_a_call);
}

static void collect_meanwhile(void *object)
{
	void **volatile holder = GC_malloc(sizeof(void *));

	*holder = object;
	collect(SCOPE_YOUNG);
	collect(SCOPE_FULL);
	collect(SCOPE_YOUNG);
	CHECK(*holder == object);
	check_whole();
}

static void a_finalizer_may_collect(void)
{
	finalize = collect_meanwhile;
	the_finalized_are_freed_unscanned();
}

static void **home;

static void resurrect(void *object)
{
	*home = object;
}

static void resurrect_and_collect(void *object)
{
	resurrect(object);
	collect_meanwhile(object);
}

static void renew_list(void)
{
	outside[0] = new_list(LENGTH);
}

static void expect_alive(void)
{
	for (int i = 0; i < 3; i++) {
		collect(SCOPE_YOUNG);
		apart(check_whole);
		apart(renew_list);
	}
	finish_cycle();
	apart(check_whole);
	*home = NULL;
	collect(SCOPE_FULL);
	CHECK(!long_link);
}

static void make_homes(void)
{
	roots[0] = GC_malloc(64 * KIB);
	roots[2] = new_handle(1);
}

static void the_resurrected_live(void)
{
	start();
	apart(make_homes);

	void **homes[] = { (void **)roots[0] + 1000, &outside[1], &roots[3] };

	for (size_t i = 0; i < 2 * ARRAY_SIZE(homes); i++) {
		home = homes[i / 2];
		finalize = i % 2 ? resurrect : resurrect_and_collect;
		after_each_death(expect_alive);
	}
}

static void make_owner(void)
{
	void **owner = GC_malloc(sizeof(void *));

	*owner = roots[1];
	roots[1] = owner;
	GC_register_finalizer(owner, on_death, NULL, NULL, NULL);
}

static void ordered_finalizers_take_turns(void)
{
	start();
	apart(make_finalizable);
	apart(make_owner);
	die_young();
	apart(run_one);
	collect(SCOPE_YOUNG);
	apart(check_whole);
	apart(run_one);
	expect_gone_without_a_call();
}

static void give_owner_a_handle(void)
{
	*(void **)unseen[0] = new_handle(0);
}

static void hide_owner(void)
{
	unseen[0] = roots[1];
	roots[1] = NULL;
}

/* The handle is made during the marking, and so survives it. */
static void a_white_owner_of_a_marked_handle_waits(void)
{
	start();
	GC_set_finalize_on_demand(true);
	apart(make_owner);
	collect(SCOPE_YOUNG);
	apart(hide_owner);
	begin_held_cycle();
	apart(give_owner_a_handle);
	finish_cycle();
	CHECK(!GC_invoke_finalizers());
	begin_held_cycle();
	finish_cycle();
	apart(run_one);
	expect_gone_without_a_call();
}

static void check_data(void *object, void *data)
{
	(void)object;
	check_list(data, LENGTH);
}

static void register_with_new_data(void *object)
{
	GC_register_finalizer(roots[0], check_data, new_list(LENGTH), NULL, NULL);
	collect_meanwhile(object);
}

static void make_plain_home(void)
{
	roots[0] = GC_malloc(64 * KIB);
}

/* Only a record holds the data, and that record is old by the time its object dies. */
static void client_data_outlives_its_revival(void)
{
	start();
	apart(make_plain_home);
	apart(make_finalizable);
	finalize = register_with_new_data;
	die_young();
	apart(run_one);
	collect(SCOPE_YOUNG);
	collect(SCOPE_YOUNG);
	roots[0] = NULL;
	collect(SCOPE_FULL);
	collect(SCOPE_YOUNG);
	collect(SCOPE_FULL);
	apart(run_one);
}

static void *note_visit(GC_word *object, void *top, void *limit, GC_word argument)
{
	(void)limit, (void)argument;
	if (object[0] && !*home)
		*home = object;
	return top;
}

static void make_noting_handle(void)
{
	handles[0] = GC_generic_malloc(sizeof(void *), new_procedure_kind(note_visit));
	*handles[0] = outside;
	GC_register_finalizer_no_order(handles[0], on_death, NULL, NULL, NULL);
}

static void check_noted(void)
{
	CHECK(*home == handles[0] && is_used(handles[0]));
}

/* On a page that is clean when the pause begins, and on one that is dirty. */
static void a_mark_procedure_may_store_its_cell(void)
{
	start();
	GC_set_finalize_on_demand(true);
	for (int round = 0; round < 4; round++) {
		apart(make_plain_home);
		home = roots[0];
		for (int i = 0; i < 4; i++)
			collect(SCOPE_YOUNG);
		apart(make_noting_handle);
		if (round % 2)
			*home = NULL;
		collect(round < 2 ? SCOPE_YOUNG : SCOPE_FULL);
		apart(run_one);
		collect(SCOPE_YOUNG);
		apart(check_noted);
		handles[0][0] = NULL;
	}
}

static void tables_shrink(void)
{
	enum { MANY = 20000, STEP = 1000 };
	struct weak_table table = { 0 };
	size_t recent = 0;

	for (uintptr_t key = 1; key <= MANY; key++)
		weak_table_put(&table, key * 8)->data = key;
	weak_table_age(&table, true, NULL);
	for_each_record(record, &table, false)
		if (record->data % STEP)
			weak_table_remove(&table, record);
	weak_table_put(&table, STEP * sizeof(void *));
	weak_table_shrink(&table);
	CHECK(table.capacity < STEP && table.count == MANY / STEP && weak_table_put(&table, 8));
	for (uintptr_t key = STEP; key <= MANY; key += STEP)
		CHECK(weak_table_find(&table, key * 8)->data == key);
	for_each_record(record, &table, true)
		recent += record->key / 8;
	CHECK(recent == STEP + 1);
}

static void run_body(void **body)
{
	setenv("PAGEGC_OPTIONS", CHECKED, true);
	expect_success(NULL, (void (*)(void)) * body);
}

#define CASE(name) ((struct CMUnitTest){ #name, run_body, .initial_state = (void *)(name) })

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(the_finalized_are_freed_unscanned),
		CASE(a_finalizer_may_collect),
		CASE(the_resurrected_live),
		CASE(ordered_finalizers_take_turns),
		CASE(a_white_owner_of_a_marked_handle_waits),
		CASE(client_data_outlives_its_revival),
		CASE(a_mark_procedure_may_store_its_cell),
		CASE(tables_shrink),
	};

	return run_suite(tests);
}
