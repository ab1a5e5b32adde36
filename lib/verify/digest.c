// SPDX-License-Identifier: MIT
/* The digest is a sum over objects, so the order of the walk does not matter. */
#include "verify/census.h"

/* How much of its target's data stands for a pointer. */
#define SAMPLE_BYTES ((size_t)64)

struct hash {
	uintptr_t object;
	uint64_t sum;
};

static uint64_t mix(uint64_t value, uint64_t place)
{
	value = (value ^ (place * GOLDEN_RATIO)) * UINT64_C(0xd6e8feb86659fd93);
	return value ^ value >> 32;
}

static void subtract_word(uintptr_t word, enum slot_width width, void *argument)
{
	struct hash *hash = argument;

	hash->sum -= mix(slot_load(word, width), word - hash->object);
}

/* Blocked threads and the kernel may write to what does not move, even during a pause. */
static bool has_stable_data(uintptr_t object)
{
	const struct region *region = region_of(object);

	return region->kind != REGION_LARGE && !(region->holds & HOLDS_FIXED) &&
	       !set_has(census.roots, object);
}

/* A collection changes references and queues, and an untyped object's words have no one meaning. */
static bool is_opaque(uint64_t header)
{
	return header & HEADER_AMBIGUOUS || header_type_index(header) == TYPE_REF ||
	       header_type_index(header) == TYPE_QUEUE;
}

/* The type, the size, and the words that are no slots among the first `bytes`. */
static uint64_t hash_data(uintptr_t object, size_t bytes)
{
	uint64_t header = object_model->header(object);
	enum slot_width width = header_width(header);
	size_t size = object_model->size(object);
	struct range part = { object, object + min_size(size, bytes) };
	struct hash hash = { object, mix(header_type_index(header), size) };

	if (!has_stable_data(object) || is_opaque(header))
		return hash.sum;
	for (uintptr_t word = part.start; word < part.end; word += width)
		hash.sum += mix(slot_load(word, width), word - object);
	each_slot_of(object, bytes, subtract_word, &hash);
	return hash.sum;
}

static void add_slot(uintptr_t slot, enum slot_width width, void *argument)
{
	struct hash *hash = argument;
	uintptr_t value = slot_load(slot, width);

	if (points_into(heap_range(), value)) {
		uintptr_t target = address_of(value);

		census_reach(target);
		value += hash_data(target, SAMPLE_BYTES) - target;
	}
	hash->sum += mix(value, slot - hash->object);
}

static void reach_root(uintptr_t object, void *unused)
{
	(void)unused;
	census_reach(object);
}

uint64_t census_digest(void)
{
	struct walk *walk = &census.reachable;
	uint64_t digest = 0;

	*walk = walk_begin();
	census_each(census.roots, reach_root, NULL);
	while (walk->visits.count) {
		uintptr_t object = walk->visits.items[--walk->visits.count].object;
		struct hash hash = { object, hash_data(object, SIZE_MAX) };

		if (!is_opaque(object_model->header(object)))
			each_slot_of(object, SIZE_MAX, add_slot, &hash);
		if (census.layout->follow_ambiguous)
			census.layout->follow_ambiguous(object);
		digest += mix(hash.sum, 1);
	}
	if (walk->lacks_memory)
		fatal("verify: no memory for a %s", walk->seen ? "stack" : "bitmap");
	return digest;
}
