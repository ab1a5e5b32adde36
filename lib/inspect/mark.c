// SPDX-License-Identifier: MIT
#include "inspect/mark.h"

#include "inspect/ephemerons.h"
#include "inspect/graph.h"
#include "weak/references.h"

struct marking {
	uint64_t *live;
	uint64_t *spilled; /* gray objects that found the stack full */
	uintptr_t *stack;
	size_t depth;
	bool has_spilled, lacks_memory;
	struct ephemerons ephemerons;
};

static void reach(struct marking *marking, uintptr_t object)
{
	if (!object || set_has(marking->live, object))
		return;
	set_add(marking->live, object);
	if (marking->depth < MARK_STACK_SLOTS) {
		prefetch(object);
		marking->stack[marking->depth++] = object;
	} else {
		set_add(marking->spilled, object);
		marking->has_spilled = true;
	}
}

static void follow_link(struct link link, void *marking)
{
	reach(marking, link.target);
}

static void follow_reference(struct marking *marking, const struct pgc_ref *ref)
{
	uintptr_t referent = object_in_slot(ref->referent);
	uintptr_t value = object_in_slot(ref_value_object(ref));

	if (ref->kind == REF_SOFT)
		reach(marking, referent);
	else if (referent && set_has(marking->live, referent))
		reach(marking, value);
	else if (referent)
		marking->lacks_memory |= !ephemerons_add(&marking->ephemerons, referent, value);
}

static void drain(struct marking *marking)
{
	while (marking->depth) {
		uintptr_t object = marking->stack[--marking->depth], value;
		const struct pgc_ref *ref = graph_reference(object);

		graph_each_link(object, follow_link, marking);
		if (ref)
			follow_reference(marking, ref);
		while ((value = ephemerons_take(&marking->ephemerons, object)))
			reach(marking, value);
	}
}

/* It does not drain, since the program's scanners and mark procedures must not nest. */
static void reach_root(uintptr_t object, struct pgc_root root, void *marking)
{
	(void)root;
	reach(marking, object);
}

static void take_spilled(uintptr_t object, void *argument)
{
	struct marking *marking = argument;

	bitmap_clear(marking->spilled, set_bit_of(object));
	marking->stack[marking->depth++] = object;
	drain(marking);
}

uint64_t *graph_mark(void)
{
	struct marking marking = { .live = set_open(),
				   .spilled = set_open(),
				   .stack = os_map(MARK_STACK_SLOTS * sizeof(*marking.stack)) };

	marking.lacks_memory = !marking.live || !marking.spilled || !marking.stack;
	if (!marking.lacks_memory)
		graph_each_root(reach_root, &marking);
	for (drain(&marking); marking.has_spilled;) {
		marking.has_spilled = false;
		graph_each_in(marking.spilled, take_spilled, &marking);
	}
	ephemerons_free(&marking.ephemerons);
	os_unmap(marking.stack, MARK_STACK_SLOTS * sizeof(*marking.stack));
	heap_table_close(marking.spilled);
	if (!marking.lacks_memory)
		return marking.live;
	heap_table_close(marking.live);
	fail(ENOMEM, "no memory to mark the heap");
	return NULL;
}

void graph_each_in(const uint64_t *set, object_visitor *visit, void *argument)
{
	size_t first = set_bit_of(heap_range().start), end = set_bit_of(heap_range().end);

	for_each_set_bit(granule, set, first, end)
		visit(set_object_at(granule), argument);
}

int graph_each_live(object_visitor *visit, void *argument)
{
	uint64_t *live = graph_mark();

	if (!live)
		return -1;
	graph_each_in(live, visit, argument);
	heap_table_close(live);
	return 0;
}
