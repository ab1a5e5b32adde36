// SPDX-License-Identifier: MIT
#define PGC_SOFTWARE_CARDS
#include "narrow/nodes.h"
#include "support/child.h"

#include <pagegc/runtime.h>

typedef PGC_REF(void) ref;

/* In units of a slot's size. */
static const struct {
	size_t first, stride;
} places[NODE_KINDS] = {
	[LISTED] = { 0, 2 },	     [FAR] = { 1, 7 },
	[CHOSEN] = { 1, 2 },	     [FIXED] = { 0, 2 },
	[OWNED] = { 0, 2 },	     [FLEXIBLE] = { 1, 1 },
	[ELEMENTS] = { 1, 3 },	     [FLEXIBLE_ELEMENTS] = { 2, 3 },
	[OWNED_ELEMENTS] = { 1, 3 }, [POINTERS] = { 0, 1 },
	[FIXED_POINTERS] = { 0, 1 }, [UNTYPED] = { 0, 1 },
};

static const pgc_type *types[NODE_KINDS];
static pgc_loader *volatile loader;

static size_t unit_of(enum node_kind kind, size_t index)
{
	return places[kind].first + index * places[kind].stride;
}

static bool is_odd_unit(const void *object, const void *word)
{
	return ((const ref *)word - (const ref *)object) % 2;
}

static const pgc_type *define_struct(enum node_kind kind, pgc_loader *owner)
{
	size_t offsets[STRUCT_SLOTS];

	for (size_t i = 0; i < STRUCT_SLOTS; i++)
		offsets[i] = unit_of(kind, i) * sizeof(ref);
	return pgc_loader_define(
		owner, &(struct pgc_layout){ .name = "struct",
					     .size = offsets[STRUCT_SLOTS - 1] + sizeof(ref),
					     .pointer_offsets = offsets,
					     .pointer_count = kind == CHOSEN ? 0 : STRUCT_SLOTS,
					     .is_pointer = kind == CHOSEN ? is_odd_unit : NULL });
}

static void define_types(void)
{
	const struct pgc_layout element = { .name = "element",
					    .size = 3 * sizeof(ref),
					    .pointer_offsets = (size_t[]){ sizeof(ref) },
					    .pointer_count = 1 };

	loader = pgc_loader_new(NULL, NULL);
	for (enum node_kind kind = LISTED; kind <= OWNED; kind++)
		types[kind] = define_struct(kind, kind == OWNED ? loader : NULL);
	types[ELEMENTS] = pgc_loader_define(NULL, &element);
	types[OWNED_ELEMENTS] = pgc_loader_define(loader, &element);
	types[FLEXIBLE] = pgc_type_define_flexible("flexible", sizeof(ref), NULL, 0, NULL);
	types[FLEXIBLE_ELEMENTS] =
		pgc_type_define_flexible("elements", sizeof(ref), NULL, 0, types[ELEMENTS]);
	for (enum node_kind kind = LISTED; kind < POINTERS; kind++)
		CHECK(types[kind]);
}

static ref *allocate(struct node_shape shape)
{
	switch (shape.kind) {
	case FIXED:
		return pgc_new_fixed(types[FIXED], 1);
	case FLEXIBLE:
	case FLEXIBLE_ELEMENTS:
		return pgc_new_flexible(types[shape.kind], shape.slots);
	case ELEMENTS:
	case OWNED_ELEMENTS:
		return pgc_new_array(types[shape.kind], shape.slots);
	case POINTERS:
		return pgc_new_pointers(shape.slots);
	case FIXED_POINTERS:
		return pgc_new_fixed_pointers(shape.slots);
	case UNTYPED:
		return pgc_new_untyped(shape.slots * sizeof(ref));
	default:
		return pgc_new(types[shape.kind]);
	}
}

static bool is_data(enum node_kind kind, size_t unit)
{
	return unit < places[kind].first || (unit - places[kind].first) % places[kind].stride;
}

static void *make(struct node_shape shape)
{
	ref *node = allocate(shape);

	CHECK(node);
	for (size_t unit = 0; unit <= unit_of(shape.kind, shape.slots - 1); unit++) {
		CHECK(!PGC_LOAD(node[unit]));
		if (is_data(shape.kind, unit))
			__builtin_memcpy(&node[unit], &shape.id, sizeof(shape.id));
	}
	return node;
}

static void check_data(const void *node, struct node_shape shape)
{
	CHECK(pgc_type_of(node) == types[shape.kind]);
	for (size_t unit = 0; unit <= unit_of(shape.kind, shape.slots - 1); unit++)
		if (is_data(shape.kind, unit))
			CHECK(!__builtin_memcmp((const ref *)node + unit, &shape.id,
						sizeof(shape.id)));
}

static void *get(const void *node, enum node_kind kind, size_t index)
{
	return PGC_LOAD(((const ref *)node)[unit_of(kind, index)]);
}

static void set(void *node, enum node_kind kind, size_t index, void *value)
{
	PGC_STORE(((ref *)node)[unit_of(kind, index)], value);
}

static void copy(void *to, size_t to_index, const void *from, size_t from_index, size_t count)
{
	PGC_COPY((ref *)to + to_index, (const ref *)from + from_index, count);
}

static void *resize(void *node, size_t slots)
{
	return pgc_realloc(node, slots * sizeof(ref));
}

#ifdef PGC_NARROW
#define NODES narrow_nodes
#else
#define NODES wide_nodes
#endif

const struct node_calls NODES = { define_types, make, check_data, get, set, copy, resize };
