// SPDX-License-Identifier: MIT
#include "support/shadow_objects.h"
#include "support/population.h"

#include <pagegc.h>

#include <stdlib.h>
#include <string.h>

enum shape { NODE, WIDE, PAIRS, FLEXIBLE, POINTERS, UNTYPED, BYTES, SHAPES };
enum { NODE_WORDS = 5, WIDE_WORDS = 20, HEAD_WORDS = 3, MOST_WORDS = 40000, DISGUISE = 0x5a5a };

static const pgc_type *node_type, *wide_type, *pair_type, *flexible_type;
static uint64_t last_id;

void twin_define_types(void)
{
	node_type = pgc_type_define("node", 8 * NODE_WORDS, (size_t[]){ 8, 16, 32 }, 3);
	wide_type = pgc_type_define("wide", 8 * WIDE_WORDS, (size_t[]){ 152, 8, 96 }, 3);
	pair_type = pgc_type_define("pair", 16, (size_t[]){ 8 }, 1);
	flexible_type = pgc_type_define_flexible("flexible", 8 * HEAD_WORDS, (size_t[]){ 16 }, 1,
						 pair_type);
	CHECK(node_type && wide_type && pair_type && flexible_type);
}

bool twin_is_slot(const struct twin *twin, size_t word)
{
	switch (twin->shape) {
	case NODE:
		return word == 1 || word == 2 || word == 4;
	case WIDE:
		return word == 1 || word == 12 || word == 19;
	case PAIRS:
		return word % 2;
	case FLEXIBLE:
		return word && word % 2 == 0;
	default:
		return word && twin_is_pointer_array(twin);
	}
}

bool twin_is_pointer_array(const struct twin *twin)
{
	return twin->shape == POINTERS || twin->shape == UNTYPED;
}

bool twin_is_resizable(const struct twin *twin)
{
	return twin->shape >= POINTERS;
}

static uintptr_t *allocate(enum shape shape, size_t count, bool fixed, size_t *words)
{
	switch (shape) {
	case NODE:
		*words = NODE_WORDS;
		return fixed ? pgc_new_fixed(node_type, 1) : pgc_new(node_type);
	case WIDE:
		*words = WIDE_WORDS;
		return fixed ? pgc_new_fixed(wide_type, 1) : pgc_new(wide_type);
	case PAIRS:
		*words = 2 * count;
		return (fixed ? pgc_new_fixed : pgc_new_array)(pair_type, count);
	case FLEXIBLE:
		*words = HEAD_WORDS + 2 * (count - 1);
		return (fixed ? pgc_new_fixed : pgc_new_flexible)(flexible_type, count - 1);
	case POINTERS:
		*words = count;
		return fixed ? pgc_new_fixed_pointers(count) : pgc_new_pointers(count);
	case UNTYPED:
		*words = count;
		return pgc_new_untyped(8 * count);
	default:
		*words = count;
		return fixed ? pgc_new_fixed_bytes(8 * count) : pgc_new_bytes(8 * count);
	}
}

/* Mostly small, some beyond the inline path, and a few beyond a small heap's regions. */
static size_t random_count(uint64_t *random)
{
	uint64_t rarity = random_below(random, 4000);

	return 1 + random_below(random, rarity == 0 ? MOST_WORDS : rarity < 100 ? 600 : 12);
}

static enum shape random_shape(uint64_t *random)
{
	enum shape shape = random_below(random, SHAPES);

	/* Many untyped objects would leave little that can move. */
	return shape == UNTYPED && objects_may_move() && random_below(random, 8) ? NODE : shape;
}

static struct twin *make_twin(uint64_t id, enum shape shape, const uintptr_t *fixed_object)
{
	struct twin *twin = calloc(1, sizeof(*twin));

	CHECK(twin);
	twin->id = id;
	twin->shape = shape;
	twin->disguised_address = fixed_object ? ~(uintptr_t)fixed_object ^ DISGUISE : 0;
	return twin;
}

/* It keeps those of the model's words that fit. The rest are zero. */
static void set_words(struct twin *twin, const struct twin *model, size_t words)
{
	struct word *word = calloc(words, sizeof(*word));

	CHECK(word);
	if (model->words)
		memcpy(word, model->word, min_size(words, model->words) * sizeof(*word));
	free(twin->word);
	twin->word = word;
	twin->words = words;
}

void twin_free(struct twin *twin)
{
	free(twin->word);
	free(twin);
}

uintptr_t *twin_new(uint64_t *random, size_t pointers, struct twin **made)
{
	enum shape shape = pointers ? POINTERS : random_shape(random);
	bool fixed = !pointers && random_below(random, 24) == 0;
	size_t words;
	uintptr_t *object =
		allocate(shape, pointers ? pointers : random_count(random), fixed, &words);

	CHECK(object && (uintptr_t)object % 16 == 0);

	struct twin *twin = *made = make_twin(__atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED),
					      shape, fixed ? object : NULL);

	set_words(twin, twin, words);
	for (size_t i = 0; i < words; i++) {
		CHECK(object[i] == 0);
		/* Data that looks like a pointer must come through unchanged. */
		if (!twin_is_slot(twin, i))
			object[i] = twin->word[i].value =
				i ? (uintptr_t)object + 16 * (i % 3) : 2 * twin->id + 1;
	}
	return object;
}

uintptr_t *twin_resize(uint64_t *random, uintptr_t *object, struct twin **twin)
{
	const struct twin *old = *twin;
	/* Some become large, and most of those stay so, to change by whole pages in place. */
	size_t bound = random_below(random, 40) ? min_size(2 * old->words, MOST_WORDS) : 6000;
	size_t words = 1 + random_below(random, bound);
	uintptr_t *resized = pgc_realloc(object, 8 * words);

	if (!resized)
		return NULL;
	if (resized != object)
		*twin = make_twin(old->id, old->shape, old->disguised_address ? resized : NULL);
	set_words(*twin, old, words);
	twin_check(*twin, resized, true);
	return resized;
}

void twin_check(const struct twin *twin, const uintptr_t *object, bool whole)
{
	CHECK(object && object[0] == 2 * twin->id + 1);
	CHECK(!twin->disguised_address ||
	      twin->disguised_address == (~(uintptr_t)object ^ DISGUISE));
	for (size_t i = 0; whole && i < twin->words; i++)
		CHECK(twin->word[i].target || object[i] == twin->word[i].value);
}
