// SPDX-License-Identifier: MIT
#include "heap/cell_table.h"
#include "heap/model.h"

/* A type starts among others, and so out of line: see space/cells/bins.h. */
static struct pgc_type_head plan(uint64_t header, size_t object_size)
{
	unsigned int size_class = cell_class_for(header, object_size);
	bool is_inline = !header_type_index(header) && !cell_must_stop_filling(header);
	unsigned int bin = is_inline ? cell_kind_for(header) * CELL_CLASSES + size_class : 0;

	return (struct pgc_type_head){ .cell_size = cells.class_size[size_class],
				       .cursor = bin * CELL_CURSOR_SIZE };
}

static uintptr_t used_cell_around(uintptr_t address)
{
	return cell_exists(address) ? cell_around(address).start : 0;
}

/* Programs pass what they like. */
static uint64_t find_header(uintptr_t cell)
{
	return used_cell_around(cell) == cell ? cell_header(cell) : HEADER_BYTES;
}

static size_t find_size(uintptr_t cell)
{
	return cell_page_of(cell)->granules * CELL_GRANULE;
}

static size_t spare_bytes(size_t size)
{
	return cell_size_for(size) - size;
}

static void each_held(struct range range, bool is_inferred, object_visitor *visit, void *argument)
{
	if (!is_inferred) {
		uintptr_t cell = used_cell_around(range.start + 1);
		uintptr_t before = filled_cell_before(range.start + 1);

		if (cell)
			visit(cell, argument);
		if (before)
			visit(before, argument);
		return;
	}

	uintptr_t limit = page_address(cells.page_limit);
	size_t at = cell_granule(clamp_size(range.start, heap.base, limit));
	size_t end = cell_granule(align_up(clamp_size(range.end, heap.base, limit), CELL_GRANULE));

	while ((at = bitmap_next_set(cells.used, at, end)) < end) {
		struct range cell = cell_around(granule_address(at));

		if (cell_exists(cell.start))
			visit(cell.start, argument);
		at = cell_granule(cell.end);
	}
}

const struct object_model cell_model = {
	.traces_any_value = true,
	.finds_without_lock = true,
	.max_size = MAX_CELL - 1,
	.plan = plan,
	.header = find_header,
	.size = find_size,
	.spare_bytes = spare_bytes,
	.is_young = cell_is_young,
	.around = used_cell_around,
	.ending_at = filled_cell_before,
	.each_held = each_held,
};
