// SPDX-License-Identifier: MIT
#include "weak/cell_disclaim.h"
#include "os/array.h"
#include "space/cells/revival.h"
#include "space/cells/sweep.h"
#include "trace/cell_search.h"
#include "trace/cell_tracer.h"
#include "weak/cell_tables.h"
#include "weak/samples.h"

/* Adjacent cells of one block. */
struct run {
	struct range memory;
	bool is_waived;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable */
#define for_each_cell(cell, run)                                                   \
	for (struct range cell = { (run).start, (run).start + cell_size_in(run) }; \
	     (cell).start < (run).end;                                             \
	     (cell) = (struct range){ (cell).end, (cell).end + range_size(cell) })
/* NOLINTEND(bugprone-macro-parentheses) */

struct disclaimer disclaimers[CELL_KINDS];

static ARRAY_OF(struct run) due;
/* The cells that have been put off once. */
static struct weak_table put_off;
static size_t dead_count;
/* The running pause has traced. If not, a waived cell may be young, and waits for the next. */
static bool are_kept;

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

static size_t cell_size_in(struct range run)
{
	return cell_page_of(run.start)->granules * CELL_GRANULE;
}

/* Visits runs of unreached cells, and returns how many cells those had. */
static size_t each_unreached(bool only_young, void (*visit)(struct range run, bool only_young))
{
	const uint64_t *unreached = only_young ? cells.closed : heap.white;
	const size_t limit = cell_disclaimers_exist() ? cells.page_limit : 0;
	size_t count = 0;

	for (size_t block = 0; block < limit; block++) {
		if (only_young &&
		    (block = bitmap_next_set(cells.closed_pages, block, limit)) == limit)
			break;

		const struct cell_page *page = &cells.pages[block];

		if (!page->granules || page->back || !disclaimers[page->kind].proc)
			continue;

		const struct range all = block_granules(block);

		for_each_set_run(run, unreached, all.start, all.end) {
			count += range_size(run) / page->granules;
			if (visit)
				visit((struct range){ granule_address(run.start),
						      granule_address(run.end) },
				      only_young);
		}
	}
	return count;
}

/* For the reason that put_off_doubtful gives for finalizers. */
static void put_off_if_doubtful(struct range run, bool only_young)
{
	for_each_cell(cell, run)
		if ((only_young || !weak_table_find(&put_off, cell.start)) &&
		    cell_may_lead_to_marked_client(cell.start)) {
			weak_table_put(&put_off, cell.start);
			cell_keep(cell.start);
		}
}

void cell_disclaim_put_off(bool only_young, bool is_exact)
{
	if (is_exact || !cell_disclaimers_exist() || !cell_client_blocks_exist())
		return;
	each_unreached(only_young, put_off_if_doubtful);
	weak_table_clear(&changed_marks);
	cell_trace();
}

static void keep_all(struct range run)
{
	for_each_cell(cell, run)
		cell_keep(cell.start);
}

/* Most lead to nothing dead, and this is much quicker than to start a trace. */
static bool may_lead_to_unreached(struct range cell, const uint64_t *unreached)
{
	if (cell_page_of(cell.start)->scan != SCAN_ALL)
		return true;
	for (uintptr_t word = cell.start; word < cell.end; word += sizeof(word))
		if (cell_bit(unreached, ambiguous_load(word)))
			return true;
	return false;
}

static void protect_contents(struct range run, bool only_young)
{
	if (!disclaimer_of(run.start)->protects)
		return;
	for_each_cell(cell, run)
		if (may_lead_to_unreached(cell, only_young ? cells.closed : heap.white) &&
		    cell_is_unreached(cell.start))
			cell_keep_contents(cell, true);
}

void cell_disclaim_protect(bool only_young)
{
	if (cell_disclaimers_exist() && cell_client_blocks_exist())
		cell_revival_begin(only_young);
	/* These are waived, or were chosen after an earlier trace of this pause. */
	for (size_t i = 0; i < due.count; i++)
		keep_all(due.items[i].memory);
	if (due.count)
		cell_trace();
	are_kept = true;
	dead_count = each_unreached(only_young, NULL);
	if (!dead_count)
		return;
	each_unreached(only_young, protect_contents);
	cell_trace();
}

static void add_due(struct run run)
{
	if (!array_append(due, run))
		fatal("no memory for a list of objects to disclaim");
}

static void choose(struct range run, bool only_young)
{
	add_due((struct run){ .memory = run });
	/* All that protected cells lead to has been reached, so they need no scan. */
	if (disclaimer_of(run.start)->protects)
		bitmap_clear_range(only_young ? cells.closed : heap.white, cell_granule(run.start),
				   cell_granule(run.end));
	else
		keep_all(run);
}

/* Nothing is traced until all are chosen, or one would keep the next. */
size_t cell_disclaim_choose(bool only_young)
{
	size_t chosen = dead_count ? each_unreached(only_young, choose) : 0;

	if (chosen)
		cell_trace();
	return dead_count - chosen;
}

void cell_disclaim_waive(struct range cell)
{
	add_due((struct run){ cell, .is_waived = true });
}

/* The program may have set its mark since the pause. */
static bool is_spared(uintptr_t cell)
{
	const struct record *change =
		unlikely(changed_marks.count) ? weak_table_find(&changed_marks, cell) : NULL;

	return (change && change->mode) || disclaimer_of(cell)->proc((void *)cell);
}

static void forget(struct range cell)
{
	struct record *record =
		unlikely(put_off.count) ? weak_table_find(&put_off, cell.start) : NULL;

	if (record)
		weak_table_remove(&put_off, record);
	cell_revival_forget(cell);
	samples_remove_locked(cell.start);
}

void cell_disclaim_unmark(void)
{
	for (size_t i = 0; are_kept && i < due.count; i++)
		cell_condemn(due.items[i].memory);
}

void cell_disclaim_run(void)
{
	bool is_any_due = are_kept && due.count;

	are_kept = false;
	if (!is_any_due)
		return;
	for (size_t i = 0; i < due.count; i++)
		for_each_cell(cell, due.items[i].memory)
			if (due.items[i].is_waived || !is_spared(cell.start))
				forget(cell);
			else
				cell_pardon(cell);
	/* After a burst, most of it would never be used again. */
	if (due.bytes > 8 * (due.count * sizeof(*due.items) + OS_PAGE_SIZE))
		array_free(due);
	due.count = 0;
	cell_begin_young_sweep();
	cell_sweep_young(SIZE_MAX);
}
