// SPDX-License-Identifier: MIT
/* Cards and caches of root ranges and static data: what they spare, and that they lose nothing. */
#include "support/chain.h"
#include "support/marks.h"
#include "support/root_tables.h"

#include "heap/model.h"
#include "roots/cache.h"
#include "thread/world.h"

#include <stdlib.h>
#include <string.h>

static uint64_t *volatile static_table[SLOTS];
static uint64_t seed = 1;

static size_t draw(size_t limit)
{
	seed = seed * 6364136223846793005 + 1442695040888963407;
	return (seed >> 33) % limit;
}

static void only_written_pages_are_read(void)
{
	enum { SMALL_RANGES = 20000, SPACING = 8 };
	uint64_t *volatile *statics = (void *)align_up((uintptr_t)static_table, CHUNK);
	uint64_t **table = new_table(), **small = aligned_place();

	for (size_t i = 0; i < SMALL_RANGES; i++)
		CHECK(pgc_roots_add(small + i * SPACING, 3 * sizeof(void *)) == 0);
	settle();
	/* A cycle's pause may come at any time, so the count begins before each store. */
	count_pages_read(table, SIZE);
	store_samples(table, 100);
	expect_pages_read(SAMPLES);
	count_pages_read(statics, CHUNK);
	statics[77777] = new_number(7);
	expect_pages_read(1);
	count_pages_read(small, CHUNK);
	small[7777 * SPACING] = new_number(8);
	expect_pages_read(1);
	expect_samples_kept(table, 100);
	CHECK(*statics[77777] == 7 && *small[7777 * SPACING] == 8);
}

static void busy_pages_rest_and_come_back(void)
{
	uint64_t **table = new_table();

	for (uint64_t round = 0; round < 12; round++) {
		memset(table, 0, SIZE);
		store_samples(table, round);
		collect(pgc_collect_young);
		check_samples(table, round);
	}
	for (int i = 0; i < 256; i++)
		pgc_collect_young();
	CHECK(pages_read_next(table) == 0);
	expect_samples_kept(table, 11);
}

static no_inline void store_ends(char **table, size_t step)
{
	for (size_t slot = 0; slot < SLOTS / 4; slot += step) {
		table[slot] = (char *)new_number(slot) + 2 * sizeof(uint64_t);
		table[slot] += (uintptr_t)(slot % 2 * 0xfff8) << 48;
		new_number(UINT64_MAX);
	}
}

/* Dense pages are sifted by the workers, and visited in batches. */
static void crowds_hold_by_ends_and_with_tags(void)
{
	char **table = (char **)new_table();

	for (size_t step = 1; step < 5000; step = 7 * step + 2) {
		store_ends(table, step);
		collect(pgc_collect_young);
		collect(step % 2 ? pgc_collect : pgc_collect_concurrently);
		for (size_t slot = 0; slot < SLOTS / 4; slot++)
			CHECK(((uint64_t *)address_of((uintptr_t)table[slot]))[-2] == slot);
	}
}

/* A pinned object would stay young, so they are old before they get their roots. */
static no_inline void store_old_samples(uint64_t **table, uint64_t **others, size_t count)
{
	for (size_t i = 0; i < count; i++)
		others[i] = new_number(i / (count / SAMPLES));
	pgc_collect();
	for (size_t i = 0; i < SAMPLES; i++)
		table[sample(i)] = others[i * (count / SAMPLES) + 1];
}

/* Mixed collections and relocation then empty their regions, and must be told of every pin. */
static void unchanged_roots_pin_old_objects(void)
{
	enum { OTHERS = 4096 * SAMPLES };
	uint64_t **table = new_table(), **others = pgc_new_pointers(OTHERS);

	store_old_samples(table, others, OTHERS);
	settle();
	for (size_t i = 0; i < OTHERS; i++)
		if (i % 4)
			others[i] = NULL;
	collect(pgc_collect_concurrently);
	for (int i = 0; i < 2 * OTHERS; i++)
		new_number(UINT64_MAX);
	for (size_t i = 0; i < SAMPLES; i++) {
		HOLD_HEAP_LOCK;
		CHECK(object_model->around((uintptr_t)table[sample(i)]));
	}
	check_samples(table, 0);
	PGC_KEEP_ALIVE(others);
}

enum { FILLERS = 29 * KIB, FILLERS_PER_PIN = 64 };

static no_inline void fill_heap_and_pin(uint64_t **table, uint64_t **fillers)
{
	for (size_t i = 0; i < FILLERS; i++) {
		CHECK((fillers[i] = pgc_new_bytes(1000)));
		*fillers[i] = i;
	}
	pgc_collect();
	for (size_t i = 0; i < FILLERS; i += FILLERS_PER_PIN)
		table[i] = fillers[i];
}

static size_t count_young_pins(uint64_t **table)
{
	size_t count = 0;

	for (size_t i = 0; i < FILLERS; i += FILLERS_PER_PIN)
		count += object_model->is_young((uintptr_t)table[i]);
	return count;
}

/* With too few free regions, a full collection makes eden of old ones, around their pins. */
static void old_objects_turn_young_again(void)
{
	uint64_t **table = new_table(), **fillers = pgc_new_pointers(FILLERS);

	fill_heap_and_pin(table, fillers);
	for (size_t i = 0; i < FILLERS; i++)
		fillers[i] = NULL;
	collect(pgc_collect);
	for (int i = 0; i < 20; i++)
		pgc_collect_young();

	const size_t young = count_young_pins(table);

	collect(pgc_collect);
	CHECK(count_young_pins(table) > young);
	for (size_t i = 0; i < 4 * FILLERS; i++)
		memset(pgc_new_bytes(1000), 0xdd, 1000);
	for (size_t i = 0; i < FILLERS; i += FILLERS_PER_PIN)
		CHECK(*table[i] == i);
}

enum { RANGES = 3000, LONG_RANGES = 6 };

/* A slot holds its own number for as long as some range covers it. */
static struct {
	uint64_t **slots;
	uint16_t *covers;
	struct range ranges[RANGES]; /* of slots */
} model;

static void toggle_range(size_t index)
{
	struct range *range = &model.ranges[index];

	if (range->end) {
		for (size_t slot = range->start; slot < range->end; slot++)
			if (!--model.covers[slot] && model.slots[slot])
				model.slots[slot] = NULL;
		CHECK(pgc_roots_remove(model.slots + range->start) == 0);
		*range = (struct range){ 0 };
		return;
	}

	size_t count = 1 + draw(index < LONG_RANGES ? SLOTS / 2 : index % 8 ? 8 : 2 * PAGE_SLOTS);
	size_t start = draw(SLOTS - count);

	if (pgc_roots_add(model.slots + start, count * sizeof(void *) + draw(8)) != 0)
		return;
	*range = (struct range){ start, start + count };
	for (size_t slot = start; slot < start + count; slot++)
		model.covers[slot]++;
}

static no_inline void store_into(struct range range, size_t most)
{
	size_t start = range.start + (range.end ? draw(range_size(range)) : 0);

	for (size_t slot = start; slot < min_size(range.end, start + most); slot++)
		model.slots[slot] = new_number(slot);
}

static void ranges_come_and_go(void)
{
	model.slots = map(NULL, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	model.covers = calloc(SLOTS, sizeof(*model.covers));
	for (size_t i = 0; i < RANGES; i++)
		toggle_range(i);
	for (int round = 0; round < (in_guest() ? 20 : 80); round++) {
		for (int i = 0; i < 10; i++) {
			toggle_range(draw(round % 16 ? RANGES : 3 * LONG_RANGES));
			store_into(model.ranges[draw(RANGES)], 2);
		}
		store_into(model.ranges[draw(LONG_RANGES)], 200);
		collect(draw(8) ? pgc_collect_young :
			draw(2) ? pgc_collect :
				  pgc_collect_concurrently);
		for (size_t slot = 0; slot < SLOTS; slot++)
			CHECK(!model.slots[slot] || *model.slots[slot] == slot);
	}
}

/* Its harvests would take the cards of the heap. */
static void a_range_lies_in_an_object(void)
{
	uint64_t **volatile array = pgc_new_pointers(SLOTS);

	watched(array);
	CHECK(!has_cards() || pages_read_next(array) >= PAGES / 2);
	store_samples(array, 100);
	expect_samples_kept(array, 100);
}

static uint64_t **shared_table;

/* Each thread has samples of its own, and moves the only pointer to another page. */
static void move_samples(unsigned int thread)
{
	static __thread size_t page[SAMPLES / 2];

	for (size_t i = 0; i < SAMPLES / 2; i++) {
		uint64_t *volatile *column = shared_table + 2 * i + thread;
		uint64_t *number = column[page[i] * PAGE_SLOTS];

		CHECK(*number == 2 * i + thread);
		column[page[i] * PAGE_SLOTS] = NULL;
		page[i] = (page[i] + 37 + i) % (PAGES / 40) * 40 % PAGES + i % 3;
		column[page[i] * PAGE_SLOTS] = page[i] % 7 ? number : new_number(*number);
		new_number(UINT64_MAX);
	}
}

static void threads_move_pointers(void)
{
	shared_table = new_table();
	for (size_t i = 0; i < SAMPLES; i++)
		shared_table[i] = new_number(i);
	collect_during(move_samples, 2, in_guest() ? 10 : 40);
}

static struct {
	struct root_visitor visitor;
	struct root_replay replay;
	uint64_t **table, began_in;
	size_t visits;
	uint64_t found; /* a bit for each sample */
} seen;

static void find_sample(struct root_visitor *visitor, struct range range)
{
	seen.visits++;
	for (size_t i = 0; i < SAMPLES && !visitor->is_inferring; i++)
		if ((uintptr_t)seen.table[sample(i)] == range.start + 1)
			seen.found |= UINT64_C(1) << i;
}

static void begin_replay(void)
{
	roots_scan(&(struct root_visitor){
		.bounds = heap_range(), .visit = find_sample, .leaves_cached = true });
	roots_replay_begin(&seen.replay, 0);
	seen.began_in = roots_epoch();
}

static void scan_changes(void)
{
	roots_scan(&(struct root_visitor){
		.bounds = heap_range(), .visit = find_sample, .since = seen.began_in });
}

static void a_replay_reads_what_has_no_cards(void)
{
	store_samples(seen.table = watched(map(NULL, MAP_SHARED, new_file())), 0);
	while_stopped(begin_replay);
	CHECK(!has_cards() || __builtin_popcountll(seen.found) < SAMPLES / 2);
	seen.visitor = (struct root_visitor){ .bounds = heap_range(), .visit = find_sample };
	while (!roots_replay(&seen.replay, &seen.visitor))
		pgc_collect_young();
	CHECK(seen.found == UINT64_MAX);
}

static void a_replay_and_the_changes_cover_all(void)
{
	enum { CROWD = 100 };
	uint64_t **table = seen.table = new_table();
	size_t slices = 1;

	/* Half of the pages are too full to be copied. */
	for (size_t i = 0; i < SAMPLES; i += 2)
		for (size_t j = 1; j <= CROWD; j++)
			table[sample(i) + j] = new_number(0);
	store_samples(table, 0);
	settle();
	while_stopped(begin_replay);
	CHECK(!has_cards() || seen.visits < SAMPLES / 2 * CROWD / 4);
	seen.visitor = (struct root_visitor){ .bounds = heap_range(), .visit = find_sample };
	for (; !roots_replay(&seen.replay, &seen.visitor); slices++) {
		size_t changed = draw(SAMPLES);

		table[sample(changed)] = new_number(changed);
		seen.found &= ~(UINT64_C(1) << changed);
		pgc_collect_young();
	}
	seen.visits = 0;
	while_stopped(scan_changes);
	CHECK(seen.found == UINT64_MAX);
	CHECK(!has_cards() || (slices > 2 && seen.visits < SAMPLES / 2 * CROWD / 2));
}

static void drop_cards(void)
{
	uint64_t **table = new_table();

	if (!has_cards())
		abort();
	store_samples(table, 0);
	drop_cards_of(table, SIZE);
	collect(pgc_collect_young);
}

static void the_verifier_notices_a_dropped_card(void **state)
{
	struct outcome outcome = run_child(OPTIONS ",verify=1", drop_cards);

	(void)state;
	assert_true(WIFSIGNALED(outcome.status));
	if (!outcome.output[0])
		skip();
	assert_non_null(strstr(outcome.output, "the cached roots lack"));
}

/* It was no pointer when its page was cached, and a fresh copy of it must not make it one. */
static void grow_to_a_number(void)
{
	uint64_t **table = new_table();
	volatile uintptr_t copy = heap_range().end + MIB;

	table[SLOTS / 2] = (uint64_t *)copy;
	settle();
	while (!range_contains(heap_range(), copy))
		CHECK((table[0] = pgc_new_bytes(range_size(heap_range()))));
	collect(pgc_collect_young);
	copy = 0;
	scrub_stack();
	collect(pgc_collect_young);
}

static void the_verifier_excuses_a_word_that_is_older_than_its_target(void **state)
{
	(void)state;
	expect_success(OPTIONS ",verify=1", grow_to_a_number);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON_EACH(only_written_pages_are_read),
		ON_EACH(unchanged_roots_pin_old_objects),
		ON_EACH(ranges_come_and_go),
		ON_EACH(threads_move_pointers),
		WITH(threads_move_pointers, RESTLESS_STICKY),
		WITH(threads_move_pointers, RESTLESS_Z),
		WITH(ranges_come_and_go, OPTIONS ",verify=1"),
		WITH(busy_pages_rest_and_come_back, OPTIONS),
		WITH(old_objects_turn_young_again,
		     "collector=serial,heap-min=32m,heap-max=32m,young-size=12m"),
		WITH(a_range_lies_in_an_object, OPTIONS),
		WITH(a_replay_reads_what_has_no_cards, OPTIONS),
		WITH(crowds_hold_by_ends_and_with_tags, OPTIONS),
		WITH(crowds_hold_by_ends_and_with_tags, "workers=1"),
		WITH(a_replay_and_the_changes_cover_all, OPTIONS),
		cmocka_unit_test(the_verifier_notices_a_dropped_card),
		cmocka_unit_test(the_verifier_excuses_a_word_that_is_older_than_its_target),
	};

	return run_suite(tests);
}
