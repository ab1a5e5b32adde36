// SPDX-License-Identifier: MIT
/*
 * Races with sticky's marker, through pagegc.h. A cycle is held, and the program moves the only
 * references to white objects to a place that the marker has been through, or never looks at.
 */
#define PGC_SOFTWARE_CARDS
#define PGC_CARD_SIZE 64
#include "support/cycles.h"
#include "support/sticky.h"

#include "trace/cell_scan.h"

#include <pagegc/references.h>
#include <pagegc/runtime.h>

#include <string.h>

enum { COUNT = 300, LARGE_COUNT = 40000 };

enum place { BUSY, RARE, FLEXIBLE, ARRAY, POINTERS, UNTYPED, LARGE, LARGE_ARRAY, HANDLE, PLACES };

static struct {
	enum place place;
	enum step step; /* before which the references move */
	bool is_young; /* the destination */
	bool young_collection; /* one follows, and harvests the card */
	bool without_card;
} race;

/* Roots point straight into the destinations, so those are marked as the cycle starts. */
static struct link **slots[COUNT];
static pgc_handle *handles[COUNT];
static struct link **pairs;
static uintptr_t addresses[COUNT];

static bool is_white_cell(const void *object)
{
	return cell_bit(heap.white, (uintptr_t)object);
}

static struct link **new_slot(size_t index)
{
	static const pgc_type *type, *flexible;
	static struct link **large;

	if (!type || race.place == RARE)
		type = pgc_type_define("holder", 96, (size_t[]){ 88 }, 1);
	switch (race.place) {
	case BUSY:
		CHECK(make_busy(type));
		/* fall through */
	case RARE:
		return (struct link **)pgc_new(type) + 11;
	case FLEXIBLE:
		flexible = flexible ?: pgc_type_define_flexible("flexible", 8, NULL, 0, type);
		return (struct link **)pgc_new_flexible(flexible, 3) + 36;
	case ARRAY:
		return (struct link **)pgc_new_array(type, 3) + 23;
	case POINTERS:
		return (struct link **)pgc_new_pointers(30) + index % 30;
	case UNTYPED:
		return (struct link **)pgc_new_untyped(240) + index % 30;
	case LARGE:
		large = large ?: pgc_new_pointers(LARGE_COUNT);
		return large + index * (LARGE_COUNT / COUNT);
	default:
		large = large ?: pgc_new_array(type, COUNT);
		return large + index * 12 + 11;
	}
}

static void make_places(void)
{
	for (size_t i = 0; i < COUNT; i++)
		if (race.place == HANDLE)
			CHECK((handles[i] = pgc_handle_new(NULL)));
		else
			slots[i] = new_slot(i);
}

static void put(size_t index, struct link *pair)
{
	if (race.place == HANDLE)
		pgc_handle_set(handles[index], pair);
	else if (race.without_card)
		*slots[index] = pair;
	else
		PGC_STORE(*slots[index], pair);
}

static void end_cycle(void)
{
	if (race.young_collection)
		collect_young();
	run_cycle_to(STEP_NONE);
	CHECK(heap_stats().concurrent_cycles == 1);
}

static no_inline void move_from_stack(struct link *volatile *held)
{
	size_t white = 0;

	for (size_t i = 0; i < COUNT; i++) {
		white += is_white_cell(held[i]);
		CHECK(race.place == HANDLE || !is_white_cell(slots[i]));
		put(i, held[i]);
		held[i] = NULL;
	}
	CHECK_AT_LEAST(white, COUNT - STALE_WORDS);
}

static void move_white_objects(void)
{
	struct link *volatile held[COUNT] = { NULL };

	if (!race.is_young)
		run_apart(make_places);
	pairs = new_old_pairs(COUNT);
	run_cycle_to(STEP_MARK);
	for (size_t i = 0; i < COUNT; i++) {
		held[i] = pairs[i];
		PGC_STORE(pairs[i], NULL);
	}
	run_cycle_to(race.step);
	if (race.is_young)
		run_apart(make_places);
	move_from_stack(held);
	end_cycle();
	for (size_t i = 0; i < COUNT; i++)
		check_pair(race.place == HANDLE ? pgc_handle_get(handles[i]) : *slots[i], i);
}

/* In the rest, the program takes up the even pairs while they are white, and the odd ones die. */
static pgc_ref *references[COUNT];
static pgc_ref *(*new_reference)(void *object, pgc_queue *queue, void *data);
static size_t finalized[COUNT];

static void drop_pairs(void)
{
	for (size_t i = 0; i < COUNT; i++) {
		addresses[i] = disguise((uintptr_t)pairs[i]);
		PGC_STORE(pairs[i], NULL);
	}
}

static void rescue(size_t index, struct link *pair)
{
	check_pair(pair, index);
	put(index, pair);
}

static void race_with(void (*prepare)(void), void (*take_up)(void))
{
	size_t white = 0;

	run_apart(make_places);
	pairs = new_old_pairs(COUNT);
	run_apart(prepare);
	collect_all();
	run_apart(drop_pairs);
	/* Time for soft references to expire. */
	sleep_ms(2);
	run_cycle_to(race.step);
	for (size_t i = 0; i < COUNT; i++)
		white += is_white_cell((void *)disguise(addresses[i]));
	CHECK_AT_LEAST(white, COUNT - STALE_WORDS);
	run_apart(take_up);
	end_cycle();
	CHECK_BETWEEN(count_allocated(addresses, COUNT), COUNT / 2, COUNT);
}

/* `stay` is whether the references to the even pairs must still be set. */
static void check_references(bool stay)
{
	size_t set = 0;

	for (size_t i = 0; i < COUNT; i += 2) {
		check_pair(*slots[i], i);
		CHECK(!stay || pgc_ref_get(references[i]) == *slots[i]);
		set += pgc_ref_get(references[i + 1]) != NULL;
	}
	CHECK_AT_MOST(set, STALE_WORDS);
}

static void make_references(void)
{
	for (size_t i = 0; i < COUNT; i++)
		CHECK((references[i] = new_reference(pairs[i], NULL, NULL)));
}

static void read_references(void)
{
	for (size_t i = 0; i < COUNT; i += 2)
		rescue(i, pgc_ref_get(references[i]));
}

static void read_weak_references(void)
{
	new_reference = pgc_weak_new;
	race_with(make_references, read_references);
	check_references(true);
}

static void read_soft_references(void)
{
	new_reference = pgc_soft_new;
	race_with(make_references, read_references);
	check_references(true);
}

static pgc_ref *new_with_pair_as_key(void *pair, pgc_queue *queue, void *data)
{
	return pgc_ephemeron_new(pair, new_pair(COUNT), queue, data);
}

static void read_keys_of_ephemerons(void)
{
	new_reference = new_with_pair_as_key;
	race_with(make_references, read_references);
	check_references(true);
	for (size_t i = 0; i < COUNT; i += 2)
		check_pair(pgc_ephemeron_value(references[i]), COUNT);
}

/* The key dies with the pair, and not before. */
static pgc_ref *new_with_pair_as_value(void *pair, pgc_queue *queue, void *data)
{
	return pgc_ephemeron_new(((struct link *)pair)->next, pair, queue, data);
}

static void read_values(void)
{
	for (size_t i = 0; i < COUNT; i += 2)
		rescue(i, pgc_ephemeron_value(references[i]));
}

static void read_values_of_ephemerons(void)
{
	new_reference = new_with_pair_as_value;
	race_with(make_references, read_values);
	check_references(false);
	for (size_t i = 0; i < COUNT; i += 2)
		CHECK(pgc_ephemeron_value(references[i]) == *slots[i]);
}

static void finalize(void *pair, void *data)
{
	size_t index = ~((struct link *)pair)->value;

	check_pair(pair, index);
	check_pair(data, COUNT);
	finalized[index]++;
}

static pgc_ref *new_with_finalizer(void *pair, pgc_queue *queue, void *data)
{
	CHECK(pgc_finalizer_new(pair, finalize, new_pair(COUNT)));
	return pgc_weak_new(pair, queue, data);
}

static void check_finalized(void)
{
	CHECK_AT_LEAST(pgc_run_finalizers(), COUNT / 2 - STALE_WORDS);
	for (size_t i = 0; i < COUNT; i++)
		CHECK_AT_MOST(finalized[i], i % 2);
	check_references(true);
}

static void rescue_from_finalizers(void)
{
	new_reference = new_with_finalizer;
	race_with(make_references, read_references);
	check_finalized();
}

static void read_and_add_finalizers(void)
{
	read_references();
	for (size_t i = 0; i < COUNT; i++)
		CHECK(pgc_finalizer_new(pgc_ref_get(references[i]), finalize, new_pair(COUNT)));
}

/* A finalizer that is younger than the cycle may keep its object until the next. */
static void add_finalizers_to_white_objects(void)
{
	new_reference = pgc_weak_new;
	race_with(make_references, read_and_add_finalizers);
	collect_all();
	check_finalized();
}

#define RACING "finalizer-thread=0,soft-ms-per-mib=0,young-size=8m,stress=1000000000"

static void run_at_each_step(void (*body)(void))
{
	for (int i = 0; i < 8; i++) {
		race.young_collection = i & 1;
		race.step = i & 2 ? STEP_MARK : STEP_REMARK;
		/* A guest adds its own barrier, on which the marker has come furthest. */
		if (!in_guest() || i < 2)
			run_with_cycles("sticky",
					i & 4 ? "barrier=software,verify=1," RACING :
						"verify=1," RACING,
					body);
	}
}

static void white_objects_move_behind_the_marker(void **unused)
{
	(void)unused;
	for (int is_young = 0; is_young < 2; is_young++)
		for (enum place place = 0; place < PLACES; place++) {
			race = (typeof(race)){ .place = place, .is_young = is_young };
			run_at_each_step(move_white_objects);
		}
}

static void a_dropped_card_is_noticed(void **unused)
{
	(void)unused;
	skip_in_guest();
	race = (typeof(race)){ .place = BUSY, .step = STEP_REMARK, .without_card = true };

	struct outcome outcome = run_child(
		"collector=sticky,heap-max=32m,marking-trigger=100,barrier=software," RACING,
		move_white_objects);

	assert_non_null(strstr(outcome.output, "failed: pair && pair->value"));
}

static void run_reference_case(void **body)
{
	race = (typeof(race)){ .place = BUSY };
	run_at_each_step((void (*)(void))(*body));
}

#define REFERENCE_TEST(body)                                          \
	{                                                             \
#body, run_reference_case, NULL, NULL, (void *)(body) \
	}

/* A thief may scan a cell whose mark the worker that took it has not yet stored. */
static void scan_a_cell_before_its_mark_shows(void)
{
	enum { SLOTS = 72 };
	static struct gray gray;
	struct link **array = pgc_new_pointers(SLOTS);

	for (size_t i = 0; i < SLOTS; i++)
		array[i] = new_pair(i);
	gray.bottom = gray.top = gray.entries;
	gray.wanted = heap_range();
	cell_scan = (struct cell_scan_state){ .unreached = cells.young };
	CHECK(cell_bit(cells.young, (uintptr_t)array));
	cell_scan_words(&gray, cell_around((uintptr_t)array));
	CHECK(gray.top - gray.bottom == SLOTS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(white_objects_move_behind_the_marker),
		cmocka_unit_test(a_dropped_card_is_noticed),
		STICKY_TEST(scan_a_cell_before_its_mark_shows, "verify=0,stress=0"),
		REFERENCE_TEST(read_weak_references),
		REFERENCE_TEST(read_soft_references),
		REFERENCE_TEST(read_keys_of_ephemerons),
		REFERENCE_TEST(read_values_of_ephemerons),
		REFERENCE_TEST(rescue_from_finalizers),
		REFERENCE_TEST(add_finalizers_to_white_objects),
	};

	return run_suite(tests);
}
