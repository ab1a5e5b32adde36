// SPDX-License-Identifier: MIT
#include "weak/weak_list.h"
#include "os/os.h"

#include <errno.h>

enum { FIRST_CAPACITY = 1024, MAX_CAPACITY = 1 << 29 };

static size_t scratch_size(size_t capacity)
{
	return capacity * WEAK_LIST_SCRATCH * sizeof(uint32_t);
}

int weak_list_grow(struct weak_list *list)
{
	size_t capacity = max_size(2 * list->capacity, FIRST_CAPACITY);
	uint32_t *scratch = capacity <= MAX_CAPACITY ? os_map(scratch_size(capacity)) : NULL;
	struct weak_list_entry *entries =
		scratch ? os_remap(list->entries, list->capacity * sizeof(*entries),
				   capacity * sizeof(*entries)) :
			  NULL;

	if (!entries) {
		os_unmap(scratch, scratch_size(capacity));
		return fail(ENOMEM, "no memory to keep track of more than %zu objects of this kind",
			    list->capacity);
	}
	os_unmap(list->scratch, scratch_size(list->capacity));
	*list = (struct weak_list){ entries, list->old_count, list->count, capacity, scratch };
	return 0;
}

static void swap(struct weak_list_entry *a, struct weak_list_entry *b)
{
	struct weak_list_entry saved = *a;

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
