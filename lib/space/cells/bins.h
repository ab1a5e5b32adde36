/* SPDX-License-Identifier: MIT */
/*
 * Types share the bins of their sizes, so that many rare ones do not cost a block each. One that
 * proves busy gets a bin of its own, whose cells need no shapes and are allocated inline.
 */
#pragma once
#include "heap/cell_table.h"

/* The bin for an object of pagegc.h. */
static inline unsigned int cell_bin_for(uint64_t header, size_t object_size)
{
	const struct pgc_type *type = type_table[header_type_index(header)];
	uint32_t cursor = type && !(header & HEADER_ARRAY) ? READ_ONCE(type->head.cursor) : 0;

	return cursor ? cursor / CELL_CURSOR_SIZE :
			cell_kind_for(header) * CELL_CLASSES + cell_class_for(header, object_size);
}

/* Under the heap lock: an object with this header has used up a block of a shared bin. */
void cell_bins_sample(uint64_t header);
