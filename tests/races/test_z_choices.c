// SPDX-License-Identifier: MIT
/*
 * z's choices fall at random, so that undoing, tenuring in place, partial cycles and deferred
 * re-arming meet each other, and cached roots, references and forks.
 */
#include "support/child.h"
#include "support/cycles.h"
#include "support/population.h"
#include "support/suite.h"

#include "cycle/allocate.h"
#include "policy/policy.h"

#include <pagegc/references.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static unsigned int seed = 1, steps = 20000, threads = 1;
static size_t undone, partial_cycles;

void __real_evacuate_undo(void);
void __real_recent_hand_over(void);

void __wrap_evacuate_undo(void)
{
	__atomic_fetch_add(&undone, 1, __ATOMIC_RELAXED);
	__real_evacuate_undo();
}

void __wrap_recent_hand_over(void)
{
	__atomic_fetch_add(&partial_cycles, 1, __ATOMIC_RELAXED);
	__real_recent_hand_over();
}

uint64_t __wrap_policy_copying_ns(const struct policy *policy, const struct measurements *now)
{
	(void)policy, (void)now;
	return rand_r(&seed) % 4 == 0;
}

size_t __wrap_policy_least_copying(const struct policy *policy)
{
	(void)policy;
	return rand_r(&seed) % (48 * KIB);
}

bool __wrap_policy_has_brief_pause(const struct policy *policy, const struct measurements *now)
{
	(void)policy, (void)now;
	return true;
}

bool __wrap_policy_tenures_in_place(struct policy *policy, bool may)
{
	(void)policy;
	return may && rand_r(&seed) % 3 == 0;
}

bool __wrap_policy_wants_cycle(struct policy *policy, const struct measurements *now, size_t wanted)
{
	(void)policy, (void)now, (void)wanted;
	return rand_r(&seed) % 6 == 0;
}

enum cycle_extent __wrap_policy_choose_extent(struct policy *policy, const struct measurements *now,
					      size_t recent)
{
	(void)policy, (void)now, (void)recent;
	return rand_r(&seed) % 4 ? EXTENT_RECENT : EXTENT_WHOLE;
}

enum holder { LARGE, RANGE, STACK, UNTYPED, MOVABLE, HOLDERS };
enum { PLACES = 512, LARGE_BYTES = 20 * MIB, RANGE_BYTES = 2 * MIB, STACK_BYTES = 256 * KIB };

/* Each place alone holds a pair. Its weak reference has to follow, and its ephemeron another. */
struct world {
	unsigned int seed;
	struct link **holders[MOVABLE], ***movable;
	pgc_ref **weak, **ephemerons;
	uint64_t *values;
};

static struct link **slot_at(const struct world *world, size_t place)
{
	static const size_t bytes[] = { LARGE_BYTES, RANGE_BYTES, STACK_BYTES, 64 * KIB };
	size_t holder = place % HOLDERS, index = place / HOLDERS;

	return holder == MOVABLE ?
		       world->movable[index] :
		       &world->holders[holder][index * (bytes[holder] / sizeof(void *) / PLACES)];
}

static void check_place(const struct world *world, size_t place)
{
	if (!world->values[place])
		return;
	check_pair(*slot_at(world, place), world->values[place]);
	CHECK(pgc_ref_get(world->weak[place]) == (*slot_at(world, place))->next);
	check_pair(pgc_ephemeron_value(world->ephemerons[place]), world->values[place] + 1);
}

static void check_world(const struct world *world)
{
	for (size_t place = 0; place < HOLDERS * PLACES; place++)
		check_place(world, place);
}

#define SWAP(a, b)                     \
	do {                           \
		typeof(a) first = (a); \
		(a) = (b);             \
		(b) = first;           \
	} while (0)

static no_inline void step(struct world *world)
{
	/* Places change at very different rates. */
	size_t place = rand_r(&world->seed) % (HOLDERS * PLACES >> rand_r(&world->seed) % 4),
	       other = rand_r(&world->seed) % (HOLDERS * PLACES);

	check_place(world, place);
	if (rand_r(&world->seed) % 3 == 0) {
		SWAP(*slot_at(world, place), *slot_at(world, other));
		SWAP(world->weak[place], world->weak[other]);
		SWAP(world->ephemerons[place], world->ephemerons[other]);
		SWAP(world->values[place], world->values[other]);
		return;
	}

	struct link *pair = new_pair(world->values[place] = 1 + rand_r(&world->seed));

	if (place % HOLDERS == MOVABLE && other % 4 == 0) {
		struct link **holder = pgc_new_pointers(other % 256 ? 1 + other : 150000);

		CHECK(holder);
		world->movable[place / HOLDERS] = holder;
	}
	*slot_at(world, place) = pair;
	world->weak[place] = pgc_weak_new(pair->next, NULL, NULL);
	world->ephemerons[place] =
		pgc_ephemeron_new(pair, new_pair(world->values[place] + 1), NULL, NULL);
	make_garbage(rand_r(&world->seed) % (16 * KIB));
}

static void go_on_in_child(struct world *world)
{
	pid_t child = fork();

	if (child) {
		await_child(child);
		return;
	}
	for (unsigned int i = 0; i < 600; i++)
		step(world);
	check_world(world);
	_exit(0);
}

static void *work(void *index)
{
	struct link *frame[STACK_BYTES / sizeof(void *)] = { 0 };
	struct world world = { .seed = 16 + (uintptr_t)index };

	world.holders[LARGE] = pgc_new_fixed_pointers(LARGE_BYTES / sizeof(void *));
	world.holders[RANGE] = calloc(1, RANGE_BYTES);
	CHECK(!pgc_roots_add(world.holders[RANGE], RANGE_BYTES));
	world.holders[STACK] = frame;
	world.holders[UNTYPED] = pgc_new_untyped(64 * KIB);
	world.movable = pgc_new_pointers(PLACES);
	for (size_t i = 0; i < PLACES; i++)
		world.movable[i] = pgc_new_pointers(1);
	world.weak = pgc_new_pointers(HOLDERS * PLACES);
	world.ephemerons = pgc_new_pointers(HOLDERS * PLACES);
	world.values = calloc(HOLDERS * PLACES, sizeof(*world.values));
	for (unsigned int i = 0; i < steps || !READ_ONCE(undone) || !READ_ONCE(partial_cycles);
	     i++) {
		unsigned int event = rand_r(&world.seed) % 4000;

		step(&world);
		if (event == 0)
			go_on_in_child(&world);
		else if (event == 1 && i % 4 == 0)
			pgc_collect();
		else if (event < 4)
			collect_now(SCOPE_CYCLE, "Test");
		else if (event < 8)
			check_world(&world);
		else if (event < 16 && index)
			sleep_ms(10);
		else if (event < 32)
			cycle_complete();
	}
	check_world(&world);
	return NULL;
}

static void run(void)
{
	pthread_t others[4] = { 0 };

	for (uintptr_t i = 1; i < threads; i++)
		CHECK(!pthread_create(&others[i], NULL, work, (void *)i));
	work(NULL);
	for (size_t i = 1; i < threads; i++)
		pthread_join(others[i], NULL);
}

/* Stress is for its poison. */
#define OPTIONS "collector=z,heap-max=256m,young-size=1m,region-size=256k,stress=100000,"

static void no_object_is_lost(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success(OPTIONS "workers=1", run);
	threads = 3, steps = 5000;
	expect_success(OPTIONS "workers=2,relocation-limit=100", run);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(no_object_is_lost) };

	return run_suite(tests);
}
