// SPDX-License-Identifier: MIT
/*
 * Disappearing links. They are cleared with the world stopped, so a thread that has read one holds
 * a root. What it reads during marking is found like any pointer that moves behind the marker.
 */
#include "libgc/internal.h"
#include "libgc/registry.h"
#include "trace/cell_tracer.h"

/* A record's key is the link's address, and its value the object. */
static struct registry short_links, long_links;

static void check_link(void **link, const char *call)
{
	if (!link || (uintptr_t)link % sizeof(*link))
		abort_client("%s: %p is not the address of a pointer", call, (void *)link);
}

static int add(struct registry *links, void **link, const void *object, const char *call)
{
	check_link(link, call);
	ensure_started();
	heap_lock();

	struct record *record = registry_find(links, (uintptr_t)link);
	int result = record ? GC_DUPLICATE : GC_SUCCESS;

	if (record || (record = registry_add(links, (uintptr_t)link))) {
		record->value = (uintptr_t)object;
		registry_touch(links, record);
	}
	heap_unlock();
	return record ? result : GC_NO_MEMORY;
}

static int move(struct registry *links, void **from, void **to, const char *call)
{
	int result = GC_SUCCESS;

	check_link(to, call);
	heap_lock();

	struct record *record = registry_find(links, (uintptr_t)from);

	if (!record)
		result = GC_NOT_FOUND;
	else if (from != to && registry_find(links, (uintptr_t)to))
		result = GC_DUPLICATE;
	else
		registry_rekey(links, record, (uintptr_t)to);
	heap_unlock();
	return result;
}

static int drop(struct registry *links, void **link)
{
	heap_lock();

	struct record *record = registry_find(links, (uintptr_t)link);

	if (record)
		registry_remove(links, record);
	heap_unlock();
	return record != NULL;
}

EXPORT int GC_general_register_disappearing_link(void **link, const void *object)
{
	return add(&short_links, link, object, __func__);
}

EXPORT int GC_register_disappearing_link(void **link)
{
	void *object = GC_base(link);

	if (!object)
		abort_client("%s: %p is not in an object of the collector", __func__, (void *)link);
	return add(&short_links, link, object, __func__);
}

EXPORT int GC_register_long_link(void **link, const void *object)
{
	return add(&long_links, link, object, __func__);
}

EXPORT int GC_move_disappearing_link(void **from, void **to)
{
	return move(&short_links, from, to, __func__);
}

EXPORT int GC_move_long_link(void **from, void **to)
{
	return move(&long_links, from, to, __func__);
}

EXPORT int GC_unregister_disappearing_link(void **link)
{
	return drop(&short_links, link);
}

EXPORT int GC_unregister_long_link(void **link)
{
	return drop(&long_links, link);
}

static bool was_freed(uintptr_t address)
{
	return range_contains(heap_range(), address) && !cell_bit(cells.used, address);
}

static void clear_dead(struct registry *links, bool only_young)
{
	for_each_record(record, links, only_young) {
		if (!cell_is_unreached(record->value) && !was_freed(record->value))
			continue;
		if (!was_freed(record->key))
			*(void **)record->key = NULL;
		registry_remove(links, record);
	}
}

static void drop_homeless(struct registry *links, bool only_young)
{
	for_each_record(record, links, only_young)
		if (cell_is_unreached(record->key) || was_freed(record->key))
			registry_remove(links, record);
}

void clear_short_links(bool only_young)
{
	clear_dead(&short_links, only_young);
}

void settle_links(bool only_young)
{
	clear_dead(&long_links, only_young);
	drop_homeless(&short_links, only_young);
	drop_homeless(&long_links, only_young);
}

void age_links(bool only_young, bool has_revived)
{
	registry_age(&short_links, only_young, has_revived);
	registry_age(&long_links, only_young, has_revived);
}

void shrink_links(void)
{
	registry_shrink(&short_links);
	registry_shrink(&long_links);
}

size_t count_links(void)
{
	return short_links.count + long_links.count;
}
