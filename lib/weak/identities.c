// SPDX-License-Identifier: MIT
/*
 * A list of objects and their hashes, with an index for its old part and one for its young part.
 * Pauses only declare an index stale: the next caller pays for building it again.
 */
#include "weak/identities.h"
#include "heap/model.h"
#include "weak/weak_list.h"
#include "concurrent/relocation_set.h"
#include "weak/weak.h"

#include <string.h>

enum { MIN_INDEX_BITS = 6 };

/* Open addressing, over half of the list's scratch. A place holds an entry's index plus 1. */
struct index {
	unsigned int bits; /* 0 if it is stale */
	size_t end; /* the entries up to here are in it */
};

static struct weak_list list;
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
	size_t place = weak_list_hash(object, index->bits);

	while (places[place] && list.entries[places[place] - 1].object != object)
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
		*place_of(index, places, list.entries[index->end].object) = index->end + 1;

	uint32_t found = *place_of(index, places, object);

	return found ? list.entries[found - 1].note : 0;
}

uint64_t identity_of(uintptr_t object)
{
	const struct region *region = region_of(object);

	if (region->kind == REGION_LARGE || region->holds & HOLDS_FIXED)
		return scramble(object);

	uint64_t hash = look_up(&young_index, list.scratch + WEAK_LIST_SCRATCH / 2 * list.capacity,
				list.old_count, list.count, object);

	if (!hash && !object_model->is_young(object))
		hash = look_up(&old_index, list.scratch, 0, list.old_count, object);
	if (hash)
		return hash;
	if (weak_list_is_full(&list)) {
		if (weak_make_room(&list))
			return 0;
		old_index.bits = young_index.bits = 0;
	}
	/* Odd, so that it is no object's address. */
	hash = scramble(2 * last_serial++ + 1);
	weak_list_add(&list, object, hash);
	relocation_hold(object);
	return hash;
}

void identities_process(const struct reachability *trace)
{
	for (size_t i = trace->covers_old ? list.old_count : 0; i--;)
		if (trace->survivor(list.entries[i].object) != list.entries[i].object) {
			weak_list_make_young(&list, i);
			old_index.bits = 0;
		}
	for (size_t i = list.old_count; i < list.count; i++)
		list.entries[i].object = trace->survivor(list.entries[i].object);
	weak_list_close_gaps(&list);
}

/* Closes the gap, so that no search stops short of an entry that came later. */
static void remove_place(uint32_t *place)
{
	size_t mask = ((size_t)1 << old_index.bits) - 1, gap = place - list.scratch;

	for (size_t next = (gap + 1) & mask; list.scratch[next]; next = (next + 1) & mask) {
		size_t home =
			weak_list_hash(list.entries[list.scratch[next] - 1].object, old_index.bits);

		if (((next - home) & mask) >= ((next - gap) & mask)) {
			list.scratch[gap] = list.scratch[next];
			gap = next;
		}
	}
	list.scratch[gap] = 0;
}

/* A slice keeps the old index, which the program would otherwise build anew after every few. */
static void remove_old(size_t index)
{
	size_t last = list.old_count - 1;

	if (heap.is_paused)
		old_index.bits = 0;
	if (old_index.bits && index < old_index.end) {
		remove_place(place_of(&old_index, list.scratch, list.entries[index].object));
		if (index != last)
			*place_of(&old_index, list.scratch, list.entries[last].object) = index + 1;
		old_index.end = min_size(old_index.end, last);
	}
	weak_list_remove_old(&list, index);
	young_index.bits = 0;
}

static bool is_dead(uintptr_t object)
{
	return is_white(heap_range(), object);
}

bool identities_drop_white(size_t *left)
{
	return weak_prune(&list, left, is_dead, remove_old, NULL);
}

void identities_forward(uintptr_t (*new_address)(uintptr_t object))
{
	list.old_count = old_index.bits = 0;
	for (size_t i = 0; i < list.count; i++)
		list.entries[i].object = new_address(list.entries[i].object);
}

void identities_settle(void)
{
	young_index.bits = 0;
	for (size_t i = list.old_count; i < list.count; i++)
		if (!object_model->is_young(list.entries[i].object))
			weak_list_make_old(&list, i);
}

bool identities_hold(size_t *cursor)
{
	return relocation_hold_list(&list, cursor, relocation_hold);
}
