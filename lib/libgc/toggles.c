// SPDX-License-Identifier: MIT
/* Toggle references: before each pause the program says whether each is strong, weak or gone. */
#include "libgc/internal.h"
#include "libgc/registry.h"
#include "trace/cell_tracer.h"

enum toggle_state { TOGGLE_DROP, TOGGLE_STRONG, TOGGLE_WEAK };

typedef enum toggle_state (*GC_toggleref_func)(void *object);

/* A record's key is the object, and its mode the state. */
static struct registry toggles;
static GC_toggleref_func decide;

SETTING(GC_toggleref_func, toggleref_func, decide)

EXPORT int GC_toggleref_add(void *object, int is_strong)
{
	if (!GC_get_toggleref_func())
		return GC_SUCCESS;
	heap_lock();

	struct record *record = registry_find(&toggles, (uintptr_t)object);

	if (record || (record = registry_add(&toggles, (uintptr_t)object)))
		record->mode = is_strong ? TOGGLE_STRONG : TOGGLE_WEAK;
	heap_unlock();
	return record ? GC_SUCCESS : GC_NO_MEMORY;
}

void ask_about_toggles(void)
{
	GC_toggleref_func function = GC_get_toggleref_func();

	for_each_record(record, &toggles, false) {
		if (function)
			record->mode = function((void *)record->key);
		if (record->mode == TOGGLE_DROP)
			registry_remove(&toggles, record);
	}
	registry_shrink(&toggles);
}

void scan_strong_toggles(struct root_visitor *visitor)
{
	for_each_record(record, &toggles, false)
		if (record->mode == TOGGLE_STRONG)
			report_value(visitor, record->key);
}

void clear_weak_toggles(void)
{
	for_each_record(record, &toggles, false)
		if (cell_is_unreached(record->key))
			registry_remove(&toggles, record);
}
