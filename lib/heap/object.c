// SPDX-License-Identifier: MIT
/* From any address to the object that it points into. */
#include "heap/object.h"
#include "heap/model.h"

/* The object whose cell holds the address, in a region that is not large; or 0. */
static uintptr_t object_containing(const struct region *region, uintptr_t address)
{
	size_t end = granule_of(address) + 1;
	size_t start = bitmap_last_set(heap.starts, region_granules(region).start, end);

	if (start == end)
		return 0;
	for (uintptr_t object = object_at(start); *header_of(object);) {
		uintptr_t cell_end = object + object_size(object, *header_of(object));

		/* The next search need not walk this far again. */
		if (region_is(region, YOUNG_KINDS))
			bitmap_set_atomic(heap.starts, granule_of(object));
		if (address < cell_end)
			return object;
		if (!region_is(region, YOUNG_KINDS) || cell_end >= region->top)
			break;
		object = cell_end + HEADER_SIZE;
	}
	return 0;
}

static void visit_small(const struct region *region, struct range range, object_visitor *visit,
			void *argument)
{
	range = range_overlap(range, region_cells(region));
	for (uintptr_t address = range.start; address < range.end;) {
		uintptr_t object = object_containing(region, address);

		if (object) {
			address = object + object_size(object, *header_of(object));
			visit(object, argument);
		} else {
			/* After a gap, the next object has a start bit. */
			size_t next = bitmap_next_set(heap.starts, granule_of(address) + 1,
						      granule_of(range.end - 1) + 1);

			address = object_at(next) - HEADER_SIZE;
		}
	}
}

void objects_overlapping(struct range range, unsigned int kinds, object_visitor *visit,
			 void *argument)
{
	range = range_overlap(range, heap_range());
	while (range.start < range.end) {
		const struct region *region = region_of(range.start);

		if (region_is(region, kinds & LARGE_KINDS)) {
			uintptr_t object = large_object_of(region);
			uintptr_t end = object + region_of(object)->large_size;

			if (range.end > object - HEADER_SIZE && range.start < end) {
				visit(object, argument);
				region = region_of(end - 1);
			}
		} else if (region_is(region, kinds)) {
			visit_small(region, range, visit, argument);
		}
		range.start = region_range(region).end;
	}
}

static void note_object(uintptr_t object, void *found)
{
	*(uintptr_t *)found = object;
}

uintptr_t object_around(uintptr_t address)
{
	enum mark_stage stage = load_acquire(heap.stage);
	uintptr_t found = 0;

	/* The byte before an object's start is in its own header. */
	objects_overlapping((struct range){ address - 1, address }, USED_KINDS, note_object,
			    &found);
	if (!found || stage < STAGE_REVIVES)
		return found;
	if (is_white(heap_range(), found))
		return 0;
	/* If it is being removed just now, its start bit has gone before its white one. */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return region_is(region_of(found), KIND(REGION_LARGE)) ||
			       bitmap_test(heap.starts, granule_of(found)) ?
		       found :
		       0;
}

static struct pgc_type_head plan(uint64_t header, size_t size)
{
	size_t cell_size = size_with_header(size);

	if (header & HEADER_AMBIGUOUS)
		return (struct pgc_type_head){ .cell_size = MAX_OBJECT_SIZE };
	return (struct pgc_type_head){ .first_word = header_with_cell_size(header, cell_size),
				       .cell_size = cell_size,
				       .offset = HEADER_SIZE };
}

static uint64_t read_header(uintptr_t object)
{
	return *header_of(object);
}

static size_t read_size(uintptr_t object)
{
	return object_size(object, *header_of(object));
}

/* Young collections may move or free it. */
static bool is_young(uintptr_t object)
{
	return region_is(region_of(object), YOUNG_KINDS) || region_of(object)->is_reclaim_candidate;
}

/* A header lies between any two objects, so none needs a spare byte, or ends where another is. */
static size_t none(size_t unused)
{
	(void)unused;
	return 0;
}

static void each_held(struct range range, bool is_inferred, object_visitor *visit, void *argument)
{
	(void)is_inferred;
	objects_overlapping(range, USED_KINDS, visit, argument);
}

const struct object_model header_model = {
	.can_move = true,
	.header_size = HEADER_SIZE,
	.max_size = MAX_OBJECT_SIZE,
	.plan = plan,
	.header = read_header,
	.size = read_size,
	.spare_bytes = none,
	.is_young = is_young,
	.around = object_around,
	.ending_at = none,
	.each_held = each_held,
};

const struct object_model *object_model = &header_model;

void each_slot_of(uintptr_t object, size_t most_bytes, slot_visitor *visit, void *argument)
{
	size_t size = object_model->size(object);

	each_slot_in(object, object + size, object_model->header(object),
		     (struct range){ object, object + min_size(size, most_bytes) }, visit,
		     argument);
}
