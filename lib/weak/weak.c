// SPDX-License-Identifier: MIT
#include "weak/weak.h"
#include "event/event.h"
#include "heap/model.h"
#include "thread/background.h"
#include "trace/binding.h"
#include "weak/identities.h"
#include "weak/references.h"
#include "weak/samples.h"

/* They are fixed. Among objects with headers that makes them old from the start. */
static struct weak_list loaders;

int weak_add_loader(struct loader *loader)
{
	if (weak_list_add(&loaders, loader->object, (uintptr_t)loader))
		return -1;
	/* Release: a slice may count it at once. */
	if (loaders.old_count + 1 == loaders.count && !object_model->is_young(loader->object))
		store_release(loaders.old_count, loaders.count);
	return 0;
}

static void retire(struct weak_list *list, size_t index)
{
	metaspace_retire((struct loader *)list->entries[index].note);
	weak_list_remove_old(list, index);
}

/* Young loaders are cells. One that survives is old, unless it was made during the collection. */
static void unload(const struct reachability *trace, size_t first)
{
	loaders.old_count = loaders.count;
	for (size_t i = loaders.count; i-- > first;)
		if (!trace->survivor(loaders.entries[i].object))
			retire(&loaders, i);
	for (size_t i = loaders.count; i-- > first;)
		if (object_model->is_young(loaders.entries[i].object))
			weak_list_make_young(&loaders, i);
}

static bool is_gone(uintptr_t object)
{
	return !bitmap_test(heap.starts, granule_of(object));
}

bool weak_unload_removed(size_t *left)
{
	return weak_list_prune(&loaders, left, is_gone, retire, NULL);
}

static void process_references(const struct reachability *trace)
{
	references_process(trace);
	notes_process(&identities, trace);
	if (binding->process_weak)
		binding->process_weak(!trace->covers_old);
	samples_process(trace);
}

void weak_process(const struct reachability *trace, bool unloads)
{
	PHASE("Reference Processing", process_references(trace));
	if (unloads || loaders.old_count < loaders.count)
		PHASE("Class Unloading", unload(trace, unloads ? 0 : loaders.old_count));
}

void weak_forward(uintptr_t (*new_address)(uintptr_t object))
{
	references_forward(new_address);
	notes_unsettle(&identities);
	notes_forward(&identities, new_address);
	notes_forward(&samples, new_address);
}

void weak_settle(void)
{
	references_settle();
	notes_settle(&identities, object_model->is_young);
	samples_settle();
}

void weak_hold_young(void (*hold)(uintptr_t object))
{
	for (size_t i = references_list.old_count; i < references_list.count; i++)
		reference_hold(references_list.entries[i].object, hold);
	for (size_t i = identities.list.old_count; i < identities.list.count; i++)
		hold(identities.list.entries[i].object);
}

bool weak_hold_old(bool restart, void (*hold)(uintptr_t object))
{
	static size_t next_reference, next_identity;

	if (restart)
		next_reference = next_identity = 0;
	while (!background_should_yield())
		if (next_reference < references_list.old_count)
			reference_hold(references_list.entries[next_reference++].object, hold);
		else if (next_identity < identities.list.old_count)
			hold(identities.list.entries[next_identity++].object);
		else
			return true;
	return false;
}
