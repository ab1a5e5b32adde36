// SPDX-License-Identifier: MIT
/* What the program sees of references while z deals with them beside it. */
#include "support/cycles.h"
#include "support/lifetimes.h"
#include "support/steps.h"

#include "cycle/cycle.h"
#include "heap/object.h"
#include "weak/references.h"
#include "os/os.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Stress poisons what is freed, and at this interval collects nothing. */
#define CHECKED "verify=1,stress=1000000000,finalizer-thread=0,region-size=64k"

static enum step step;
static enum { GOES_ON, FULL_COLLECTION, FORK, ENDINGS } ending;

static struct link **objects;
static pgc_ref **refs, **ephemerons, **phantoms;
static pgc_queue *queue;

static void end_cycle(void (*check)(void))
{
	pid_t child = ending == FORK ? fork() : -1;
	int status;

	scrub_stack();
	pgc_collect_young();
	if (ending == FULL_COLLECTION)
		pgc_collect();
	else if (child)
		run_cycle_to(STEP_NONE);
	check();
	if (!child)
		_exit(0);
	CHECK(ending != FORK || (waitpid(child, &status, 0) == child && status == 0));
}

static void at_each_step(void (*body)(void))
{
	static const enum step steps[] = { STEP_MARK_FINALIZABLE, STEP_CLEAR_REFERENCES,
					   STEP_REMOVE_DEAD };
	/* Emulation is slow, so there each case takes another one of the combinations. */
	static size_t turn = 1;

	for (size_t i = 0; i < ARRAY_SIZE(steps) * ENDINGS; i++) {
		step = steps[i / ENDINGS];
		ending = i % ENDINGS;
		if (!in_guest() || i == turn)
			run_with_cycles("z", CHECKED, body);
	}
	turn = (turn + 1) % (ARRAY_SIZE(steps) * ENDINGS);
}

static HIDDEN void drop_odd_objects(void)
{
	for (size_t i = 1; i < 2 * MANY; i += 2)
		objects[i] = NULL;
}

static HIDDEN void make_refs(size_t first, size_t end)
{
	if (!refs) {
		refs = pgc_new_pointers(2 * MANY);
		ephemerons = pgc_new_pointers(2 * MANY);
		phantoms = pgc_new_pointers(2 * MANY);
		queue = pgc_queue_new();
	}
	for (size_t i = first; i < end; i++) {
		refs[i] = pgc_weak_new(objects[i], queue, NULL);
		ephemerons[i] = pgc_ephemeron_new(objects[i], new_pair(i), NULL, NULL);
		phantoms[i] = pgc_phantom_new(objects[i], queue, NULL);
	}
}

static size_t count_queued(void)
{
	size_t count = 0;

	while (pgc_queue_take(queue, 0))
		count++;
	return count;
}

/* It keeps what it is given, and returns how many read as cleared. */
static HIDDEN size_t read_all(void)
{
	size_t cleared = 0;

	for (size_t i = 0; i < 2 * MANY; i++) {
		struct link *object = pgc_ref_get(refs[i]), *key = pgc_ref_get(ephemerons[i]);
		struct link *value = pgc_ephemeron_value(ephemerons[i]);

		CHECK(!objects[i] || key == objects[i]);
		CHECK((i % 2 || object) && (!object || object == key) && !key == !value);
		if (key) {
			check_pair(key, i);
			check_pair(value, i);
		}
		objects[i] = key;
		cleared += !object;
	}
	return cleared;
}

static size_t cleared_at_first;

static void check_cleared(void)
{
	size_t keys_cleared = 0;

	CHECK(read_all() == cleared_at_first);
	for (size_t i = 0; i < 2 * MANY; i++)
		keys_cleared += !objects[i];
	CHECK(count_queued() == cleared_at_first + keys_cleared);
}

/* Half of the references are old, and half are made just before the last pause. */
static void read_after_mark_end(void)
{
	objects = new_old_pairs(2 * MANY);
	make_refs(0, MANY);
	pgc_collect();
	run_cycle_to(STEP_MARK_START);
	make_refs(MANY, 2 * MANY);
	drop_odd_objects();
	run_cycle_to(step);
	cleared_at_first = read_all();
	CHECK(cleared_at_first > MANY - STALE);
	end_cycle(check_cleared);
}

static void no_getter_resurrects(void **state)
{
	(void)state;
	at_each_step(read_after_mark_end);
}

static size_t finalized;
static pgc_ref **renewed;

static void finalize(void *object, void *index)
{
	size_t i = (uintptr_t)index / 2;

	check_pair(object, i);
	CHECK(!pgc_ref_get(refs[i]) && pgc_ref_get(ephemerons[i]) == object);
	check_pair(pgc_ephemeron_value(ephemerons[i]), i);
	objects[i] = object;
	finalized++;
}

static HIDDEN void add_finalizers(void)
{
	renewed = pgc_new_pointers(2 * MANY);
	for (size_t i = 0; i < 2 * MANY; i++)
		CHECK(pgc_finalizer_new(objects[i], finalize, (void *)(2 * i + 1)));
}

static void check_finalized(void)
{
	pgc_run_finalizers();
	CHECK(finalized == cleared_at_first && count_queued() == finalized);
	for (size_t i = 0; i < 2 * MANY; i++)
		CHECK(objects[i] && pgc_ref_get(renewed[i]) == objects[i]);
}

static void revive(void)
{
	objects = new_old_pairs(2 * MANY);
	make_refs(0, 2 * MANY);
	add_finalizers();
	pgc_collect();
	drop_odd_objects();
	run_cycle_to(step);
	if (step == STEP_MARK_FINALIZABLE) {
		pgc_collect_young();
		CHECK(heap.stage == STAGE_REVIVES && !pgc_run_finalizers());
	}
	/* The keys are all there, though the getter may have to see to that itself. */
	cleared_at_first = read_all();
	CHECK(cleared_at_first > MANY - STALE);
	for (size_t i = 0; i < 2 * MANY; i++) {
		CHECK((renewed[i] = pgc_weak_new(objects[i], NULL, NULL)));
		CHECK(pgc_ref_get(renewed[i]) == objects[i]);
	}
	end_cycle(check_finalized);
}

static void finalizers_revive_keys_but_not_weak_referents(void **state)
{
	(void)state;
	at_each_step(revive);
}

static HIDDEN void make_old_refs_to_young(void)
{
	queue = pgc_queue_new();
	objects = pgc_new_fixed_pointers(2);
	refs = pgc_new_fixed_pointers(MANY);
	objects[0] = pgc_new_bytes(5 * MIB);
	for (size_t i = 0; i < MANY; i++)
		CHECK((refs[i] = pgc_weak_new(objects[0], queue, new_pair(i))));
}

static void check_few_queued(void)
{
	for (size_t count = 0; pgc_queue_take(queue, 0);)
		CHECK(++count < STALE);
}

/* Only a large object stays within reach of young collections while its references grow old. */
static void clear_dead_references(void)
{
	make_old_refs_to_young();
	for (int i = 0; i < 3; i++)
		pgc_collect_young();
	CHECK(region_of((uintptr_t)objects[0])->is_reclaim_candidate);
	memset(refs, 0, MANY * sizeof(void *));
	run_cycle_to(step);
	objects[0] = NULL;
	end_cycle(check_few_queued);
}

static void a_young_collection_enqueues_no_dead_reference(void **state)
{
	(void)state;
	at_each_step(clear_dead_references);
}

static HIDDEN void make_soft_refs(void)
{
	objects = new_old_pairs(2 * MANY);
	refs = pgc_new_pointers(2 * MANY);
	for (size_t i = 0; i < 2 * MANY; i++)
		refs[i] = pgc_soft_new(objects[i], NULL, NULL);
	pgc_collect();
	memset(objects, 0, 2 * MANY * sizeof(void *));
}

static HIDDEN size_t count_soft(size_t first)
{
	size_t count = 0;

	for (size_t i = first; i < 2 * MANY; i += 2)
		count += pgc_ref_get(refs[i]) != NULL;
	return count;
}

static void read_soft_references_late(void)
{
	make_soft_refs();
	usleep(100000);
	run_cycle_to(STEP_REMARK);
	CHECK(count_soft(0) == MANY);
	run_cycle_to(STEP_NONE);
	CHECK(count_soft(0) == MANY && count_soft(1) < STALE);
}

static void a_late_read_keeps_a_soft_referent(void **state)
{
	(void)state;
	run_with_cycles("z", CHECKED ",soft-ms-per-mib=1", read_soft_references_late);
}

static uint64_t hashes[2 * MANY];

static HIDDEN void check_hashes(void)
{
	for (size_t i = 0; i < 2 * MANY; i++) {
		uint64_t hash = objects[i] ? pgc_identity_hash(objects[i]) : hashes[i];

		CHECK(!hashes[i] || hash == hashes[i]);
		hashes[i] = hash;
	}
}

static void drop_hashed_objects(void)
{
	objects = new_old_pairs(2 * MANY);
	check_hashes();
	pgc_collect_young();
	check_hashes();
	drop_odd_objects();
	run_cycle_to(step);
	/* Their entries take the room of those that have gone. */
	for (size_t i = 0; i < MANY; i++)
		CHECK(pgc_identity_hash(new_link(i)));
	check_hashes();
	end_cycle(check_hashes);
}

static void identity_hashes_outlast_their_neighbours(void **state)
{
	(void)state;
	at_each_step(drop_hashed_objects);
}

enum { CROWD = 20000, YOUNG_STRIDE = 2000 };

static HIDDEN void make_crowd_of_refs(void)
{
	objects = pgc_new_fixed_pointers(CROWD);
	refs = pgc_new_fixed_pointers(CROWD);
	queue = pgc_queue_new();
	objects[0] = new_pair(0);
	for (size_t i = 0; i < CROWD; i++)
		CHECK((refs[i] = pgc_weak_new(objects[0], queue, NULL)));
}

static HIDDEN void store_young_pairs(void)
{
	for (size_t i = 0; i < CROWD; i += YOUNG_STRIDE)
		objects[i] = new_pair(i);
}

static size_t pages_scanned_by_young_collection(void)
{
	uint64_t before = pgc_barrier_read_counters(heap.barrier).bytes_scanned;

	scrub_stack();
	pgc_collect_young();
	return (pgc_barrier_read_counters(heap.barrier).bytes_scanned - before) / OS_PAGE_SIZE;
}

static void clear_a_crowd(void)
{
	size_t pages = CROWD * sizeof(struct pgc_ref) / OS_PAGE_SIZE;
	bool refines = !(~pgc_barrier_capabilities(heap.barrier) &
			 (PGC_BARRIER_CONCURRENT | PGC_BARRIER_SELECTIVE));

	make_crowd_of_refs();
	scrub_stack();
	pgc_collect();
	/* The barrier takes a few harvests to see that the pages have gone cold. */
	for (int i = 0; refines && pages_scanned_by_young_collection() > pages / 8; i++)
		CHECK(i < 200);
	objects[0] = NULL;
	run_cycle_to(STEP_CLEAR_REFERENCES);
	store_young_pairs();
	run_cycle_to(STEP_REMOVE_DEAD);
	CHECK(pages_scanned_by_young_collection() < pages / 2 || !refines);
	for (size_t i = 0; i < CROWD; i += YOUNG_STRIDE)
		check_pair(objects[i], i);
	CHECK(count_queued() == CROWD);
}

static void clearing_leaves_few_cards_and_loses_none(void **state)
{
	(void)state;
	run_with_cycles("z", "stress=1000000000,pause-target=100us,young-size=4m", clear_a_crowd);
}

static bool is_over;

/* Each pair is held now and then, and made anew when it is gone. */
static void *race_getters(void *share)
{
	for (size_t n = 0; !READ_ONCE(is_over); n++) {
		size_t i = n * 7 % MANY * 2 + (uintptr_t)share;
		struct link *object = refs[i] ? pgc_ref_get(refs[i]) : NULL;

		if (object) {
			check_pair(object, i);
			check_pair(pgc_ephemeron_value(ephemerons[i]), i);
			CHECK(pgc_ref_get(refs[i]) == object);
			objects[i] = n % 3 ? NULL : object;
			PGC_KEEP_ALIVE(object);
		} else {
			objects[i] = new_pair(i);
			make_refs(i, i + 1);
			pgc_queue_take(queue, 0);
		}
		if (n % 64 == 0)
			usleep(200);
	}
	return NULL;
}

static void run_cycles_against_getters(void)
{
	objects = pgc_new_pointers(2 * MANY);
	make_refs(0, 0);

	pthread_t threads[] = { spawn(race_getters, (void *)0), spawn(race_getters, (void *)1) };

	for (int i = in_guest() ? 3 : 150; i; i--) {
		usleep(1000);
		pgc_collect_concurrently();
	}
	WRITE_ONCE(is_over, true);
	join(threads[0]);
	join(threads[1]);
}

static void getters_race_with_cycles(void **state)
{
	(void)state;
	run_with_cycles("z", "stress=1000000000,region-size=64k", run_cycles_against_getters);
	run_with_cycles("sticky", "stress=1000000000", run_cycles_against_getters);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_getter_resurrects),
		cmocka_unit_test(finalizers_revive_keys_but_not_weak_referents),
		cmocka_unit_test(a_young_collection_enqueues_no_dead_reference),
		cmocka_unit_test(a_late_read_keeps_a_soft_referent),
		cmocka_unit_test(identity_hashes_outlast_their_neighbours),
		cmocka_unit_test(clearing_leaves_few_cards_and_loses_none),
		cmocka_unit_test(getters_race_with_cycles),
	};

	return run_suite(tests);
}
