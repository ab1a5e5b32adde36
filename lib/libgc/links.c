// SPDX-License-Identifier: MIT
/* Disappearing links. */
#include "libgc/internal.h"
#include "weak/cell_tables.h"

static void check_link(void **link, const char *call)
{
	if (!link || (uintptr_t)link % sizeof(*link))
		abort_client("%s: %p is not the address of a pointer", call, (void *)link);
}

static int add(struct weak_table *links, void **link, const void *object, const char *call)
{
	check_link(link, call);
	GC_init();
	if (GC_find_leak)
		return GC_UNIMPLEMENTED;

	HOLD_HEAP_LOCK;
	size_t before = links->count;
	struct record *record = weak_table_put(links, (uintptr_t)link);

	if (!record)
		return GC_NO_MEMORY;
	record->object = (uintptr_t)object;
	return links->count == before ? GC_DUPLICATE : GC_SUCCESS;
}

static int move(struct weak_table *links, void **from, void **to, const char *call)
{
	check_link(to, call);

	HOLD_HEAP_LOCK;
	struct record *record = weak_table_find(links, (uintptr_t)from);

	if (!record)
		return GC_NOT_FOUND;
	if (from != to && weak_table_find(links, (uintptr_t)to))
		return GC_DUPLICATE;

	uintptr_t object = record->object;

	/* That leaves room, so the table need not grow. */
	weak_table_remove(links, record);
	weak_table_put(links, (uintptr_t)to)->object = object;
	return GC_SUCCESS;
}

static int drop(struct weak_table *links, void **link)
{
	HOLD_HEAP_LOCK;
	struct record *record = weak_table_find(links, (uintptr_t)link);

	if (record)
		weak_table_remove(links, record);
	return record != NULL;
}

FORWARD(int, GC_register_disappearing_link, (void **link),
	add(&short_links, link, (void *)cell_at(link, __func__).start, __func__))
FORWARD(int, GC_general_register_disappearing_link, (void **link, const void *object),
	add(&short_links, link, object, __func__))
FORWARD(int, GC_move_disappearing_link, (void **from, void **to),
	move(&short_links, from, to, __func__))
FORWARD(int, GC_unregister_disappearing_link, (void **link), drop(&short_links, link))

FORWARD(int, GC_register_long_link, (void **link, const void *object),
	add(&long_links, link, object, __func__))
FORWARD(int, GC_move_long_link, (void **from, void **to), move(&long_links, from, to, __func__))
FORWARD(int, GC_unregister_long_link, (void **link), drop(&long_links, link))
