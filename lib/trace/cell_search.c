// SPDX-License-Identifier: MIT
#include "trace/cell_search.h"
#include "heap/cell_layout.h"
#include "trace/cell_tracer.h"

#define MAX_BYTES (8 * KIB)

enum { MAX_CELLS = 32 };

struct search {
	struct root_visitor visitor; /* first, so that it leads here */
	struct range found[MAX_CELLS];
	size_t count, bytes;
	bool may_lead;
};

static void find(uintptr_t value, void *argument)
{
	struct search *search = argument;

	if (search->may_lead || !cell_bit(cells.used, value))
		return;

	const struct cell_page *page = cell_page_of(value);
	struct range cell = cell_around(value);

	/* What a permanent cell leads to is alive. */
	if (page->scan == SCAN_NONE || cells.kinds[page->kind].is_permanent)
		return;
	for (size_t i = 0; i < search->count; i++)
		if (search->found[i].start == cell.start)
			return;
	search->bytes += range_size(cell);
	search->may_lead = search->count == MAX_CELLS || search->bytes > MAX_BYTES ||
			   (page->scan == SCAN_BY_CLIENT && !cell_is_unreached(value));
	if (!search->may_lead)
		search->found[search->count++] = cell;
}

static void find_reported(struct root_visitor *visitor, struct range range)
{
	find(range.start + 1, visitor);
}

bool cell_may_lead_to_marked_client(uintptr_t address)
{
	struct search search = { .visitor = { .bounds = heap_range(), .visit = find_reported } };

	find(address, &search);
	for (size_t i = 0; i < search.count && !search.may_lead; i++) {
		struct range cell = search.found[i];

		if (cell_page_of(cell.start)->scan == SCAN_BY_CLIENT)
			binding->scan_cell(cell, &search.visitor);
		else
			cell_each_value(cell, cell, find, &search);
	}
	return search.may_lead;
}
