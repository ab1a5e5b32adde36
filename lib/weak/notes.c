// SPDX-License-Identifier: MIT
/*
 * The list has an index for its old part and one for its young part. Pauses only declare an index
 * stale: the next caller pays for building it again. In a weak_table, which a pause has to rehash,
 * each entry would cost it three times as much.
 */
#include "weak/notes.h"
#include "heap/model.h"
#include "os/array.h"

#include <string.h>

enum { MIN_INDEX_BITS = 6 };

static unsigned int bits_for(size_t entries)
{
	return max_size(floor_log2(2 * entries - 1) + 1, MIN_INDEX_BITS);
}

/* The place that holds the object, or the empty one where it would go. */
static uint32_t *place_of(const struct weak_list *list, const struct note_index *index,
			  uintptr_t object)
{
	size_t place = hash_word(object, index->bits);

	while (index->places[place] && list->entries[index->places[place] - 1].object != object)
		place = (place + 1) & (((size_t)1 << index->bits) - 1);
	return &index->places[place];
}

/* Among the entries from `first` up to `end`. Returns what a place holds. */
static size_t look_up(const struct weak_list *list, struct note_index *index, size_t first,
		      size_t end, uintptr_t object)
{
	if (first == end)
		return 0;
	if (2 * (end - first) > (size_t)1 << index->bits) {
		index->bits = bits_for(end - first);
		index->end = first;
		memset(index->places, 0, sizeof(*index->places) << index->bits);
	}
	for (; index->end < end; index->end++)
		*place_of(list, index, list->entries[index->end].object) = index->end + 1;
	return *place_of(list, index, object);
}

struct weak_entry *notes_find(struct notes *notes, uintptr_t object)
{
	const struct weak_list *list = &notes->list;
	size_t found = look_up(list, &notes->young_index, list->old_count, list->count, object);

	if (!found && !object_model->is_young(object))
		found = look_up(list, &notes->old_index, 0, list->old_count, object);
	return found ? &list->entries[found - 1] : NULL;
}

int notes_add(struct notes *notes, uintptr_t object, uint64_t note)
{
	size_t bytes = sizeof(uint32_t) << bits_for(notes->list.count + 1);

	if (!array_reserve(&notes->old_index.places, &notes->old_index.bytes, bytes) ||
	    !array_reserve(&notes->young_index.places, &notes->young_index.bytes, bytes))
		return fail_to_track(notes->list.count);
	return weak_list_add(&notes->list, object, note);
}

/* A program that frees all that it allocates may never come to a pause. */
void notes_remove(struct notes *notes, struct weak_entry *entry)
{
	entry->object = 0;
	if (2 * ++notes->removed > notes->list.count - notes->list.old_count) {
		weak_list_close_gaps(&notes->list);
		notes->removed = notes->young_index.bits = 0;
	}
}

void notes_clear(struct notes *notes)
{
	os_unmap(notes->list.entries, notes->list.bytes);
	os_unmap(notes->old_index.places, notes->old_index.bytes);
	os_unmap(notes->young_index.places, notes->young_index.bytes);
	*notes = (struct notes){ 0 };
}

void notes_process(struct notes *notes, const struct reachability *trace)
{
	struct weak_list *list = &notes->list;

	for (size_t i = trace->covers_old ? list->old_count : 0; i--;)
		if (trace->survivor(list->entries[i].object) != list->entries[i].object) {
			weak_list_make_young(list, i);
			notes->old_index.bits = 0;
		}
	for (size_t i = list->old_count; i < list->count; i++)
		if (list->entries[i].object)
			list->entries[i].object = trace->survivor(list->entries[i].object);
	weak_list_close_gaps(list);
}

/* Closes the gap, so that no search stops short of an entry that came later. */
static void remove_place(const struct weak_list *list, struct note_index *index,
			 const uint32_t *place)
{
	size_t mask = ((size_t)1 << index->bits) - 1, gap = place - index->places;

	for (size_t next = (gap + 1) & mask; index->places[next]; next = (next + 1) & mask) {
		size_t home = hash_word(list->entries[index->places[next] - 1].object, index->bits);

		if (((next - home) & mask) >= ((next - gap) & mask)) {
			index->places[gap] = index->places[next];
			gap = next;
		}
	}
	index->places[gap] = 0;
}

/* A slice keeps the old index, which the program would otherwise build anew after every few. */
static void remove_old(struct weak_list *list, size_t entry)
{
	struct notes *notes = (struct notes *)list;
	struct note_index *index = &notes->old_index;
	size_t last = list->old_count - 1;

	if (heap.is_paused)
		index->bits = 0;
	if (index->bits && entry < index->end) {
		remove_place(list, index, place_of(list, index, list->entries[entry].object));
		if (entry != last)
			*place_of(list, index, list->entries[last].object) = entry + 1;
		index->end = min_size(index->end, last);
	}
	weak_list_remove_old(list, entry);
	notes->young_index.bits = 0;
}

static bool is_dead(uintptr_t object)
{
	return is_white(heap_range(), object);
}

bool notes_drop_white(struct notes *notes, size_t *left)
{
	return weak_list_prune(&notes->list, left, is_dead, remove_old, NULL);
}

void notes_forward(struct notes *notes, uintptr_t (*new_address)(uintptr_t object))
{
	notes->old_index.bits = notes->young_index.bits = 0;
	for (size_t i = 0; i < notes->list.count; i++)
		notes->list.entries[i].object = new_address(notes->list.entries[i].object);
}

void notes_unsettle(struct notes *notes)
{
	notes->list.old_count = notes->old_index.bits = 0;
}

void notes_settle(struct notes *notes, bool (*is_young)(uintptr_t object))
{
	struct weak_list *list = &notes->list;

	notes->young_index.bits = 0;
	for (size_t i = list->old_count; i < list->count; i++)
		if (!is_young(list->entries[i].object))
			weak_list_make_old(list, i);
}
