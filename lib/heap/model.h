/* SPDX-License-Identifier: MIT */
/*
 * An object model: how to read objects, for code that serves both layouts. Objects either have
 * headers (heap/object.h) or are cells, which have none (heap/cell_table.h).
 */
#pragma once
#include "heap/slots.h"

struct object_model {
	bool can_move;
	bool traces_any_value; /* so a slot that is half written does a collection no harm */
	bool finds_without_lock; /* `around` needs no lock for an object that the caller keeps */
	size_t header_size;
	size_t max_size; /* of an object */
	/* How a program allocates so small an object inline. */
	struct pgc_type_head (*plan)(uint64_t header, size_t size);
	/* The object's header, or the one that stands for it. Only the type and flags count. */
	uint64_t (*header)(uintptr_t object);
	size_t (*size)(uintptr_t object); /* up to the end of its cell */
	/* How many bytes at the end of a cell of that size no object may use. */
	size_t (*spare_bytes)(size_t size);
	bool (*is_young)(uintptr_t object);
	/* Under the heap lock: the object that a word of an untyped one with this address holds. */
	uintptr_t (*around)(uintptr_t address);
	/* Another that it holds, by pointing just past it; or 0. */
	uintptr_t (*ending_at)(uintptr_t address);
	/*
	 * The objects that a range from roots_scan holds; if it is inferred, all that it overlaps.
	 * In a pause, or after a full collection until the heap lock is let go.
	 */
	void (*each_held)(struct range range, bool is_inferred, object_visitor *visit,
			  void *argument);
};

extern const struct object_model header_model, cell_model;
/* That of the running collector. */
extern const struct object_model *object_model;

/* With HEADER_OWNED, an object takes a slot more: this one, which points to its type's loader. */
static inline uintptr_t owner_slot_of(uintptr_t object)
{
	return object + object_model->size(object) - header_width(object_model->header(object));
}

/* Visits the slots in the first bytes of an object of either layout. */
void each_slot_of(uintptr_t object, size_t most_bytes, slot_visitor *visit, void *argument);
