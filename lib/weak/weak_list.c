// SPDX-License-Identifier: MIT
#include "weak/weak_list.h"
#include "os/array.h"
#include "thread/background.h"

enum { MAX_ENTRIES = 1 << 29, SEEN_AT_ONCE = 256, PRUNED_AT_ONCE = 32 };

int weak_list_add(struct weak_list *list, uintptr_t object, uint64_t note)
{
	size_t needed = (list->count + 1) * sizeof(*list->entries);

	/* Slices read the old part without the lock. */
	if (needed > list->bytes) {
		background_exclude();
		array_reserve(&list->entries, &list->bytes, needed);
		background_admit();
	}
	if (needed > list->bytes || list->count == MAX_ENTRIES)
		return fail_to_track(list->count);
	list->entries[list->count] = (struct weak_entry){ object, note };
	WRITE_ONCE(list->count, list->count + 1);
	return 0;
}

static void swap(struct weak_entry *a, struct weak_entry *b)
{
	struct weak_entry saved = *a;

	*a = *b;
	*b = saved;
}

void weak_list_make_young(struct weak_list *list, size_t index)
{
	swap(&list->entries[index], &list->entries[--list->old_count]);
}

void weak_list_make_old(struct weak_list *list, size_t index)
{
	swap(&list->entries[index], &list->entries[list->old_count++]);
}

void weak_list_remove_old(struct weak_list *list, size_t index)
{
	list->entries[index] = list->entries[--list->old_count];
	list->entries[list->old_count] = list->entries[--list->count];
}

void weak_list_close_gaps(struct weak_list *list)
{
	size_t kept = list->old_count;

	for (size_t i = kept; i < list->count; i++)
		if (list->entries[i].object)
			list->entries[kept++] = list->entries[i];
	list->count = kept;
}

/* From the end down, so that a removal disturbs only entries that have had their turn. */
bool weak_list_prune(struct weak_list *list, size_t *left, bool (*must_go)(uintptr_t object),
		     void (*remove)(struct weak_list *list, size_t index), const size_t *budget)
{
	*left = min_size(*left, load_acquire(list->old_count));
	while (*left) {
		size_t picked[PRUNED_AT_ONCE], count = 0, index = *left;

		if (background_should_yield() || (budget && !*budget))
			return false;
		while (index > left_of(*left, SEEN_AT_ONCE) && count < PRUNED_AT_ONCE)
			if (must_go(list->entries[--index].object))
				picked[count++] = index;
		if (count) {
			if (!background_lock_heap())
				return false;
			for (size_t i = 0; i < count; i++)
				remove(list, picked[i]);
			background_unlock_heap();
		}
		*left = index;
	}
	return true;
}
