// SPDX-License-Identifier: MIT
#include "space/cells/bins.h"

/*
 * A type is busy if it has so many of the samples of one window. Among 10,000 types that are used
 * alike, that happens to one in some 5,000 windows; among 200, to several in each.
 */
enum { WINDOW_SAMPLES = 256, BUSY_SAMPLES = 4 };

/* The bins of the kinds that pagegc.h does not use are free for types. */
static unsigned int next_bin = NATIVE_KINDS * CELL_CLASSES;
static uint32_t samples;

static void give_own_bin(struct pgc_type *type)
{
	bool has_pointers = header_has_pointers(type->header);
	/* The first bin of each kind counts as one of large cells. */
	unsigned int index = next_bin + bin_is_large(next_bin);
	struct cell_bin *bin = &cells.bins[index];

	next_bin = index + 1;
	cell_bin_define(index, has_pointers ? PGC_POINTERS : PGC_BYTES,
			cell_class_for(type->header, type->fields.size));
	bin->header = type->header;
	bin->slot_words = type->slot_words ?: type->narrow_slots;
	if (has_pointers)
		bin->scan = type->slot_words   ? SCAN_BY_BIN :
			    type->narrow_slots ? SCAN_NARROW_BY_BIN :
						 SCAN_BY_HEADER;
	/* Another thread finds its cursor empty, and reads the bin only under the lock. */
	WRITE_ONCE(type->head.cursor, index * CELL_CURSOR_SIZE);
}

void cell_bins_sample(uint64_t header)
{
	struct pgc_type *type = (struct pgc_type *)type_table[header_type_index(header)];
	uint32_t window = samples++ / WINDOW_SAMPLES;

	if (header & HEADER_ARRAY || !type_suits_inline(type) || type->head.cursor ||
	    next_bin == CELL_BINS)
		return;
	type->samples = type->sample_window == window ? type->samples + 1 : 1;
	type->sample_window = window;
	if (type->samples == BUSY_SAMPLES)
		give_own_bin(type);
}
