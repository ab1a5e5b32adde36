// SPDX-License-Identifier: MIT
/*
 * An object does not know the size that was asked for, only that of its cell. What lies between the
 * two is zero, so growing within the cell takes nothing, and shrinking zeroes the rest of it.
 *
 * A large object that has had to move gets room to grow in, or growing by a little at a time would
 * take quadratic time. To zero all that room at each call would too, so such an object has
 * HEADER_ARRAY, and its size in its last word: as an odd number, which no trace takes for a
 * pointer.
 */
#include "api/init.h"
#include "api/objects.h"
#include "heap/cell_table.h"
#include "policy/space.h"
#include "thread/world.h"

#include <errno.h>
#include <string.h>

enum { ROOM_SHARE = 4 };

/* Of what the program may use. */
struct extent {
	size_t size, most;
};

static bool keeps_size(uint64_t header)
{
	return header & HEADER_ARRAY;
}

static struct extent extent_of(const char *object, uint64_t header)
{
	size_t cell = object_model->size((uintptr_t)object);

	if (keeps_size(header)) {
		size_t most = cell - sizeof(size_t);

		return (struct extent){ *(const size_t *)(object + most) >> 1, most };
	}
	return (struct extent){ cell, object_model->header_size ?
					      cell :
					      cell - (cell_size_for(header, cell) > cell) };
}

static void note_size(char *object, uint64_t header, size_t size)
{
	if (keeps_size(header))
		*(size_t *)(object + object_model->size((uintptr_t)object) - sizeof(size_t)) =
			size << 1 | 1;
}

static bool needs_marks(uint64_t header)
{
	return header_has_pointers(header) &&
	       !(pgc_barrier_capabilities(heap.barrier) & PGC_BARRIER_PLAIN_STORES);
}

static void zero(char *object, uint64_t header, size_t from, size_t to)
{
	char *words = object + align_down(from, sizeof(void *));

	if (from >= to)
		return;
	memset(object + from, 0, to - from);
	/* The audit would miss a mark where a pointer has gone. */
	if (needs_marks(header))
		pgc_copy_and_mark(words, words, (object + to - words) / sizeof(void *));
}

static bool resize_in_place(char *object, uint64_t header, struct extent old, size_t size)
{
	size_t trailer = keeps_size(header) ? sizeof(size_t) : 0;

	/* A cell of twice the size is worth giving up. */
	if (size > old.most || size + GRANULE < old.most / 2) {
		if (!collector->space->resize((uintptr_t)object, size + trailer))
			return false;

		size_t cell = object_model->size((uintptr_t)object);

		if (trailer && size > old.most)
			zero(object, header, old.most, old.most + trailer);
		old.size = min_size(old.size, cell);
	}
	zero(object, header, size, old.size);
	note_size(object, header, size);
	return true;
}

static void *copy_to_new(const char *object, uint64_t header, size_t old_size, size_t size)
{
	bool fixed = region_of((uintptr_t)object)->holds & HOLDS_FIXED;
	size_t kept = min_size(size, old_size);
	char *copy = NULL;

	header &= HEADER_UNTYPED;
	if (size > old_size && size > MAX_SMALL_CELL)
		copy = new_without_relief(header | HEADER_ARRAY, size + size / ROOM_SHARE, fixed);
	if (copy)
		note_size(copy, HEADER_ARRAY, size);
	else if (size > old_size && size <= MAX_SMALL_CELL && object_model->header_size)
		copy = new_plain("pgc_realloc", header, size + size / (2 * ROOM_SHARE), fixed);
	else
		copy = new_plain("pgc_realloc", header, size, fixed);
	if (!copy)
		return NULL;

	size_t words = needs_marks(header) ? kept / sizeof(void *) : 0;

	if (words)
		pgc_copy_and_mark(copy, object, words);
	memcpy(copy + words * sizeof(void *), object + words * sizeof(void *),
	       kept - words * sizeof(void *));
	return copy;
}

/* Cells can be checked without the lock, since the caller keeps a true one alive. */
static int check(const char *call, void *object)
{
	if (!object_model->header_size)
		return check_object(call, object);
	heap_lock();
	int result = check_object(call, object);

	heap_unlock();
	return result;
}

void *pgc_realloc(void *object, size_t size)
{
	if (!object)
		return new_plain(__func__, HEADER_UNTYPED, size, true);
	if (require_heap(__func__) || world_attach() || check(__func__, object))
		return NULL;

	uint64_t header = object_model->header((uintptr_t)object);

	if (header_type_index(header)) {
		fail(EINVAL, "%s: %p has a type, %.80s, and so cannot be resized", __func__, object,
		     type_table[header_type_index(header)]->name);
		return NULL;
	}
	if (size > MAX_OBJECT_SIZE) {
		fail(ENOMEM, "%s: %zu bytes is over the limit of 16 TiB", __func__, size);
		return NULL;
	}
	if ((header & HEADER_UNTYPED) == HEADER_POINTERS && size % sizeof(void *)) {
		fail(EINVAL, "%s: %p holds pointers, and %zu bytes are no whole number of them",
		     __func__, object, size);
		return NULL;
	}

	struct extent old = extent_of(object, header);
	void *result = resize_in_place(object, header, old, size) ?
			       object :
			       copy_to_new(object, header, old.size, size);

	PGC_KEEP_ALIVE(object);
	return result;
}
