// SPDX-License-Identifier: MIT
/* The heap's layout, for gdb/pagegc_gdb/. A file publishes its static variables itself. */
#include "event/debugger.h"
#include "heap/model.h"
#include "space/cells/cache.h"

PUBLISH_CONSTANT(ADDRESS_MASK);
PUBLISH_CONSTANT(NARROW_SHIFT);
PUBLISH_CONSTANT(OS_PAGE_SHIFT);

PUBLISH_VARIABLE("heap", heap);
PUBLISH_FIELD(heap, base);
PUBLISH_FIELD(heap, mapped.start);
PUBLISH_FIELD(heap, mapped.end);
PUBLISH_FIELD(heap, granule_shift);
PUBLISH_FIELD(heap, region_shift);
PUBLISH_FIELD(heap, regions);
PUBLISH_FIELD(heap, starts);
PUBLISH_FIELD(heap, marks);
PUBLISH_FIELD(heap, white);
PUBLISH_FIELD(heap, finalizable);
PUBLISH_FIELD(heap, is_paused);
PUBLISH_FIELD(heap, stage);
PUBLISH_CONSTANT(STAGE_IDLE);
PUBLISH_CONSTANT(STAGE_REVIVES);

PUBLISH_VARIABLE("object_model", object_model);
PUBLISH_FIELD(object_model, header_size);

PUBLISH_VARIABLE("type_table", type_table);
PUBLISH_CONSTANT(MAX_TYPES);
PUBLISH_FIELD(pgc_type, name);
PUBLISH_FIELD(pgc_type, header);
PUBLISH_FIELD(pgc_type, array_header);

PUBLISH_CONSTANT(HEADER_SIZE);
PUBLISH_CONSTANT(HEADER_FORWARDED);
PUBLISH_CONSTANT(HEADER_POINTERS);
PUBLISH_CONSTANT(HEADER_KEPT);
PUBLISH_CONSTANT(HEADER_ARRAY);
PUBLISH_CONSTANT(HEADER_AMBIGUOUS);
PUBLISH_CONSTANT(HEADER_AGE_SHIFT);
PUBLISH_CONSTANT(MAX_AGE);
PUBLISH_CONSTANT(HEADER_CELL_MASK);
PUBLISH_CONSTANT(HEADER_CELL_SHIFT);
PUBLISH_CONSTANT(HEADER_TYPE_SHIFT);

/* Objects with headers. */
PUBLISH_STRUCT(region);
PUBLISH_FIELD(region, kind);
PUBLISH_FIELD(region, holds);
PUBLISH_FIELD(region, top);
PUBLISH_FIELD(region, large_size);
PUBLISH_FIELD(region, head);
PUBLISH_CONSTANT(REGION_FREE);
PUBLISH_CONSTANT(REGION_LARGE_TAIL);
PUBLISH_CONSTANT(YOUNG_KINDS);
PUBLISH_CONSTANT(LARGE_KINDS);
PUBLISH_CONSTANT(HOLDS_FIXED);

/* Cells. */
PUBLISH_VARIABLE("cells", cells);
PUBLISH_FIELD(cells, used);
PUBLISH_FIELD(cells, young);
PUBLISH_FIELD(cells, closed);
PUBLISH_FIELD(cells, closed_are_dead);
PUBLISH_FIELD(cells, white_are_dead);
PUBLISH_FIELD(cells, pages);
PUBLISH_FIELD(cells, blocks);
PUBLISH_FIELD(cells, bins);
PUBLISH_FIELD(cells, kinds);
PUBLISH_CONSTANT(CELL_KINDS);
PUBLISH_STRUCT(cell_page);
PUBLISH_FIELD(cell_page, granules);
PUBLISH_FIELD(cell_page, back);
PUBLISH_FIELD(cell_page, inverse);
PUBLISH_FIELD(cell_page, bin);
PUBLISH_FIELD(cell_page, kind);
PUBLISH_STRUCT(cell_block);
PUBLISH_FIELD(cell_block, next);
PUBLISH_FIELD(cell_block, shape);
PUBLISH_STRUCT(cell_bin);
PUBLISH_FIELD(cell_bin, header);
PUBLISH_FIELD(cell_bin, span);
PUBLISH_FIELD(cell_bin, has_shapes);
PUBLISH_STRUCT(cell_kind);
PUBLISH_FIELD(cell_kind, header);
PUBLISH_FIELD(cell_kind, is_permanent);
PUBLISH_FIELD(cell_cache, cursors);
PUBLISH_FIELD(cell_cache, next);
PUBLISH_STRUCT(cell_cursor);
PUBLISH_FIELD(cell_cursor, hole.top);
PUBLISH_FIELD(cell_cursor, hole.end);
PUBLISH_FIELD(cell_cursor, freed);
PUBLISH_FIELD(cell_cursor, block);
PUBLISH_FIELD(cell_cursor, searched);
