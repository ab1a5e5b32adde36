// SPDX-License-Identifier: MIT
#include "weak/samples.h"
#include "heap/model.h"
#include "space/cells/revival.h"
#include "thread/background.h"
#include "thread/world.h"

#include <string.h>

enum { FILTER_BITS = 20, BEARABLE_STALE_BITS = 4096 };

struct notes samples;
const uint64_t *samples_filter;

/*
 * The bits of dead samples go when the other of the two is filled anew. Threads read them with no
 * lock, so they stay mapped.
 */
static uint64_t (*filters)[(1 << FILTER_BITS) / BITS_PER_WORD];
static size_t bits_set;

/* Returns false if there is no memory. */
static bool refill_filter(void)
{
	if (!filters && !(filters = os_map(2 * sizeof(*filters))))
		return false;

	uint64_t *filter = filters[samples_filter == filters[0]];

	memset(filter, 0, sizeof(*filters));
	for (size_t i = 0; i < samples.list.count; i++)
		bitmap_set(filter, hash_word(samples.list.entries[i].object, FILTER_BITS));
	bits_set = samples.list.count;
	store_release(samples_filter, filter);
	return true;
}

/* Whoever frees the cell has got it from this thread, and so sees the bit. */
static bool add_to_filter(uintptr_t cell)
{
	if ((!samples_filter || bits_set++ > 2 * samples.list.count + BEARABLE_STALE_BITS) &&
	    !refill_filter())
		return false;
	bitmap_set_atomic((uint64_t *)samples_filter, hash_word(cell, FILTER_BITS));
	return true;
}

bool samples_add(uintptr_t object, uint64_t note)
{
	return samples.list.count < MAX_SAMPLES &&
	       (object_model->can_move || add_to_filter(object)) &&
	       !notes_add(&samples, object, note);
}

void samples_clear(void)
{
	background_exclude();
	notes_clear(&samples);
	background_admit();
	WRITE_ONCE(samples_filter, NULL);
}

static bool may_be_sample(uintptr_t cell)
{
	const uint64_t *filter = load_acquire(samples_filter);

	return filter && bitmap_test(filter, hash_word(cell, FILTER_BITS));
}

void samples_remove_locked(uintptr_t cell)
{
	struct weak_entry *entry = may_be_sample(cell) ? notes_find(&samples, cell) : NULL;

	if (entry)
		notes_remove(&samples, entry);
}

void samples_search_and_remove(uintptr_t cell)
{
	if (!may_be_sample(cell))
		return;
	HOLD_HEAP_LOCK;
	samples_remove_locked(cell);
}

/* An old entry may have been removed, or its cell become young again for a finalizer. */
void samples_process(const struct reachability *trace)
{
	if (trace->covers_old)
		notes_unsettle(&samples);
	notes_process(&samples, trace);
}

static bool may_die_young(uintptr_t object)
{
	return object_model->is_young(object) ||
	       (!object_model->can_move && cell_is_revived(object));
}

void samples_settle(void)
{
	notes_settle(&samples, may_die_young);
}

/*
 * A large object that young collections may free counts as young, though a cycle may free it too.
 * Those come first, so that no dead one enters the old part behind the search.
 */
static bool drop_young_white(void)
{
	struct weak_list *list = &samples.list;

	if (!background_lock_heap())
		return false;
	for (size_t i = list->old_count; i < list->count; i++)
		if (is_white(heap_range(), list->entries[i].object))
			list->entries[i].object = 0;
	weak_list_close_gaps(list);
	samples.young_index.bits = 0;
	background_unlock_heap();
	return true;
}

bool samples_drop_white(size_t *left)
{
	return !READ_ONCE(samples.list.count) ||
	       ((*left != SIZE_MAX || drop_young_white()) && notes_drop_white(&samples, left));
}
