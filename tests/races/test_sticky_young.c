// SPDX-License-Identifier: MIT
/* Races with a young collection that runs beside the program. */
#include "support/held_young.h"

#include <pagegc/inspect.h>
#include <pagegc/runtime.h>

#include <unistd.h>

static void move_closed_pairs(enum home home, enum age age, bool marks_again)
{
	struct link *volatile held[COUNT] = { NULL };

	prepare_homes(home, age);
	run_apart(fill_pairs);
	hide_closed_pairs(held, STEP_YOUNG_REMARK);
	if (age == NEW)
		make_homes(home);
	put_pairs(held);
	if (marks_again)
		mark_again();
	end_young();
	check_homes();
}

/* The last of the new homes lie in a block that is still claimed. */
static void closed_objects_move_behind_the_marker(void)
{
	for (enum home home = 0; home < HOMES; home++)
		for (enum age age = 0; age < (home < STATIC_DATA ? AGES : 1); age++) {
			move_closed_pairs(home, age, false);
			move_closed_pairs(home, age, true);
		}
}

static void store_new_pairs(enum home home, enum age age, enum step step)
{
	prepare_homes(home, age);
	run_young_to(step);
	run_apart(fill_homes);
	end_young();
	CHECK(cell_bit(cells.young, (uintptr_t)get(0)));
	run_young();
	CHECK(!cell_is_young((uintptr_t)get(0)));
	check_homes();
}

static void new_objects_outlive_the_next_collection(void)
{
	for (enum home home = 0; home < HOMES; home++)
		for (enum age age = 0; age < (home < STATIC_DATA ? NEW : 1); age++)
			for_each_young_step(step)
				store_new_pairs(home, age, step);
}

static uintptr_t addresses[COUNT];

/* Stress has cells cleared one at a time, so those after the first are yet to be. */
static no_inline void leave_in_claimed_block(struct link *volatile *held)
{
	enum { SLOTS = 10 };
	struct link **first = pgc_new_pointers(SLOTS), **stale = first + cell_size_of(first) / 8;

	CHECK(cells.blocks[page_number((uintptr_t)(stale + COUNT))].is_claimed);
	for (size_t i = 0; i < COUNT; i++) {
		CHECK(cell_bit(cells.young, (uintptr_t)&stale[i]));
		addresses[i] = disguise((uintptr_t)held[i]);
		PGC_STORE(stale[i], held[i]);
		held[i] = NULL;
	}
}

static void stale_words_of_claimed_blocks_keep_nothing(void)
{
	struct link *volatile held[COUNT] = { NULL };

	start_afresh();
	run_apart(fill_pairs);
	hide_closed_pairs(held, STEP_YOUNG_REMARK);
	leave_in_claimed_block(held);
	mark_again();
	end_young();
	CHECK_AT_MOST(count_allocated(addresses, COUNT), STALE_WORDS);
}

/* All that can be attached to a pair. The even ones stay alive, and the odd ones die. */
static struct attachments {
	pgc_ref *weak, *ephemeron;
	uint64_t hash;
	bool is_finalized, is_unloaded;
} attached[COUNT];

static void finalize(void *pair, void *data)
{
	check_alive(data, COUNT);
	check_alive(pair, ~((struct link *)pair)->value);
	attached[~((struct link *)pair)->value].is_finalized = true;
}

static void unload(void *own)
{
	((struct attachments *)own)->is_unloaded = true;
}

static no_inline void attach(struct link *volatile *to)
{
	for (size_t i = 0; i < COUNT; i++) {
		struct attachments *own = &attached[i];
		pgc_loader *loader = pgc_loader_new(unload, own);
		const pgc_type *type = pgc_loader_define(
			loader, &(struct pgc_layout){ .name = "loaded", .size = 32 });

		CHECK(loader && type);
		PGC_STORE(to[i]->next->next, pgc_new(type));
		PGC_KEEP_ALIVE(loader);
		*own = (struct attachments){
			.weak = pgc_weak_new(to[i], NULL, NULL),
			.ephemeron = pgc_ephemeron_new(to[i], new_pair(COUNT), NULL, NULL),
			.hash = pgc_identity_hash(to[i]),
		};
		CHECK(own->weak && own->ephemeron &&
		      pgc_finalizer_new(to[i], finalize, new_pair(COUNT)));
	}
}

static void check_attachments(void)
{
	pgc_run_finalizers();
	for (size_t i = 0; i < COUNT; i += 2) {
		const struct attachments *own = &attached[i];
		struct link *pair = get(i);

		check_alive(pair, i);
		CHECK(!own->is_finalized && !own->is_unloaded);
		CHECK(pgc_ref_get(own->weak) == pair && pgc_ref_get(own->ephemeron) == pair);
		check_alive(pgc_ephemeron_value(own->ephemeron), COUNT);
		CHECK(pgc_identity_hash(pair) == own->hash);
		CHECK(cell_exists((uintptr_t)pgc_type_loader(pgc_type_of(pair->next->next))));
		CHECK(!strcmp(pgc_type_name(pgc_type_of(pair->next->next)), "loaded"));
	}
}

/* Where a weak reference is older than the collection, it is how the program comes by its pair. */
static no_inline void keep_even_pairs(struct link *volatile *held, bool reads_references)
{
	for (size_t i = 0; i < COUNT; i++) {
		if (i % 2 == 0)
			put(i, reads_references ? pgc_ref_get(attached[i].weak) : held[i]);
		held[i] = NULL;
	}
}

static void race_with_attachments(enum step step, bool attaches_before)
{
	struct link *volatile held[COUNT] = { NULL };
	size_t gone = 0;

	prepare_homes(TYPED, OLD);
	run_apart(fill_pairs);
	if (attaches_before)
		attach(pairs);
	hide_closed_pairs(held, step);
	if (!attaches_before)
		attach(held);
	keep_even_pairs(held, attaches_before);
	end_young();
	run_apart(check_attachments);
	run_young();
	for (int i = 0; i < 3; i++) {
		run_apart(check_attachments);
		collect_all();
	}
	for (size_t i = 1; i < COUNT; i += 2)
		gone += attached[i].is_finalized && attached[i].is_unloaded &&
			!pgc_ref_get(attached[i].weak) && !pgc_ref_get(attached[i].ephemeron);
	CHECK_AT_LEAST(gone, COUNT / 2 - STALE_WORDS);
}

/* In a child each, since the callbacks of one race must not come in the next. */
static void references_finalizers_and_loaders(void)
{
	for_each_young_step(step)
		for (int attaches_before = 0; attaches_before < 2; attaches_before++) {
			pid_t child = fork();

			if (!child) {
				race_with_attachments(step, attaches_before);
				_exit(0);
			}
			await_child(child);
		}
}

/* The pairs are at the array's start before it is resized, and at its end afterwards. */
static no_inline void resize_with_pairs(struct link **array, size_t count,
					struct link *volatile *held)
{
	for (size_t i = 0; i < COUNT / 2; i++)
		PGC_STORE(array[i], held[i]);
	CHECK((array = pgc_realloc(array, count * sizeof(void *))));
	/* Or a pointer to its end would not keep its start. */
	CHECK(cell_bit(cells.closed, (uintptr_t)array) ==
	      cell_bit(cells.closed, (uintptr_t)&array[count - 1]));
	for (size_t i = 0; i < COUNT; i++) {
		homes[i] = i < COUNT / 2 ? &array[i] : &array[count - COUNT + i];
		if (i >= COUNT / 2)
			put(i, held[i]);
		held[i] = NULL;
	}
}

static struct link ***keeper;

/* In a frame of its own, so that no root leads the marker to it. */
static no_inline void keep_new_array(size_t count)
{
	PGC_STORE(*keeper, pgc_new_pointers(count));
}

static void resize(size_t from, size_t to, enum age age, enum step step)
{
	struct link *volatile held[COUNT] = { NULL };
	struct link **volatile array = NULL;

	memset(homes, 0, sizeof(homes));
	keeper = pgc_new_pointers(1);
	if (age == OLD)
		keep_new_array(from);
	start_afresh();
	run_apart(fill_pairs);
	if (age == SURVIVING)
		keep_new_array(from);
	run_young_to(STEP_YOUNG_MARK);
	array = age == NEW ? pgc_new_pointers(from) : *keeper;
	PGC_STORE(*keeper, NULL);
	hide_closed_pairs(held, step);
	resize_with_pairs(array, to, held);
	array = NULL;
	end_young();
	check_homes();
	run_young();
	check_homes();
}

static void arrays_are_resized(void)
{
	for_each_young_step(step)
		for (enum age age = 0; age < AGES; age++) {
			resize(COUNT, LARGE_COUNT, age, step);
			resize(LARGE_COUNT, 3 * LARGE_COUNT, age, step);
			resize(3 * LARGE_COUNT, LARGE_COUNT, age, step);
		}
}

static void fork_and_go_on(void)
{
	pid_t child = fork();

	if (!child) {
		check_now_and_later();
		_exit(0);
	}
	await_child(child);
}

static void inspect(void)
{
	struct pgc_histogram *histogram = pgc_histogram_take();
	size_t links = 0;

	CHECK(histogram);
	for (size_t i = 0; i < histogram->row_count; i++)
		if (!strcmp(histogram->rows[i].type, "link"))
			links += histogram->rows[i].objects;
	CHECK_BETWEEN(links, 2 * COUNT, 2 * (COUNT + STALE_WORDS));
	free(histogram);
}

static void find_path(void)
{
	struct pgc_path *path = pgc_path_find(pgc_weak_new(get(0)->next, NULL, NULL));

	CHECK(path && path->step_count);
	free(path);
}

/* The collection is held, so its garbage is free only if allocation ends it. */
static void fill_heap(void)
{
	enum { PIECE = 64 * KIB, PIECES = 32 * MIB / PIECE };
	void **pieces = pgc_new_pointers(PIECES);
	size_t count = 0;

	for (void *piece; (piece = pgc_new_bytes(PIECE - 1)); count++)
		PGC_STORE(pieces[count], piece);
	CHECK_AT_LEAST(count, PIECES * 7 / 8);
	memset(pieces, 0, PIECES * sizeof(void *));
	/* Young collections overlap again once one has seen that there is room. */
	collect_all();
	collect_young();
}

static void interrupt(void (*interruption)(void), enum step step)
{
	struct link *volatile held[COUNT] = { NULL };

	prepare_homes(POINTERS, OLD);
	run_apart(fill_pairs);
	make_garbage(interruption == fill_heap ? 6 * MIB : 64 * KIB);
	hide_closed_pairs(held, step);
	put_pairs(held);
	run_apart(renew_odd_pairs);
	CHECK(cycle_young_step() == step);
	run_apart(interruption);
	CHECK(!cycle_young_step() || interruption == fork_and_go_on);
	check_now_and_later();
}

static void other_work_comes_at_each_step(void)
{
	void (*const interruptions[])(
		void) = { fork_and_go_on, pgc_collect, pgc_collect_young, pgc_collect_concurrently,
			  inspect,	  find_path,   fill_heap };

	for (size_t i = 0; i < ARRAY_SIZE(interruptions); i++)
		for_each_young_step(step)
			interrupt(interruptions[i], step);
}

enum { LONG_LIST = 200000 };

static no_inline void make_long_list(void)
{
	struct item *list = new_item(NULL);

	addresses[0] = disguise((uintptr_t)list);
	for (size_t i = 1; i < LONG_LIST; i++)
		list = new_item(list);
	PGC_STORE(pairs[0], (void *)list);
}

static no_inline void take_long_list(struct item *volatile *held)
{
	*held = (void *)pairs[0];
	PGC_STORE(pairs[0], NULL);
}

static void hide_long_list(struct item *volatile *held)
{
	prepare_homes(POINTERS, OLD);
	run_apart(make_long_list);
	run_young_to(STEP_YOUNG_MARK);
	take_long_list(held);
	run_young_to(STEP_YOUNG_REMARK);
}

/* The list is more than a last pause has time for. After the first try, the program helps. */
static void the_program_outruns_the_marker(void)
{
	struct item *volatile held = NULL;

	hide_long_list(&held);
	CHECK(cell_bit(cells.closed, (uintptr_t)held));
	cycle_hold_at(STEP_YOUNG_MARK);
	cycle_poll();
	run_apart(fill_homes);
	while (cell_bit(cells.closed, disguise(addresses[0])) && !cells.closed_are_dead) {
		ask_for_young(STEP_YOUNG_SWEEP);
		run_apart(renew_odd_pairs);
	}
	check_now_and_later();
	check_list(held, LONG_LIST);
}

static unsigned int tries_without_time;

uint64_t __real_policy_short_pause_ns(const void *model, uint64_t round_ns, unsigned int tries);

uint64_t __wrap_policy_short_pause_ns(const void *model, uint64_t round_ns, unsigned int tries)
{
	if (!tries_without_time)
		return __real_policy_short_pause_ns(model, round_ns, tries);
	tries_without_time--;
	return 0;
}

/* The pause marks the head of the list, and must leave the rest to be found. */
static void a_last_pause_runs_out_of_time(void)
{
	struct item *volatile held = NULL;

	hide_long_list(&held);
	tries_without_time = 1;
	cycle_hold_at(STEP_YOUNG_MARK);
	cycle_poll();
	CHECK(!tries_without_time && cycle_young_step() == STEP_YOUNG_MARK);
	CHECK(!cell_bit(cells.closed, (uintptr_t)held));
	CHECK_AT_LEAST(bitmap_count(cells.closed, 0, cells.page_limit * PAGE_GRANULES),
		       LONG_LIST / 2);
	run_apart(fill_homes);
	tries_without_time = 3;
	check_now_and_later();
	CHECK(!tries_without_time);
	check_list(held, LONG_LIST);
}

/* Its new pages would not be closed, so a pointer into those would not keep it. */
static void a_closed_cell_keeps_its_pages(void)
{
	keeper = pgc_new_pointers(1);
	start_afresh();
	keep_new_array(LARGE_COUNT);
	run_young_to(STEP_YOUNG_MARK);

	struct range cell = cell_around((uintptr_t)*keeper);

	CHECK(cell_bit(cells.closed, cell.start));
	CHECK(!cell_page_of(cell.end)->granules);
	CHECK(pgc_realloc(*keeper, range_size(cell) + OS_PAGE_SIZE) != (void *)cell.start);
	end_young();
}

static void a_dropped_card_is_noticed(void **unused)
{
	(void)unused;
	expect_dropped_card_noticed(closed_objects_move_behind_the_marker);
	expect_dropped_card_noticed(new_objects_outlive_the_next_collection);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RACE(closed_objects_move_behind_the_marker),
		RACE(new_objects_outlive_the_next_collection),
		RACE(stale_words_of_claimed_blocks_keep_nothing),
		RACE(references_finalizers_and_loaders),
		RACE(arrays_are_resized),
		RACE(other_work_comes_at_each_step),
		RACE(the_program_outruns_the_marker),
		RACE(a_last_pause_runs_out_of_time),
		RACE(a_closed_cell_keeps_its_pages),
		cmocka_unit_test(a_dropped_card_is_noticed),
	};

	return run_suite(tests);
}
