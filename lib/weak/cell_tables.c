// SPDX-License-Identifier: MIT
#include "weak/cell_tables.h"
#include "space/cells/revival.h"
#include "trace/cell_tracer.h"
#include "weak/cell_disclaim.h"

struct weak_table short_links, long_links, toggles, changed_marks;

size_t cell_tables_count_recent(void)
{
	return (size_t)READ_ONCE(short_links.recent_count) + READ_ONCE(long_links.recent_count) +
	       READ_ONCE(cell_finalizers.table.recent_count);
}

void cell_tables_shrink(void)
{
	weak_table_shrink(&short_links);
	weak_table_shrink(&long_links);
	weak_table_shrink(&toggles);
	if (!cell_finalizers.first)
		weak_table_shrink(&cell_finalizers.table);
}

static bool was_freed(uintptr_t address)
{
	return range_contains(heap_range(), address) && !cell_bit(cells.used, address);
}

static void clear_dead(struct weak_table *links, bool only_young)
{
	for_each_record(record, links, only_young) {
		if (!cell_is_unreached(record->object) && !was_freed(record->object))
			continue;
		if (!was_freed(record->key))
			*(void **)record->key = NULL;
		weak_table_remove(links, record);
	}
}

static void drop_homeless(struct weak_table *links, bool only_young)
{
	for_each_record(record, links, only_young)
		if (cell_is_unreached(record->key) || was_freed(record->key))
			weak_table_remove(links, record);
}

static bool names_revived(const struct record *record)
{
	return cell_is_revived(record->key) || cell_is_revived(record->object) ||
	       cell_is_revived(record->data);
}

size_t cell_tables_process(bool only_young, bool is_exact)
{
	cell_disclaim_put_off(only_young, is_exact);
	cell_finalizers_keep(only_young, is_exact);
	cell_disclaim_protect(only_young);
	clear_dead(&short_links, only_young);

	size_t waiting = cell_finalizers_queue(only_young);

	/* Finalizers have now revived all that they will. */
	for_each_record(record, &toggles, false)
		if (cell_is_unreached(record->key))
			weak_table_remove(&toggles, record);
	clear_dead(&long_links, only_young);
	drop_homeless(&short_links, only_young);
	drop_homeless(&long_links, only_young);
	/* Last, since to all of the above these cells are gone. */
	waiting += cell_disclaim_choose(only_young);

	bool (*is_young)(const struct record *) =
		cell_revival_end(only_young) ? names_revived : NULL;

	weak_table_age(&short_links, only_young, is_young);
	weak_table_age(&long_links, only_young, is_young);
	weak_table_age(&cell_finalizers.table, only_young, is_young);
	return waiting;
}
