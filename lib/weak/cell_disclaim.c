// SPDX-License-Identifier: MIT
#include "weak/cell_disclaim.h"
#include "os/array.h"
#include "space/cells/revival.h"
#include "space/cells/sweep.h"
#include "trace/cell_search.h"
#include "trace/cell_tracer.h"
#include "weak/cell_tables.h"
#include "weak/samples.h"

/* Added to a due cell's address. */
enum { IS_WAIVED = 1 };

struct disclaimer disclaimers[CELL_KINDS];

static ARRAY_OF(uintptr_t) due;
/* The cells that have been put off once. */
static struct weak_table put_off;
static size_t dead_count;

bool cell_disclaimers_exist(void)
{
	for (size_t kind = 0; kind < CELL_KINDS; kind++)
		if (READ_ONCE(disclaimers[kind].proc))
			return true;
	return false;
}

static const struct disclaimer *disclaimer_of(uintptr_t cell)
{
	return &disclaimers[cell_page_of(cell)->kind];
}

/* A visit may reach later cells, which are then passed over. */
static force_inline void each_unreached(bool only_young, void (*visit)(struct range, bool))
{
	const uint64_t *unreached = only_young ? cells.closed : heap.white;
	const size_t limit = cell_disclaimers_exist() ? cells.page_limit : 0;

	for (size_t block = 0; block < limit; block++) {
		if (only_young &&
		    (block = bitmap_next_set(cells.closed_pages, block, limit)) == limit)
			return;

		const struct cell_page *page = &cells.pages[block];

		if (!page->granules || page->back || !disclaimers[page->kind].proc)
			continue;
		for (struct range left = block_granules(block); left.start < left.end;
		     left.start += page->granules)
			if (bitmap_test(unreached, left.start))
				visit((struct range){ granule_address(left.start),
						      granule_address(left.start +
								      page->granules) },
				      only_young);
	}
}

/* For the reason that put_off_doubtful gives for finalizers. */
static void put_off_if_doubtful(struct range cell, bool only_young)
{
	if ((only_young || !weak_table_find(&put_off, cell.start)) &&
	    cell_may_lead_to_marked_client(cell.start)) {
		weak_table_put(&put_off, cell.start);
		cell_keep(cell.start);
	}
}

/* A pause may trace twice. */
static void keep_due(size_t first)
{
	for (size_t i = first; i < due.count; i++)
		cell_keep(due.items[i] & ~IS_WAIVED);
	if (first < due.count)
		cell_trace();
}

void cell_disclaim_put_off(bool only_young, bool is_exact)
{
	if (is_exact || !cell_disclaimers_exist() || !cell_client_blocks_exist())
		return;
	each_unreached(only_young, put_off_if_doubtful);
	weak_table_clear(&changed_marks);
	cell_trace();
}

static void count_dead(struct range cell, bool only_young)
{
	(void)cell, (void)only_young;
	dead_count++;
}

static void protect_contents(struct range cell, bool only_young)
{
	(void)only_young;
	if (disclaimer_of(cell.start)->protects)
		cell_keep_contents(cell, true);
}

void cell_disclaim_protect(bool only_young)
{
	if (cell_disclaimers_exist() && cell_client_blocks_exist())
		cell_revival_begin(only_young);
	keep_due(0);
	dead_count = 0;
	each_unreached(only_young, count_dead);
	if (dead_count)
		each_unreached(only_young, protect_contents);
}

static void add_due(uintptr_t entry)
{
	if (!array_append(due, entry))
		fatal("no memory for a list of objects to disclaim");
}

static void choose(struct range cell, bool only_young)
{
	(void)only_young;
	add_due(cell.start);
}

size_t cell_disclaim_choose(bool only_young)
{
	size_t first = due.count;

	if (dead_count)
		each_unreached(only_young, choose);
	keep_due(first);
	return dead_count - (due.count - first);
}

void cell_disclaim_waive(uintptr_t cell)
{
	add_due(cell | IS_WAIVED);
}

/* The program may have set its mark since the pause. */
static bool is_spared(uintptr_t cell)
{
	const struct record *change = weak_table_find(&changed_marks, cell);

	return (change && change->mode) || disclaimer_of(cell)->proc((void *)cell);
}

static void forget(struct range cell)
{
	struct record *record = weak_table_find(&put_off, cell.start);

	if (record)
		weak_table_remove(&put_off, record);
	cell_revival_forget(cell);
	samples_remove_locked(cell.start);
}

void cell_disclaim_run(void)
{
	if (!due.count)
		return;
	for (size_t i = 0; i < due.count; i++)
		cell_condemn(cell_around(due.items[i]));
	for (size_t i = 0; i < due.count; i++) {
		struct range cell = cell_around(due.items[i]);

		if (due.items[i] & IS_WAIVED || !is_spared(cell.start))
			forget(cell);
		else
			cell_pardon(cell);
	}
	/* After a burst, most of it would never be used again. */
	if (due.bytes > 8 * (due.count * sizeof(*due.items) + OS_PAGE_SIZE))
		array_free(due);
	due.count = 0;
	cell_begin_young_sweep();
	cell_sweep_young(SIZE_MAX);
}
