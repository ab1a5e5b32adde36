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

const struct pgc_ref *graph_reference(uintptr_t object)
{
	return header_type_index(object_model->header(object)) == TYPE_REF ? ref_at(object) : NULL;
}

struct relay {
	link_visitor *visit;
	void *argument;
};

static void name_finalizer(struct link link, void *argument)
{
	const struct relay *relay = argument;

	if (link.offset == offsetof(struct pgc_ref, revived))
		link.kind = PGC_LINK_FINALIZER;
	relay->visit(link, relay->argument);
}

void graph_each_link(uintptr_t object, link_visitor *visit, void *argument)
{
	if (graph_reference(object))
		each_link_of(object, name_finalizer, &(struct relay){ visit, argument });
	else
		each_link_of(object, visit, argument);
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
	walk->target = object_in_slot((range.start + 1) & ~(uintptr_t)1);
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
		uintptr_t object = object_in_slot(slot_load((uintptr_t)&slots[i], SLOT_WIDE));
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
