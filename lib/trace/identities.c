// SPDX-License-Identifier: MIT
/*
 * A roll of objects and their hashes, with an index for its old part and one for its young part.
 * Pauses only declare an index stale: the next caller pays for building it again.
 */
#include "trace/identities.h"
#include "heap/model.h"
#include "heap/roll.h"
#include "trace/relocation_set.h"
#include "trace/weak.h"

#include <string.h>

enum { MIN_INDEX_BITS = 6 };

/* Open addressing, over half of the roll's scratch. A place holds an entry's index plus 1. */
struct index {
	unsigned int bits; /* 0 if it is stale */
	size_t end; /* the entries up to here are in it */
};

static struct roll roll;
static struct index old_index, young_index;
static uint64_t last_serial;

/* A bijection, in which only 0 gives 0. */
static uint64_t scramble(uint64_t value)
{
	value = (value ^ value >> 32) * UINT64_C(0xd6e8feb86659fd93);
	value = (value ^ value >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return value ^ value >> 32;
}

/* The place that holds the object, or the empty one where it would go. */
static uint32_t *place_of(const struct index *index, uint32_t *places, uintptr_t object)
{
	size_t place = roll_hash(object, index->bits);

	while (places[place] && roll.entries[places[place] - 1].object != object)
		place = (place + 1) & (((size_t)1 << index->bits) - 1);
	return &places[place];
}

/* Among the entries from `first` up to `end`. Returns 0 if the object is not there. */
static uint64_t look_up(struct index *index, uint32_t *places, size_t first, size_t end,
			uintptr_t object)
{
	if (first == end)
		return 0;
	if (2 * (end - first) > (size_t)1 << index->bits) {
		index->bits = max_size(floor_log2(2 * (end - first) - 1) + 1, MIN_INDEX_BITS);
		index->end = first;
		memset(places, 0, sizeof(*places) << index->bits);
	}
	for (; index->end < end; index->end++)
		*place_of(index, places, roll.entries[index->end].object) = index->end + 1;

	uint32_t found = *place_of(index, places, object);

	return found ? roll.entries[found - 1].note : 0;
}

uint64_t identity_of(uintptr_t object)
{
	const struct region *region = region_of(object);

	if (region->kind == REGION_LARGE || region->holds & HOLDS_FIXED)
		return scramble(object);

	uint64_t hash = look_up(&young_index, roll.scratch + ROLL_SCRATCH / 2 * roll.capacity,
				roll.old_count, roll.count, object);

	if (!hash && !object_model->is_young(object))
		hash = look_up(&old_index, roll.scratch, 0, roll.old_count, object);
	if (hash)
		return hash;
	if (roll_is_full(&roll)) {
		if (weak_make_room(&roll))
			return 0;
		old_index.bits = young_index.bits = 0;
	}
	/* Odd, so that it is no object's address. */
	hash = scramble(2 * last_serial++ + 1);
	roll_add(&roll, object, hash);
	relocation_hold(object);
	return hash;
}

void identities_process(const struct reachability *trace)
{
	for (size_t i = trace->covers_old ? roll.old_count : 0; i--;)
		if (trace->survivor(roll.entries[i].object) != roll.entries[i].object) {
			roll_make_young(&roll, i);
			old_index.bits = 0;
		}
	for (size_t i = roll.old_count; i < roll.count; i++)
		roll.entries[i].object = trace->survivor(roll.entries[i].object);
	roll_close_gaps(&roll);
}

/* Closes the gap, so that no search stops short of an entry that came later. */
static void remove_place(uint32_t *place)
{
	size_t mask = ((size_t)1 << old_index.bits) - 1, gap = place - roll.scratch;

	for (size_t next = (gap + 1) & mask; roll.scratch[next]; next = (next + 1) & mask) {
		size_t home =
			roll_hash(roll.entries[roll.scratch[next] - 1].object, old_index.bits);

		if (((next - home) & mask) >= ((next - gap) & mask)) {
			roll.scratch[gap] = roll.scratch[next];
			gap = next;
		}
	}
	roll.scratch[gap] = 0;
}

/* A slice keeps the old index, which the program would otherwise build anew after every few. */
static void remove_old(size_t index)
{
	size_t last = roll.old_count - 1;

	if (heap.is_paused)
		old_index.bits = 0;
	if (old_index.bits && index < old_index.end) {
		remove_place(place_of(&old_index, roll.scratch, roll.entries[index].object));
		if (index != last)
			*place_of(&old_index, roll.scratch, roll.entries[last].object) = index + 1;
		old_index.end = min_size(old_index.end, last);
	}
	roll_remove_old(&roll, index);
	young_index.bits = 0;
}

static bool is_dead(uintptr_t object)
{
	return is_white(heap_range(), object);
}

bool identities_drop_white(size_t *left)
{
	return weak_prune(&roll, left, is_dead, remove_old, NULL);
}

void identities_forward(uintptr_t (*new_address)(uintptr_t object))
{
	roll.old_count = old_index.bits = 0;
	for (size_t i = 0; i < roll.count; i++)
		roll.entries[i].object = new_address(roll.entries[i].object);
}

void identities_settle(void)
{
	young_index.bits = 0;
	for (size_t i = roll.old_count; i < roll.count; i++)
		if (!object_model->is_young(roll.entries[i].object))
			roll_make_old(&roll, i);
}

bool identities_hold(size_t *cursor)
{
	return relocation_hold_roll(&roll, cursor, relocation_hold);
}
