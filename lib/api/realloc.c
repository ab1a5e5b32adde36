// SPDX-License-Identifier: MIT
/*
 * An object does not know the size that was asked for, only that of its cell. What lies between the
 * two is zero, so growing within the cell takes nothing, and shrinking zeroes the rest of it.
 *
 * An object that outgrows its cell gets room to grow in, or growing by a little at a time would
 * take quadratic time. To zero much room at each call would too. So a large object that has been
 * given another cell has HEADER_ARRAY, and its size in a trailer: the cell's last word, in a form
 * that no trace takes for a pointer.
 */
#include "api/objects.h"
#include "heap/cell_table.h"
#include "inspect/profile.h"
#include "space/space.h"

#include <string.h>

#define TRAILER sizeof(uint64_t)

/* A cell grows by one part in so many at least. */
enum { ROOM_SHARE = 4 };

struct extent {
	char *start;
	uint64_t header;
	size_t cell;
	size_t most; /* that the program may use */
	size_t size; /* all beyond is zero; it may pass `most` in a cell that is filled */
};

/* An odd word, whose halves are too small to be narrow references; see heap/reach.h. */
enum { LOW_BITS = 22 };

static uint64_t trailer_of(size_t size)
{
	return size >> LOW_BITS << 32 | size % (1 << LOW_BITS) << 1 | 1;
}

static size_t size_in(uint64_t trailer)
{
	return trailer >> 32 << LOW_BITS | (uint32_t)trailer >> 1;
}

static bool has_trailer(const struct extent *extent)
{
	return extent->header & HEADER_ARRAY;
}

static struct extent extent_of(char *object)
{
	struct extent extent = { .start = object,
				 .header = object_model->header((uintptr_t)object),
				 .cell = object_model->size((uintptr_t)object) };

	extent.most = extent.cell -
		      (has_trailer(&extent) ? TRAILER : object_model->spare_bytes(extent.cell));
	extent.size =
		has_trailer(&extent) ? size_in(*(uint64_t *)(object + extent.most)) : extent.cell;
	return extent;
}

static bool needs_marks(const struct extent *extent)
{
	return header_has_pointers(extent->header) &&
	       !(pgc_barrier_capabilities(heap.barrier) & PGC_BARRIER_PLAIN_STORES);
}

/* No pointer has come there, but the audit expects a mark for any change. */
static void mark(const struct extent *extent, size_t from, size_t to)
{
	char *words = extent->start + align_down(from, sizeof(void *));

	if (needs_marks(extent))
		pgc_copy_and_mark(words, words,
				  (extent->start + align_up(to, sizeof(void *)) - words) /
					  sizeof(void *));
}

static void zero(const struct extent *extent, size_t from, size_t to)
{
	if (from >= to)
		return;
	memset(extent->start + from, 0, to - from);
	mark(extent, from, to);
}

static void *set_size(const struct extent *extent, size_t size)
{
	zero(extent, size, extent->size);
	if (has_trailer(extent)) {
		*(uint64_t *)(extent->start + extent->most) = trailer_of(size);
		mark(extent, extent->most, extent->cell);
	}
	return extent->start;
}

/* A cell of twice the size is worth giving up, and so is one with much to zero at every call. */
static bool suits(const struct extent *extent, size_t size)
{
	return size <= extent->most && size + GRANULE >= extent->most / 2 &&
	       (has_trailer(extent) || extent->most - size <= MAX_SMALL_CELL);
}

static size_t with_room(const struct extent *old, size_t size)
{
	return size > old->most ? max_size(size, old->most + old->most / ROOM_SHARE) : size;
}

/* Only a large cell without a header can. It settles for less room, if that spares a copy. */
static void *resize_cell(const struct extent *old, size_t size)
{
	__auto_type resize = collector->space->resize;

	if (!resize)
		return NULL;
	for (size_t room = with_room(old, size) - size;
	     !resize((uintptr_t)old->start, old->header | HEADER_ARRAY, size + room + TRAILER);
	     room /= 2)
		if (room < OS_PAGE_SIZE / 2)
			return NULL;
	if (size > old->most)
		zero(old, old->most, old->cell);

	struct extent extent = extent_of(old->start);

	extent.size = min_size(old->size, extent.most);
	set_size(&extent, size);
	profile_resize((uintptr_t)old->start);
	return old->start;
}

static void *copy_to_new(const struct extent *old, size_t size)
{
	bool fixed = region_of((uintptr_t)old->start)->holds & HOLDS_FIXED;
	uint64_t header = old->header & (HEADER_UNTYPED | HEADER_NARROW);
	size_t roomy = with_room(old, size), kept = min_size(size, old->size);
	char *copy = roomy > MAX_SMALL_CELL ?
			     new_without_relief(header | HEADER_ARRAY, roomy + TRAILER, fixed) :
			     new_without_relief(header, roomy, fixed);

	if (!copy && size > old->most)
		copy = new_plain("pgc_realloc", header, size, fixed);
	if (!copy)
		return NULL;

	struct extent extent = extent_of(copy);
	size_t done = needs_marks(old) ? align_down(kept, header_width(header)) : 0;

	/* A word is two narrow slots, so this serves both widths. */
	pgc_narrow_copy_and_mark(copy, old->start, done / SLOT_NARROW);
	memcpy(copy + done, old->start + done, kept - done);
	mark(&extent, done, kept);
	extent.size = kept;
	return set_size(&extent, size);
}

void *pgc_realloc(void *object, size_t size)
{
	if (!object)
		return new_plain(__func__, HEADER_UNTYPED, size, true);
	if (attach_to_heap(__func__) || check_unlocked(check_object, __func__, object))
		return NULL;

	uint64_t header = object_model->header((uintptr_t)object);

	if (header_type_index(header))
		return fail_null(EINVAL, "%s: %p has a type, %.80s, and so cannot be resized",
				 __func__, object, type_table[header_type_index(header)]->name);
	if (check_size(__func__, 1, size))
		return NULL;
	if ((header & HEADER_UNTYPED) == HEADER_POINTERS && size % header_width(header))
		return fail_null(EINVAL,
				 "%s: %p holds pointers, and %zu bytes are no whole number of them",
				 __func__, object, size);

	struct extent old = extent_of(object);
	void *result = NULL;

	if (!suits(&old, size))
		result = resize_cell(&old, size) ?: copy_to_new(&old, size);
	/* With no room for a smaller cell, this one must do. */
	if (!result && size <= old.most)
		result = set_size(&old, size);
	PGC_KEEP_ALIVE(object);
	return result;
}
