// SPDX-License-Identifier: MIT
#include "weak/weak_list.h"
#include "os/array.h"
#include "thread/background.h"

enum { MAX_ENTRIES = 1 << 29 };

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
	list->entries[list->count++] = (struct weak_entry){ object, note };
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
