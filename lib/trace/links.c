// SPDX-License-Identifier: MIT
#include "trace/links.h"

#include "heap/cell_layout.h"

uintptr_t object_in_slot(uintptr_t value)
{
	return points_into(heap_range(), value) ? object_model->around(address_of(value)) : 0;
}

bool is_untyped_object(uintptr_t object)
{
	return has_kinds() ? cell_page_of(object)->scan != SCAN_NONE :
			     object_model->header(object) & HEADER_AMBIGUOUS;
}

bool object_has_links(uintptr_t object)
{
	return has_kinds() ? is_untyped_object(object) :
			     header_has_pointers(object_model->header(object));
}

bool has_mark_procedure(uintptr_t object)
{
	return has_kinds() && cell_page_of(object)->scan == SCAN_BY_CLIENT;
}

struct holder {
	struct root_visitor for_client;
	uintptr_t object, end;
	uint64_t header;
	size_t offset; /* of the word that is being read */
	link_visitor *visit;
	void *argument;
};

static void report(const struct holder *holder, uintptr_t target, enum pgc_link kind)
{
	if (target)
		holder->visit((struct link){ target, holder->offset, kind }, holder->argument);
}

static void follow_slot(uintptr_t slot, enum slot_width width, void *argument)
{
	struct holder *holder = argument;
	bool is_owner = holder->header & HEADER_OWNED && slot + width == holder->end;

	holder->offset = slot - holder->object;
	report(holder, object_in_slot(slot_load(slot, width)),
	       is_owner ? PGC_LINK_LOADER : PGC_LINK_SLOT);
}

static void follow_ambiguous(uintptr_t word, enum slot_width width, void *argument)
{
	struct holder *holder = argument;
	uintptr_t address = slot_target(word, width);

	holder->offset = word - holder->object;
	if (range_contains(heap_range(), address))
		report(holder, object_model->around(address), PGC_LINK_SLOT);
	report(holder, object_model->ending_at(address), PGC_LINK_SLOT);
}

static void follow_described(uintptr_t address, void *holder)
{
	uintptr_t cell = object_model->around(address);

	if (is_valid_offset(address - cell))
		report(holder, cell, PGC_LINK_SLOT);
}

static void follow_reported(struct root_visitor *visitor, struct range range)
{
	report((struct holder *)visitor, object_model->around(range.start + 1), PGC_LINK_SLOT);
}

static void follow_by_kind(struct holder *holder)
{
	struct range cell = { holder->object, holder->end }, bounds = heap_range();
	enum cell_scan scan = cell_page_of(cell.start)->scan;

	if (scan == SCAN_BY_CLIENT) {
		holder->offset = LINK_NO_OFFSET;
		holder->for_client = (struct root_visitor){ bounds, .visit = follow_reported };
		binding->scan_cell(cell, &holder->for_client);
	} else if (scan != SCAN_NONE) {
		for (uintptr_t word = cell.start; word < cell.end; word += sizeof(word)) {
			holder->offset = word - cell.start;
			if (range_contains(bounds, ambiguous_load(word) & cells.address_mask))
				cell_each_value(cell, (struct range){ word, word + sizeof(word) },
						follow_described, holder);
		}
	}
}

void each_link_of(uintptr_t object, link_visitor *visit, void *argument)
{
	struct holder holder;

	/* One by one: most objects need no `for_client`, which takes long to zero. */
	holder.object = object;
	holder.end = object + object_model->size(object);
	holder.header = object_model->header(object);
	holder.visit = visit;
	holder.argument = argument;
	if (has_kinds())
		follow_by_kind(&holder);
	else
		each_slot_of(object, SIZE_MAX,
			     holder.header & HEADER_AMBIGUOUS ? follow_ambiguous : follow_slot,
			     &holder);
}
