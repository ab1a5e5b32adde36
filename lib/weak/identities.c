// SPDX-License-Identifier: MIT
/*
 * A list of objects and their hashes, with an index for its old part and one for its young part.
 * Pauses only declare an index stale: the next caller pays for building it again. In a
 * weak_table, which a pause has to rehash, each entry would cost it three times as much.
 */
#include "weak/identities.h"
#include "heap/model.h"
#include "os/array.h"

#include <string.h>

enum { MIN_INDEX_BITS = 6 };

/* Open addressing. A place holds an entry's index plus 1. */
struct index {
	uint32_t *places;
	size_t bytes; /* enough for the whole list, so that a look-up cannot fail */
	unsigned int bits; /* 0 if it is stale */
	size_t end; /* the entries up to here are in it */
};

struct weak_list identities;

static struct weak_list *const list = &identities;
static struct index old_index, young_index;
static uint64_t last_serial;

/* A bijection, in which only 0 gives 0. */
static uint64_t scramble(uint64_t value)
{
	value = (value ^ value >> 32) * UINT64_C(0xd6e8feb86659fd93);
	value = (value ^ value >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return value ^ value >> 32;
}

static unsigned int bits_for(size_t entries)
{
	return max_size(floor_log2(2 * entries - 1) + 1, MIN_INDEX_BITS);
}

/* The place that holds the object, or the empty one where it would go. */
static uint32_t *place_of(const struct index *index, uintptr_t object)
{
	size_t place = hash_word(object, index->bits);

	while (index->places[place] && list->entries[index->places[place] - 1].object != object)
		place = (place + 1) & (((size_t)1 << index->bits) - 1);
	return &index->places[place];
}

/* Among the entries from `first` up to `end`. Returns 0 if the object is not there. */
static uint64_t look_up(struct index *index, size_t first, size_t end, uintptr_t object)
{
	if (first == end)
		return 0;
	if (2 * (end - first) > (size_t)1 << index->bits) {
		index->bits = bits_for(end - first);
		index->end = first;
		memset(index->places, 0, sizeof(*index->places) << index->bits);
	}
	for (; index->end < end; index->end++)
		*place_of(index, list->entries[index->end].object) = index->end + 1;

	uint32_t found = *place_of(index, object);

	return found ? list->entries[found - 1].note : 0;
}

uint64_t identity_of(uintptr_t object)
{
	const struct region *region = region_of(object);

	if (region->kind == REGION_LARGE || region->holds & HOLDS_FIXED)
		return scramble(object);

	uint64_t hash = look_up(&young_index, list->old_count, list->count, object);

	if (!hash && !object_model->is_young(object))
		hash = look_up(&old_index, 0, list->old_count, object);
	if (hash)
		return hash;

	size_t bytes = sizeof(uint32_t) << bits_for(list->count + 1);

	if (!array_reserve(&old_index.places, &old_index.bytes, bytes) ||
	    !array_reserve(&young_index.places, &young_index.bytes, bytes))
		return !fail_to_track(list->count);
	/* Odd, so that it is no object's address. */
	hash = scramble(2 * last_serial++ + 1);
	return weak_list_add(list, object, hash) ? 0 : hash;
}

void identities_process(const struct reachability *trace)
{
	for (size_t i = trace->covers_old ? list->old_count : 0; i--;)
		if (trace->survivor(list->entries[i].object) != list->entries[i].object) {
			weak_list_make_young(list, i);
			old_index.bits = 0;
		}
	for (size_t i = list->old_count; i < list->count; i++)
		list->entries[i].object = trace->survivor(list->entries[i].object);
	weak_list_close_gaps(list);
}

/* Closes the gap, so that no search stops short of an entry that came later. */
static void remove_place(uint32_t *place)
{
	size_t mask = ((size_t)1 << old_index.bits) - 1, gap = place - old_index.places;

	for (size_t next = (gap + 1) & mask; old_index.places[next]; next = (next + 1) & mask) {
		size_t home =
			hash_word(list->entries[old_index.places[next] - 1].object, old_index.bits);

		if (((next - home) & mask) >= ((next - gap) & mask)) {
			old_index.places[gap] = old_index.places[next];
			gap = next;
		}
	}
	old_index.places[gap] = 0;
}

/* A slice keeps the old index, which the program would otherwise build anew after every few. */
static void remove_old(size_t index)
{
	size_t last = list->old_count - 1;

	if (heap.is_paused)
		old_index.bits = 0;
	if (old_index.bits && index < old_index.end) {
		remove_place(place_of(&old_index, list->entries[index].object));
		if (index != last)
			*place_of(&old_index, list->entries[last].object) = index + 1;
		old_index.end = min_size(old_index.end, last);
	}
	weak_list_remove_old(list, index);
	young_index.bits = 0;
}

static bool is_dead(uintptr_t object)
{
	return is_white(heap_range(), object);
}

bool identities_drop_white(size_t *left)
{
	return weak_list_prune(list, left, is_dead, remove_old, NULL);
}

void identities_forward(uintptr_t (*new_address)(uintptr_t object))
{
	list->old_count = old_index.bits = 0;
	for (size_t i = 0; i < list->count; i++)
		list->entries[i].object = new_address(list->entries[i].object);
}

void identities_settle(void)
{
	young_index.bits = 0;
	for (size_t i = list->old_count; i < list->count; i++)
		if (!object_model->is_young(list->entries[i].object))
			weak_list_make_old(list, i);
}
