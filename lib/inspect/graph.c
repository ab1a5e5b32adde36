// SPDX-License-Identifier: MIT
#include "inspect/graph.h"

#include "heap/cell_layout.h"
#include "trace/binding.h"
#include "weak/references.h"

static void **const *first_handle_chunk, **const *first_loader_pair;

void graph_init(void **const *handle_chunks, void **const *loader_slots)
{
	first_handle_chunk = handle_chunks;
	first_loader_pair = loader_slots;
}

uintptr_t graph_object_in(uintptr_t value)
{
	return points_into(heap_range(), value) ? object_model->around(address_of(value)) : 0;
}

const struct pgc_ref *graph_reference(uintptr_t object)
{
	return header_type_index(object_model->header(object)) == TYPE_REF ? ref_at(object) : NULL;
}

/* Under libgc's interface an object has a kind, and no header stands for it. */
static bool has_kinds(void)
{
	return binding->scan_cell;
}

bool graph_is_untyped(uintptr_t object)
{
	return has_kinds() ? cell_page_of(object)->scan != SCAN_NONE :
			     object_model->header(object) & HEADER_AMBIGUOUS;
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
	enum pgc_link kind = PGC_LINK_SLOT;

	holder->offset = slot - holder->object;
	if (holder->header & HEADER_OWNED && slot + width == holder->end)
		kind = PGC_LINK_LOADER;
	else if (header_type_index(holder->header) == TYPE_REF &&
		 holder->offset == offsetof(struct pgc_ref, revived))
		kind = PGC_LINK_FINALIZER;
	report(holder, graph_object_in(slot_load(slot, width)), kind);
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

void graph_each_link(uintptr_t object, link_visitor *visit, void *argument)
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

struct root_walk {
	struct root_visitor visitor;
	struct pgc_root root;
	uintptr_t target; /* the object that a plain word points into */
	held_object_visitor *visit;
	void *argument;
};

static bool is_past_end;

bool graph_root_is_past_end(void)
{
	return is_past_end;
}

/* Only `around` knows of an object that a cycle has found dead, and not yet removed. */
static void report_held(uintptr_t object, void *argument)
{
	const struct root_walk *walk = argument;

	is_past_end = !walk->root.is_inferred && object != walk->target;
	if (object_model->around(object) == object)
		walk->visit(object, walk->root, walk->argument);
	is_past_end = false;
}

static void report_range(struct root_visitor *visitor, struct range range)
{
	struct root_walk *walk = (struct root_walk *)visitor;

	walk->root = roots_current();
	walk->root.is_inferred = visitor->is_inferring;
	walk->target = graph_object_in((range.start + 1) & ~(uintptr_t)1);
	object_model->each_held(range, visitor->is_inferring, report_held, walk);
}

static void report_permanent(struct range cell, void *argument)
{
	const struct root_walk *walk = argument;

	walk->visit(cell.start, (struct pgc_root){ PGC_ROOT_RANGE, .owner = (void *)cell.start },
		    walk->argument);
}

static void report_slots(const struct root_walk *walk, void **slots, size_t first,
			 enum pgc_root_kind kind)
{
	for (size_t i = first; i < object_model->size((uintptr_t)slots) / sizeof(*slots); i++) {
		uintptr_t object = graph_object_in(slot_load((uintptr_t)&slots[i], SLOT_WIDE));
		const struct pgc_ref *ref = object ? graph_reference(object) : NULL;
		struct pgc_root root = { .kind = kind, .address = &slots[i] };

		if (ref && ref->kind >= REF_FINAL && ref->handle == root.address)
			root = (struct pgc_root){ .kind = PGC_ROOT_FINALIZER };
		if (object)
			walk->visit(object, root, walk->argument);
	}
}

void graph_each_root(held_object_visitor *visit, void *argument)
{
	struct root_walk walk = { { heap_range(), .visit = report_range, .is_uncached = true },
				  .visit = visit,
				  .argument = argument };

	for (void **chunk = *first_handle_chunk; chunk; chunk = chunk[0])
		report_slots(&walk, chunk, 1, PGC_ROOT_HANDLE);
	for (void **pair = *first_loader_pair; pair; pair = pair[1])
		report_slots(&walk, pair[0], 0, PGC_ROOT_LOADER);
	binding->scan_roots(&walk.visitor, false);
	if (has_kinds()) {
		binding->scan_queue(&walk.visitor);
		each_old_cell(cells.permanent_blocks, report_permanent, &walk);
	}
}

void graph_each_root_array(object_visitor *visit, void *argument)
{
	for (void **chunk = *first_handle_chunk; chunk; chunk = chunk[0])
		visit((uintptr_t)chunk, argument);
	for (void **pair = *first_loader_pair; pair; pair = pair[1])
		visit((uintptr_t)pair[0], argument);
}
