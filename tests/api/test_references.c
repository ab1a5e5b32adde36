// SPDX-License-Identifier: MIT
/* Weak, soft and phantom references, ephemerons, queues and the weak-keyed table. */
#include "support/cycles.h"
#include "support/lifetimes.h"
#include "support/steps.h"

#include "heap/heap.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef pgc_ref *ref_maker(void *object, pgc_queue *queue, void *data);

static struct link **objects;
static pgc_ref **refs;
static pgc_queue *queue;

/* Each reference's data is a link with its index. */
static HIDDEN void make_refs(ref_maker *make)
{
	objects = pgc_new_pointers(2 * MANY);
	refs = pgc_new_pointers(2 * MANY);
	queue = pgc_queue_new();
	for (size_t i = 0; i < 2 * MANY; i++) {
		objects[i] = new_pair(i);
		CHECK((refs[i] = make(objects[i], queue, new_link(i))));
	}
	age_objects();
}

static void drop_odd_objects(void)
{
	for (size_t i = 1; i < 2 * MANY; i += 2)
		objects[i] = NULL;
	collect_dropped();
}

/* Returns how many came. Only odd ones may, each once. */
static HIDDEN size_t take_all(void)
{
	bool seen[2 * MANY] = { false };
	size_t count = 0;

	for (pgc_ref *ref; (ref = pgc_queue_take(queue, 0)); count++) {
		uint64_t index = ((struct link *)pgc_ref_data(ref))->value;

		CHECK(index % 2 && !seen[index] && ref == refs[index] && !pgc_ref_get(ref));
		seen[index] = true;
	}
	CHECK(errno == EAGAIN);
	return count;
}

static HIDDEN size_t count_cleared(void)
{
	size_t cleared = 0;

	for (size_t i = 0; i < 2 * MANY; i++) {
		struct link *object = pgc_ref_get(refs[i]);

		CHECK(!objects[i] || object == objects[i]);
		if (object)
			check_pair(object, i);
		cleared += !object;
	}
	return cleared;
}

static void weak_references_follow_or_clear(void)
{
	make_refs(pgc_weak_new);
	drop_odd_objects();

	size_t cleared = count_cleared();

	CHECK(cleared > MANY - STALE && take_all() == cleared);
	collect_dropped();
	CHECK(take_all() == count_cleared() - cleared);
}

static void phantom_references_only_reach_their_queue(void)
{
	make_refs(pgc_phantom_new);
	CHECK(!pgc_ref_get(refs[0]));
	drop_odd_objects();
	CHECK(take_all() > MANY - STALE);
}

static void dropped_and_cleared_references_are_not_enqueued(void)
{
	make_refs(pgc_weak_new);
	for (size_t i = 1; i < 2 * MANY; i += 4) {
		pgc_ref_clear(refs[i]);
		CHECK(!pgc_ref_get(refs[i]));
		refs[i + 2] = NULL;
	}
	drop_odd_objects();

	size_t came = 0;

	for (pgc_ref *ref; (ref = pgc_queue_take(queue, 0)); came++)
		CHECK(((struct link *)pgc_ref_data(ref))->value % 4 == 3);
	CHECK(came < STALE);
}

static void soft_references_stay_while_there_is_room(void)
{
	make_refs(pgc_soft_new);
	drop_odd_objects();
	collect_dropped();
	CHECK(count_cleared() == 0 && take_all() == 0);
}

/* With 16 MiB free, they may go unread for about 0.3 s. */
static void soft_references_clear_by_age(void)
{
	make_refs(pgc_soft_new);
	usleep(400000);
	for (size_t i = 0; i < 2 * MANY; i++)
		objects[i] = NULL;

	pgc_ref *fresh = pgc_soft_new(new_pair(7), NULL, NULL);
	struct timespec before, after;

	clock_gettime(CLOCK_MONOTONIC, &before);
	CHECK(pgc_ref_get(fresh) && pgc_ref_get(refs[2]));
	collect_dropped();
	clock_gettime(CLOCK_MONOTONIC, &after);
	CHECK(count_cleared() > 2 * MANY - STALE);
	/* Unless the machine held this thread up. */
	if ((after.tv_sec - before.tv_sec) * 1000 + (after.tv_nsec - before.tv_nsec) / 1000000 <
	    200)
		check_pair(pgc_ref_get(refs[2]), 2);
}

static void soft_references_clear_before_allocation_fails(void)
{
	refs = pgc_new_pointers(MANY);
	for (size_t i = 0; i < MANY; i++) {
		void *block = pgc_new_bytes(i % 2 ? 20 * KIB : 100 * KIB);

		CHECK(block && (refs[i] = pgc_soft_new(block, NULL, NULL)));
	}
	CHECK(pgc_ref_get(refs[MANY - 1]));
	CHECK(pgc_new_bytes(2 * MIB));
}

/* Each value refers to its own key. */
static pgc_ref *new_ephemeron(void *key, pgc_queue *to, void *data)
{
	struct link *value = new_link(77);

	value->next = key;
	return pgc_ephemeron_new(key, value, to, data);
}

static void a_value_does_not_keep_its_key(void)
{
	make_refs(new_ephemeron);
	drop_odd_objects();
	CHECK(count_cleared() > MANY - STALE && take_all() > MANY - STALE);
	for (size_t i = 0; i < 2 * MANY; i++) {
		struct link *key = pgc_ref_get(refs[i]), *value = pgc_ephemeron_value(refs[i]);

		CHECK(key ? value->value == 77 && value->next == key : !value);
	}
}

enum { CHAINS = 100, LINKS = 30 };

/* Each value is the next key, and the ephemerons are made in the order that is worst for rounds. */
static HIDDEN void make_chains(void)
{
	objects = pgc_new_pointers(CHAINS);
	refs = pgc_new_pointers(CHAINS * LINKS);
	for (size_t chain = 0; chain < CHAINS; chain++) {
		struct link *key = new_pair(LINKS);

		for (size_t i = LINKS; i--;) {
			struct link *value = key;

			/* Some keys are large, which a young collection traces in its own way. */
			key = chain < 2 && i % 10 == 5 ? pgc_new_bytes(40 * KIB) : new_pair(i);
			CHECK((refs[chain * LINKS + i] =
				       pgc_ephemeron_new(key, value, NULL, NULL)));
		}
		objects[chain] = key;
	}
}

static void chains_of_ephemerons_resolve(void)
{
	size_t whole = 0;

	make_chains();
	age_objects();
	for (size_t chain = 3; chain < CHAINS; chain += 2)
		objects[chain] = NULL;
	collect_dropped();
	for (size_t chain = 0; chain < CHAINS; chain++) {
		struct link *key = objects[chain];

		for (size_t i = 0; key && i < LINKS; i++) {
			CHECK(pgc_ref_get(refs[chain * LINKS + i]) == key);
			key = pgc_ephemeron_value(refs[chain * LINKS + i]);
		}
		if (objects[chain])
			check_pair(key, LINKS);
		whole += pgc_ref_get(refs[chain * LINKS + LINKS - 1]) != NULL;
	}
	CHECK(whole < CHAINS / 2 + STALE / 2);
}

/* Each reference is reachable only through the one before. */
static HIDDEN pgc_ref *nest_references(void *key)
{
	void *inner = new_pair(5);

	for (int i = 0; i < LINKS; i++)
		inner = i % 2 ? pgc_soft_new(inner, NULL, NULL) :
				pgc_ephemeron_new(key, inner, NULL, NULL);
	return inner;
}

static void references_reached_late_are_processed(void)
{
	struct link *key = new_link(0);
	void *inner = nest_references(key);

	age_objects();
	collect_dropped();
	for (int i = LINKS; i--;)
		inner = i % 2 ? pgc_ref_get(inner) : pgc_ephemeron_value(inner);
	check_pair(inner, 5);
	PGC_KEEP_ALIVE(key);
}

static uint64_t hash_text(const void *text)
{
	uint64_t hash = 0;

	for (const char *at = text; *at; at++)
		hash = hash * 31 + *at;
	return hash;
}

static bool same_text(const void *a, const void *b)
{
	return !strcmp(a, b);
}

static char *intern(pgc_table *pool, size_t number)
{
	char *text = pgc_new_bytes(24);

	CHECK(text);
	snprintf(text, 24, "%zu", number);
	return pgc_table_intern(pool, text);
}

static HIDDEN void fill_tables(pgc_table *pool, pgc_table *by_identity)
{
	objects = pgc_new_pointers(2 * MANY);
	for (size_t i = 0; i < 2 * MANY; i++) {
		objects[i] = (struct link *)intern(pool, i);
		CHECK(pgc_table_put(by_identity, objects[i], new_pair(0)) == 0);
		CHECK(pgc_table_put(by_identity, objects[i], new_pair(i)) == 0);
	}
}

static void tables_keep_entries_as_long_as_their_keys(void)
{
	pgc_table *pool = pgc_table_new(hash_text, same_text), *table = pgc_table_new(NULL, NULL);
	size_t listed = 0;

	fill_tables(pool, table);
	CHECK(pgc_table_count(pool) == 2 * MANY && pgc_table_count(table) == 2 * MANY);
	age_objects();
	drop_odd_objects();
	CHECK(pgc_table_count(pool) < MANY + STALE && pgc_table_count(table) < MANY + STALE);
	for (size_t i = 0; i < 2 * MANY; i += 2) {
		CHECK(intern(pool, i) == (char *)objects[i]);
		check_pair(pgc_table_get(table, objects[i]), i);
	}
	for (void **key = pgc_table_keys(table); *key; key++)
		listed += pgc_table_get(table, *key) != NULL;
	CHECK(listed >= MANY && listed == pgc_table_count(table));

	/* A key to look up need not be an object. */
	CHECK(pgc_table_put(pool, intern(pool, 4), (void *)9) == 0 &&
	      pgc_table_get(pool, "4") == (void *)9);
	CHECK(pgc_table_remove(pool, "4") && !pgc_table_remove(pool, "4") &&
	      !pgc_table_get(pool, "4"));
	CHECK(!pgc_table_get(table, new_link(0)));
}

static void *intern_in_turn(void *pool)
{
	for (size_t i = 0; i < (in_guest() ? 2000 : 30000); i++) {
		char *held = intern(pool, i % 997);

		CHECK(held && intern(pool, i % 997) == held);
		if (i % 5000 == 1999)
			(i % 2 ? pgc_collect_concurrently : pgc_collect)();
	}
	return NULL;
}

static int hash_entered[2], hash_may_end[2];

static uint64_t hash_slowly(const void *key)
{
	char byte = 0;

	if (!strcmp(key, "slow"))
		CHECK(write(hash_entered[1], &byte, 1) == 1 &&
		      read(hash_may_end[0], &byte, 1) == 1);
	return hash_text(key);
}

static void *look_up_slowly(void *table)
{
	return pgc_table_get(table, "slow");
}

static void a_child_uses_a_table_that_was_locked(void)
{
	pgc_table *table = pgc_table_new(hash_slowly, same_text);
	char *key = pgc_new_bytes(1), byte;

	CHECK(!pipe(hash_entered) && !pipe(hash_may_end) && !pgc_table_put(table, key, key));

	pthread_t holder = spawn(look_up_slowly, table);

	CHECK(read(hash_entered[0], &byte, 1) == 1);

	pid_t child = fork();

	if (!child)
		_exit(pgc_table_get(table, "") != key || !pgc_table_remove(table, key));
	await_child(child);
	CHECK(write(hash_may_end[1], &byte, 1) == 1 && !join(holder));
	CHECK(pgc_table_get(table, "") == key);
}

static void threads_share_a_pool(void)
{
	pgc_table *pool = pgc_table_new(hash_text, same_text);
	pthread_t first = spawn(intern_in_turn, pool), second = spawn(intern_in_turn, pool);

	intern_in_turn(pool);
	join(first);
	join(second);
}

static pgc_table *cache;
static void **ballast;

static HIDDEN size_t fill_heap(void)
{
	size_t count = 0;

	ballast = pgc_new_pointers(4 * KIB);
	while ((ballast[count] = pgc_new_bytes(KIB)))
		count++;
	return count;
}

static void a_table_that_cannot_grow_stops_trying(void)
{
	enum { KEYS = 16384 };

	cache = pgc_table_new(NULL, NULL);
	objects = pgc_new_pointers(KEYS + 1);
	for (size_t i = 0; i <= KEYS; i++)
		objects[i] = pgc_new_bytes(8);
	for (size_t i = 0; i < KEYS; i++)
		CHECK(pgc_table_put(cache, objects[i], objects[i]) == 0);
	for (size_t i = fill_heap(), kept = i - 64; i > kept; i--)
		ballast[i - 1] = NULL;
	CHECK(pgc_table_put(cache, objects[KEYS], objects[KEYS]) == 0);

	uint32_t collections = heap.collections;

	for (size_t i = 0; i < 10; i++)
		CHECK(pgc_table_get(cache, objects[i]) == objects[i]);
	CHECK(heap.collections == collections);
}

static bool evict(size_t size, void *key)
{
	(void)size;
	CHECK(pgc_table_remove(cache, key));
	return false;
}

static void the_handler_may_use_the_table_that_ran_out(void)
{
	enum { KEYS = 50000 };
	void *first = pgc_new_fixed_bytes(8);
	size_t count = 0;

	cache = pgc_table_new(NULL, NULL);
	objects = pgc_new_pointers(KEYS);
	for (size_t i = 0; i < KEYS; i++)
		CHECK((objects[i] = pgc_new_bytes(8)));
	CHECK(pgc_table_put(cache, first, NULL) == 0);
	pgc_on_out_of_memory(evict, first);
	while (pgc_table_put(cache, objects[count], NULL) == 0)
		CHECK(++count < KEYS);
	CHECK(errno == ENOMEM && pgc_table_count(cache) == count);
}

static void *wait_at_queue(void *unused)
{
	(void)unused;
	CHECK(!pgc_queue_take(queue, 5) && errno == EAGAIN);
	reach_step(1);
	return pgc_queue_take(queue, -1);
}

static void a_waiter_wakes(void)
{
	make_refs(pgc_weak_new);

	pthread_t waiter = spawn(wait_at_queue, NULL);

	await_step(1);
	drop_odd_objects();
	CHECK(pgc_ref_data(join(waiter)));
}

/* A declared slot takes no tag, and a collection would not follow it. */
static void boxed_data_is_refused(void)
{
	void *object = new_link(0), *boxed = (void *)((uintptr_t)object | UINT64_C(0xfffa) << 48);

	CHECK(!pgc_weak_new(object, NULL, boxed) && errno == EINVAL && strstr(pgc_error(), "tag"));
}

static HIDDEN void read_weak_references(void)
{
	for (size_t i = 1; i < 2 * MANY; i += 2)
		objects[i] = pgc_ref_get(refs[i]);
}

static void read_during_marking(void)
{
	make_refs(pgc_weak_new);
	pgc_collect();
	for (size_t i = 1; i < 2 * MANY; i += 2)
		objects[i] = NULL;
	run_cycle_to(STEP_REMARK);
	read_weak_references();
	run_cycle_to(STEP_NONE);
	/* Young collections have cleared those of the few objects that lay beside a pin. */
	CHECK(count_cleared() < STALE && take_all() < STALE);
}

static void reading_during_marking_is_safe(void **state)
{
	(void)state;
	run_with_cycles("sticky", "verify=1,stress=1000000000", read_during_marking);
	run_with_cycles("cms", "verify=1,stress=1000000000", read_during_marking);

	const char *log = run_with_cycles("g1", "verify=1,stress=1000000000,log-detail=phases",
					  read_during_marking);

	assert_non_null(strstr(log, "Reference Processing"));
	assert_non_null(strstr(log, "Class Unloading"));
}

static HIDDEN pgc_ref *new_weak_between(void **neighbours)
{
	neighbours[0] = pgc_new_bytes(8);

	pgc_ref *ref = pgc_weak_new(pgc_new_bytes(8), NULL, NULL);

	neighbours[1] = pgc_new_bytes(8);
	return ref;
}

/* The rule for hidden pointers pins what lies near any pointer of this frame. */
static void a_neighbour_on_the_stack_keeps_no_referent(void)
{
	for (volatile size_t round = 1; round < 20; round++) {
		void **neighbours = pgc_new_pointers(round + 1);
		pgc_ref *ref = new_weak_between(neighbours);

		scrub_stack();
		(round % 2 ? pgc_collect_young : pgc_collect)();
		CHECK(!pgc_ref_get(ref) && !neighbours[round] == (round > 1));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LIFETIME_TEST(weak_references_follow_or_clear, "", false),
		LIFETIME_TEST(phantom_references_only_reach_their_queue, "", false),
		LIFETIME_TEST(dropped_and_cleared_references_are_not_enqueued, "", false),
		LIFETIME_TEST(soft_references_stay_while_there_is_room, "soft-ms-per-mib=100000",
			      false),
		LIFETIME_TEST(soft_references_clear_by_age, "soft-ms-per-mib=20", true),
		LIFETIME_TEST(soft_references_clear_before_allocation_fails,
			      "heap-max=4m,soft-ms-per-mib=1000000", true),
		LIFETIME_TEST(a_value_does_not_keep_its_key, "", false),
		LIFETIME_TEST(chains_of_ephemerons_resolve, "", false),
		LIFETIME_TEST(references_reached_late_are_processed, "soft-ms-per-mib=100000",
			      false),
		LIFETIME_TEST(tables_keep_entries_as_long_as_their_keys, "", false),
		LIFETIME_TEST(threads_share_a_pool, "young-size=256k,marking-trigger=1", true),
		LIFETIME_TEST(a_child_uses_a_table_that_was_locked, "", true),
		LIFETIME_TEST(a_table_that_cannot_grow_stops_trying, "heap-max=4m", true),
		LIFETIME_TEST(the_handler_may_use_the_table_that_ran_out, "heap-max=4m", true),
		LIFETIME_TEST(boxed_data_is_refused, "", true),
		LIFETIME_TEST(a_neighbour_on_the_stack_keeps_no_referent, "verify=1", true),
		LIFETIME_TEST(a_waiter_wakes, "", true),
		cmocka_unit_test(reading_during_marking_is_safe),
	};

	return run_suite(tests);
}
