// SPDX-License-Identifier: MIT
/* Unions, NaN-boxed values, untyped objects, handles and identity hashes. */
#include "support/chain.h"
#include "support/cycles.h"
#include "support/lifetimes.h"
#include "support/population.h"

#include <stdlib.h>
#include <string.h>

#define BOX UINT64_C(0xfffa000000000000)

struct tagged {
	uint64_t is_pointer;
	uintptr_t word;
};

static pgc_ref **watched;
static void *root;

static bool tag_says_so(const void *object, const void *word)
{
	const struct tagged *value = object;

	return word == &value->word && value->is_pointer;
}

static bool is_boxed(const void *object, const void *word)
{
	(void)object;
	return (*(const uint64_t *)word & ~ADDRESS_MASK) == BOX;
}

static const pgc_type *tagged_type(void)
{
	return pgc_loader_define(NULL, &(struct pgc_layout){ "tagged", sizeof(struct tagged),
							     .is_pointer = tag_says_so });
}

/* A pair, whose fate a weak reference shows. */
static uintptr_t new_watched(size_t index)
{
	struct link *pair = new_pair(index);

	if (!watched)
		watched = pgc_new_pointers(2 * MANY);
	CHECK((watched[index] = pgc_weak_new(pair, NULL, NULL)));
	return (uintptr_t)pair;
}

static size_t count_odd_dead(void)
{
	size_t dead = 0;

	for (size_t i = 1; i < 2 * MANY; i += 2)
		dead += !pgc_ref_get(watched[i]);
	return dead;
}

static HIDDEN void fill_unions(void)
{
	struct tagged *values = root = pgc_new_array(tagged_type(), 2 * MANY);

	for (size_t i = 0; i < 2 * MANY; i++) {
		uintptr_t pair = new_watched(i);

		PGC_WITHOUT_PAUSE(values[i] = (struct tagged){ i % 2 == 0, pair });
	}
}

static uintptr_t *copy_words(size_t count)
{
	uintptr_t *copy = malloc(count * sizeof(*copy));

	CHECK(copy);
	return memcpy(copy, root, count * sizeof(*copy));
}

static void only_the_pointers_of_a_union_count(void)
{
	fill_unions();

	uintptr_t *before = copy_words(4 * MANY);
	const struct tagged *values = root;

	age_objects();
	collect_dropped();
	CHECK(count_odd_dead() > MANY - STALE);
	for (size_t i = 0; i < 2 * MANY; i += 2) {
		check_pair((struct link *)values[i].word, i);
		CHECK(values[i + 1].word == before[2 * i + 3]);
	}
	free(before);
}

static size_t spread; /* words from one value to the next */

static HIDDEN void fill_boxes(void)
{
	const pgc_type *vector =
		pgc_loader_define(NULL, &(struct pgc_layout){ "vector", 8, .is_flexible = true,
							      .is_pointer = is_boxed });
	uint64_t *words = root = pgc_new_flexible(vector, 2 * MANY * spread);

	age_objects();
	for (size_t i = 0; i < 2 * MANY; i++)
		words[i * spread] = new_watched(i) | (i % 2 ? UINT64_C(0x4000) << 48 : BOX);
}

static void boxed_pointers_keep_their_tags(void)
{
	for (spread = 1; spread <= 16; spread *= 16) {
		fill_boxes();

		uintptr_t *before = copy_words(2 * MANY * spread);
		const uint64_t *words = root;

		collect_dropped();
		CHECK(count_odd_dead() > MANY - STALE);
		for (size_t i = 0; i < 2 * MANY; i += 2) {
			CHECK(is_boxed(NULL, &words[i * spread]));
			check_pair((struct link *)address_of(words[i * spread]), i);
			CHECK(words[(i + 1) * spread] == before[(i + 1) * spread]);
		}
		free(before);
	}
}

/* An integer that looks like a pointer into the middle of an object would derail a collection. */
static void flip_a_union(unsigned int index)
{
	volatile struct tagged *value = (struct tagged *)root + index;

	for (int i = 0; i < 200; i++) {
		uintptr_t pair = (uintptr_t)new_pair(index);

		PGC_WITHOUT_PAUSE(value->word = pair; value->is_pointer = true);
		check_pair((struct link *)value->word, index);
		PGC_WITHOUT_PAUSE(value->word = pair + 16; value->is_pointer = false);
	}
}

static void no_pause_sees_half_a_union(void)
{
	root = pgc_new_array(tagged_type(), 2);
	collect_during(flip_a_union, 2, 100);
}

/* Interior, odd and one past the end. */
static size_t offset_for(size_t index)
{
	return index % 3 == 0 ? 0 : index % 3 == 1 ? 13 : sizeof(struct link);
}

static HIDDEN void fill_untyped(void)
{
	uintptr_t *outer = root = pgc_new_untyped(16), *words = pgc_new_untyped(16 * MANY * spread);

	outer[1] = (uintptr_t)words + 1;
	age_objects();
	for (size_t i = 0; i < 2 * MANY; i++)
		words[i * spread] = new_watched(i) + offset_for(i);
}

static HIDDEN void check_untyped(size_t step, bool drop_odd)
{
	uintptr_t *words = (uintptr_t *)(((uintptr_t *)root)[1] - 1);

	for (size_t i = 0; i < 2 * MANY; i += step) {
		CHECK(pgc_ref_get(watched[i]) == (void *)(words[i * spread] - offset_for(i)));
		check_pair(pgc_ref_get(watched[i]), i);
		if (drop_odd && i % 2)
			words[i * spread] = 0;
	}
}

static void untyped_words_pin_what_they_point_into(void)
{
	for (spread = 1; spread <= 16; spread *= 16) {
		fill_untyped();
		collect_dropped();
		collect_dropped();
		check_untyped(1, true);
		scrub_stack();
		pgc_collect();
		CHECK(count_odd_dead() > MANY - STALE);
		collect_dropped();
		check_untyped(2, false);
	}
	/* Unlike a root, a dead untyped object keeps nothing. */
	for (size_t i = 1; i < 2 * MANY; i += 2) {
		uintptr_t *dead = pgc_new_untyped(8);

		*dead = new_watched(i);
	}
	scrub_stack();
	pgc_collect();
	CHECK(count_odd_dead() > MANY - STALE);
}

static struct held {
	pgc_handle *handle;
	uintptr_t address;
	uint64_t hash;
} * held;

static HIDDEN void hold_and_hash(void)
{
	CHECK((held = calloc(2 * MANY, sizeof(*held))));
	for (size_t i = 0; i < 2 * MANY; i++) {
		void *pair = (void *)new_watched(i);

		held[i] = (struct held){ pgc_handle_new(i % 4 ? pair : NULL), (uintptr_t)pair,
					 pgc_identity_hash(pair) };
		pgc_handle_set(held[i].handle, pair);
		CHECK(held[i].hash && (!i || held[i].hash != held[i - 1].hash));
	}
}

static void handles_and_hashes_follow_their_objects(void)
{
	hold_and_hash();
	age_objects();
	for (size_t i = 1; i < 2 * MANY; i += 2)
		pgc_handle_free(held[i].handle);
	for (int round = 0; round < 3; round++) {
		size_t moved = 0;

		collect_dropped();
		CHECK(count_odd_dead() > MANY - STALE);
		for (size_t i = 0; i < 2 * MANY; i += 2) {
			struct link *pair = pgc_handle_get(held[i].handle);

			check_pair(pair, i);
			CHECK(pgc_identity_hash(pair) == held[i].hash);
			CHECK(pgc_identity_hash(new_link(0)) != held[i].hash);
			moved += (uintptr_t)pair != held[i].address;
		}
		CHECK(objects_may_move() ? moved > MANY / 2 : !moved);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LIFETIME_TEST(only_the_pointers_of_a_union_count, "", false),
		LIFETIME_TEST(boxed_pointers_keep_their_tags, "", false),
		LIFETIME_TEST(no_pause_sees_half_a_union,
			      "verify=1,young-size=256k,marking-trigger=1", true),
		LIFETIME_TEST(untyped_words_pin_what_they_point_into, "", false),
		LIFETIME_TEST(handles_and_hashes_follow_their_objects, "", false),
	};

	return run_suite(tests);
}
