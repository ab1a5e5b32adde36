// SPDX-License-Identifier: MIT
/*
 * Races with a young collection that runs beside the program. It is held at each of its steps,
 * alone and in the middle of a cycle, while the only references to some pairs move to new homes.
 */
#define PGC_SOFTWARE_CARDS
#include "support/cycles.h"
#include "support/sticky.h"

#include "cycle/allocate.h"
#include "space/cells/whiten.h"
#include "thread/background.h"
#include "thread/world.h"

#include <pagegc/inspect.h>
#include <pagegc/runtime.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 300, SPACING = 130, LARGE_COUNT = COUNT * SPACING };

enum home { TYPED, POINTERS, UNTYPED, LARGE, STATIC_DATA, ROOT_RANGE, HANDLE, HOMES };
enum age { OLD, SURVIVING, NEW, AGES };

#define for_each_young_step(step) \
	for (enum step step = STEP_YOUNG_MARK; (step) <= STEP_YOUNG_SWEEP; (step)++)

static bool drops_cards;

/* Roots point straight into the homes, so a marker is through with those at once. */
static struct link **homes[COUNT];
static pgc_handle *handles[COUNT];
static struct link **pairs; /* old, and where they are at first */

static struct link **new_home(enum home home, size_t index)
{
	static struct link *statics[COUNT], **range;

	switch (home) {
	case TYPED:
		return &new_link(0)->next;
	case POINTERS:
		return (struct link **)pgc_new_pointers(30) + index % 30;
	case UNTYPED:
		return (struct link **)pgc_new_untyped(240) + index % 30;
	case LARGE:
		return index ? homes[index - 1] + SPACING : pgc_new_pointers(LARGE_COUNT);
	case STATIC_DATA:
		return &statics[index];
	case ROOT_RANGE:
		if (!range) {
			CHECK((range = calloc(LARGE_COUNT, sizeof(void *))));
			CHECK(pgc_roots_add(range, LARGE_COUNT * sizeof(void *)) == 0);
		}
		return range + index * SPACING;
	default:
		CHECK((handles[index] = handles[index] ?: pgc_handle_new(NULL)));
		return NULL;
	}
}

static void make_homes(enum home home)
{
	for (size_t i = 0; i < COUNT; i++)
		homes[i] = new_home(home, i);
}

static void put(size_t index, struct link *pair)
{
	if (!homes[index])
		pgc_handle_set(handles[index], pair);
	else if (drops_cards || !range_contains(heap_range(), (uintptr_t)homes[index]))
		*homes[index] = pair;
	else
		PGC_STORE(*homes[index], pair);
}

static struct link *get(size_t index)
{
	return homes[index] ? *homes[index] : pgc_handle_get(handles[index]);
}

/* What is dead may be whole until it is swept. */
static void check_alive(const struct link *pair, size_t value)
{
	CHECK(cell_exists((uintptr_t)pair) && cell_exists((uintptr_t)pair->next));
	check_pair(pair, value);
}

static void check_homes(void)
{
	for (size_t i = 0; i < COUNT; i++)
		check_alive(get(i), i);
}

static void fill_pairs(void)
{
	for (size_t i = 0; i < COUNT; i++)
		PGC_STORE(pairs[i], new_pair(i));
}

static void fill_homes(void)
{
	for (size_t i = 0; i < COUNT; i++)
		put(i, new_pair(i));
}

/* Roots are scanned only in pauses, so a stack hides the pairs from a marker. */
static no_inline void take_pairs(struct link *volatile *held)
{
	for (size_t i = 0; i < COUNT; i++) {
		held[i] = pairs[i];
		PGC_STORE(pairs[i], NULL);
	}
}

static no_inline void put_pairs(struct link *volatile *held)
{
	for (size_t i = 0; i < COUNT; i++) {
		put(i, held[i]);
		held[i] = NULL;
	}
}

static no_inline void check_unreached(struct link *volatile *held, const uint64_t *table)
{
	size_t count = 0;

	for (size_t i = 0; i < COUNT; i++)
		count += cell_bit(table, (uintptr_t)held[i]);
	CHECK_AT_LEAST(count, COUNT - STALE_WORDS);
}

/* Ends all collections, and leaves nothing young. The first untyped object would start one. */
static void start_afresh(void)
{
	cycle_hold_at(STEP_NONE);
	CHECK(pgc_new_untyped(1) && (pairs = pgc_new_pointers(COUNT)));
	collect_all();
}

static void collect_overlapping(void *unused)
{
	(void)unused;
	background_exclude();
	collector->collect((struct collection){ SCOPE_YOUNG, "Test", .may_overlap = true });
	background_admit();
}

/*
 * There is one hold, so that of a cycle is given up only once the cycle stands still anyway. By
 * then the marker may have come to its last pause, but no further.
 */
static void ask_for_young(enum step step)
{
	if (!cycle_step())
		cycle_hold_at(step);
	world_exclusive(collect_overlapping, NULL);
	cycle_hold_at(step);
}

/* Runs a young collection, a new one if need be, up to this step. */
static void run_young_to(enum step step)
{
	scrub_stack();
	if (cycle_young_step())
		cycle_hold_at(step);
	else
		ask_for_young(step);
	cycle_complete();
	CHECK(cycle_young_step() == step);
}

/* A cycle that is running stays where it is. */
static void end_young(void)
{
	scrub_stack();
	cycle_hold_at(cycle_step());
	cycle_complete();
	CHECK(!cycle_young_step());
}

static void run_young(void)
{
	run_young_to(STEP_YOUNG_REMARK);
	end_young();
}

/* As after a failed last pause. The marker then harvests and scans what that pause would have. */
static void mark_again(void)
{
	CHECK(cycle_young_step() == STEP_YOUNG_REMARK);
	background_exclude();
	cycle_skip_to(STEP_YOUNG_MARK);
	background_admit();
	run_young_to(STEP_YOUNG_REMARK);
}

/* Begins a young collection. Until its last pause, the marker does not come across the pairs. */
static void hide_closed_pairs(struct link *volatile *held, enum step step)
{
	run_young_to(STEP_YOUNG_MARK);
	take_pairs(held);
	run_young_to(step);
	if (step != STEP_YOUNG_SWEEP)
		check_unreached(held, cells.closed);
}

static void prepare_homes(enum home home, enum age age)
{
	if (age == OLD)
		make_homes(home);
	start_afresh();
	if (age == SURVIVING)
		make_homes(home);
}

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

/* The even homes have closed pairs or their survivors, and the odd ones new pairs. */
static void renew_odd_pairs(void)
{
	for (size_t i = 1; i < COUNT; i += 2)
		put(i, new_pair(i));
}

static void check_now_and_later(void)
{
	end_young();
	check_homes();
	make_garbage(MIB);
	run_young();
	check_homes();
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

static void make_old_pairs(void)
{
	start_afresh();
	run_apart(fill_pairs);
	collect_all();
}

/*
 * With `is_harvested`, a young collection takes the homes' cards at once, so that the old marker
 * has them while it still passes young cells by. The homes are promoted at `promoted_at`, if at
 * all.
 */
static void give_white_pairs_to_young_homes(enum step step, bool is_harvested,
					    enum step promoted_at)
{
	struct link *volatile held[COUNT] = { NULL };
	uint64_t cycles = heap_stats().concurrent_cycles;

	make_old_pairs();
	run_cycle_to(STEP_MARK);
	take_pairs(held);
	run_cycle_to(step);
	if (is_harvested)
		run_young_to(STEP_YOUNG_REMARK);
	check_unreached(held, heap.white);
	make_homes(POINTERS);
	put_pairs(held);
	if (is_harvested) {
		mark_again();
		end_young();
	}
	if (promoted_at) {
		run_cycle_to(promoted_at);
		run_young();
	}
	run_cycle_to(STEP_NONE);
	CHECK(heap_stats().concurrent_cycles == cycles + 1);
	CHECK(cell_is_young((uintptr_t)homes[0]) == !promoted_at);
	check_homes();
}

static void young_objects_hold_white_ones(void)
{
	for (enum step step = STEP_MARK; step <= STEP_REMARK; step++)
		for (int is_harvested = 0; is_harvested < 2; is_harvested++) {
			give_white_pairs_to_young_homes(step, is_harvested, STEP_NONE);
			for (enum step later = step; later <= STEP_REMARK; later++)
				give_white_pairs_to_young_homes(step, is_harvested, later);
		}
}

/* The homes fill a gap that the whitening has passed, and the pairs lie ahead of it. */
static void objects_are_promoted_behind_the_whitening(void)
{
	struct link *volatile held[COUNT] = { NULL };
	size_t marked = 0;

	start_afresh();
	CHECK(pgc_new_pointers(2 * MIB / sizeof(void *)));
	run_apart(fill_pairs);
	collect_all();
	run_cycle_to(STEP_CLEAR_MARKS);
	make_homes(POINTERS);
	take_pairs(held);
	background_exclude();
	CHECK(!cell_whiten(page_number((uintptr_t)homes[COUNT - 1]) + 1));
	background_admit();
	put_pairs(held);
	run_young();
	run_cycle_to(STEP_MARK_START);
	for (size_t i = 0; i < COUNT; i++)
		marked += !cell_bit(heap.white, (uintptr_t)homes[i]) &&
			  cell_bit(heap.white, (uintptr_t)get(i));
	CHECK_AT_LEAST(marked, COUNT / 2);
	run_cycle_to(STEP_NONE);
	check_homes();
}

enum { LIST_LENGTH = 100000 };

static struct item *lists[3], *doomed;

/* Live and dead items alternate, so that the sweeps leave holes in every block. */
static no_inline void make_lists(struct item **live)
{
	for (size_t i = 0; i < LIST_LENGTH; i++)
		CHECK((*live = new_item(*live)) && (doomed = new_item(doomed)));
}

static void allocate_in_sweeps(bool promotes_first)
{
	memset(lists, 0, sizeof(lists));
	prepare_homes(POINTERS, OLD);
	make_lists(&lists[0]);
	collect_all();
	doomed = NULL;
	run_cycle_to(STEP_REMARK);
	make_lists(&lists[1]);
	run_apart(fill_homes);
	run_cycle_to(STEP_SWEEP);
	doomed = NULL;
	run_young_to(STEP_YOUNG_SWEEP);
	CHECK(cells.closed_are_dead && cells.white_are_dead);
	if (promotes_first) {
		end_young();
		CHECK(cells.white_are_dead);
	}
	run_apart(renew_odd_pairs);
	make_lists(&lists[2]);
	end_young();
	run_young();
	run_cycle_to(STEP_NONE);
	make_garbage(MIB);
	check_homes();
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		check_list(lists[i], LIST_LENGTH);
	doomed = NULL;
}

static void allocation_goes_on_in_both_sweeps(void)
{
	allocate_in_sweeps(false);
	allocate_in_sweeps(true);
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

static void ask_until_the_cycle_ends(void *unused)
{
	(void)unused;
	background_exclude();
	for (int i = 0; cycle_step(); i++) {
		CHECK_AT_MOST(i, 100000);
		collector->collect((struct collection){ SCOPE_YOUNG, "Test", .may_overlap = true });
	}
	background_admit();
}

/* As when the cycle's thread gets no CPU: it has no slice, and nobody polls. */
static void young_collections_leave_the_cycle_its_turn(void)
{
	prepare_homes(POINTERS, OLD);
	run_apart(fill_homes);
	cycle_hold_at(STEP_CLEAR_MARKS);
	collect_now(SCOPE_CYCLE, "Test");
	CHECK(cycle_step() == STEP_CLEAR_MARKS);
	cycle_hold_at(STEP_NONE);
	world_exclusive(ask_until_the_cycle_ends, NULL);
	check_now_and_later();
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

#define OVERLAPPING \
	"concurrent-young=always,finalizer-thread=0,young-size=8m,stress=1000000000,log=/dev/null"

/* A guest adds its own barrier. The verifier changes which roots are read, and when. */
static void run_on_each_barrier(void **body)
{
	static const char *const variants[] = {
		OVERLAPPING,
		OVERLAPPING ",verify=1",
		OVERLAPPING ",barrier=software",
		OVERLAPPING ",barrier=software,verify=1",
		OVERLAPPING ",barrier=mprotect",
		OVERLAPPING ",barrier=mprotect,verify=1",
	};

	for (size_t i = 0; i < (in_guest() ? 1 : ARRAY_SIZE(variants)); i++)
		run_with_cycles("sticky", variants[i], (void (*)(void))(*body));
}

static void a_dropped_card_is_noticed(void **unused)
{
	void (*const bodies[])(void) = { closed_objects_move_behind_the_marker,
					 new_objects_outlive_the_next_collection,
					 young_objects_hold_white_ones };

	(void)unused;
	for (size_t i = 0; i < ARRAY_SIZE(bodies); i++) {
		drops_cards = true;

		struct outcome outcome =
			run_child("collector=sticky,heap-max=32m,workers=2,"
				  "marking-trigger=100,barrier=software," OVERLAPPING,
				  bodies[i]);

		drops_cards = false;
		assert_non_null(strstr(outcome.output, "failed: cell"));
	}
}

#define RACE(body)                                                     \
	{                                                              \
#body, run_on_each_barrier, NULL, NULL, (void *)(body) \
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
		RACE(young_objects_hold_white_ones),
		RACE(objects_are_promoted_behind_the_whitening),
		RACE(allocation_goes_on_in_both_sweeps),
		RACE(the_program_outruns_the_marker),
		RACE(a_last_pause_runs_out_of_time),
		RACE(young_collections_leave_the_cycle_its_turn),
		RACE(a_closed_cell_keeps_its_pages),
		cmocka_unit_test(a_dropped_card_is_noticed),
	};

	return run_suite(tests);
}
