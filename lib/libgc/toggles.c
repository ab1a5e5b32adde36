// SPDX-License-Identifier: MIT
/* Toggle references: before each pause the program says whether each is strong, weak or gone. */
#include "libgc/internal.h"
#include "weak/cell_tables.h"

typedef enum toggle_state (*GC_toggleref_func)(void *object);

static GC_toggleref_func decide;

SETTING(GC_toggleref_func, toggleref_func, decide)

EXPORT int GC_toggleref_add(void *object, int is_strong)
{
	if (!GC_get_toggleref_func())
		return GC_SUCCESS;

	HOLD_HEAP_LOCK;
	struct record *record = weak_table_put(&toggles, (uintptr_t)object);

	if (record)
		record->mode = is_strong ? TOGGLE_STRONG : TOGGLE_WEAK;
	return record ? GC_SUCCESS : GC_NO_MEMORY;
}

void ask_about_toggles(void)
{
	GC_toggleref_func function = GC_get_toggleref_func();

	for_each_record(record, &toggles, false) {
		if (function)
			record->mode = function((void *)record->key);
		if (record->mode == TOGGLE_DROP)
			weak_table_remove(&toggles, record);
	}
}
