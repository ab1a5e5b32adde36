// SPDX-License-Identifier: MIT
/* The digest is a sum over objects, so the order of the walk does not matter. */
#include "os/os.h"
#include "verify/census.h"

/* How much of its target's data stands for a pointer. */
#define SAMPLE_BYTES ((size_t)64)

struct walk {
	const struct census *census;
	uint64_t *seen;
	uintptr_t *stack;
	size_t depth;
};

struct hash {
	struct walk *walk;
	uintptr_t object;
	uint64_t sum;
};

static uint64_t mix(uint64_t value, uint64_t place)
{
	value = (value ^ (place * UINT64_C(0x9e3779b97f4a7c15))) * UINT64_C(0xd6e8feb86659fd93);
	return value ^ value >> 32;
}

static void subtract_word(uintptr_t word, void *argument)
{
	struct hash *hash = argument;

	hash->sum -= mix(*heap_word(word), word - hash->object);
}

/* Blocked threads and the kernel may write to what does not move, even during a pause. */
static bool has_stable_data(const struct walk *walk, uintptr_t object)
{
	const struct region *region = region_of(object);

	return region->kind != REGION_LARGE && !(region->holds & HOLDS_FIXED) &&
	       !bitmap_test(walk->census->roots, granule_of(object));
}

/* A collection changes references and queues, and an untyped object's words have no one meaning. */
static bool is_opaque(uint64_t header)
{
	return header & HEADER_AMBIGUOUS || header_type_index(header) == TYPE_REF ||
	       header_type_index(header) == TYPE_QUEUE;
}

/* The type, the size, and the words that are no slots among the first `bytes`. */
static uint64_t hash_data(struct walk *walk, uintptr_t object, size_t bytes)
{
	uint64_t header = object_model->header(object);
	size_t size = object_model->size(object);
	struct range part = { object, object + min_size(size, bytes) };
	struct hash hash = { walk, object, mix(header_type_index(header), size) };

	if (!has_stable_data(walk, object) || is_opaque(header))
		return hash.sum;
	for (uintptr_t word = part.start; word < part.end; word += sizeof(uintptr_t))
		hash.sum += mix(*heap_word(word), word - object);
	census_each_slot(object, bytes, subtract_word, &hash);
	return hash.sum;
}

static void reach(uintptr_t object, void *argument)
{
	struct walk *walk = argument;

	if (bitmap_test(walk->seen, granule_of(object)))
		return;
	bitmap_set(walk->seen, granule_of(object));
	walk->stack[walk->depth++] = object;
}

static void add_slot(uintptr_t slot, void *argument)
{
	struct hash *hash = argument;
	uintptr_t value = *heap_word(slot);

	if (points_into(heap_range(), value)) {
		uintptr_t target = address_of(value);

		reach(target, hash->walk);
		value += hash_data(hash->walk, target, SAMPLE_BYTES) - target;
	}
	hash->sum += mix(value, slot - hash->object);
}

uint64_t census_digest(const struct census *census, uint64_t *seen)
{
	size_t stack_size = (census->object_count + 1) * sizeof(uintptr_t);
	struct walk walk = { census, seen, os_map(stack_size), 0 };
	uint64_t digest = 0;

	if (!walk.stack)
		fatal("verify: no memory for a stack");
	census_each(census->roots, reach, &walk);
	while (walk.depth) {
		uintptr_t object = walk.stack[--walk.depth];
		struct hash hash = { &walk, object, hash_data(&walk, object, SIZE_MAX) };

		if (!is_opaque(object_model->header(object)))
			census_each_slot(object, SIZE_MAX, add_slot, &hash);
		if (census->layout->each_ambiguous)
			census->layout->each_ambiguous(object, reach, &walk);
		digest += mix(hash.sum, 1);
	}
	os_unmap(walk.stack, stack_size);
	return digest;
}
