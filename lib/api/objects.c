// SPDX-License-Identifier: MIT
/* Every way to ask for an object or a collection: checks the request, and passes it on. */
#define PGC_INLINE
#include "api/init.h"
#include "cycle/allocate.h"
#include "cycle/cycle.h"
#include "heap/object.h"
#include "thread/world.h"

#include <errno.h>

enum placement { MOVABLE, FIXED };

/* An object of `fields` bytes followed by `count` elements. */
static void *new_object(const char *call, uint64_t header, size_t fields, size_t element,
			size_t count, enum placement placement)
{
	size_t size;

	if (require_heap(call))
		return NULL;
	if (__builtin_mul_overflow(element, count, &size) || size > MAX_OBJECT_SIZE) {
		fail(ENOMEM, "%s: %zu times %zu bytes is over the limit of 16 TiB", call, count,
		     element);
		return NULL;
	}

	/* Assigning a struct with a flexible tail writes its padding too. */
	size = max_size(fields + size, element ? align_up(fields, GRANULE) : 0);

	size_t cell_size = pgc_cell_size(size);
	void *object = NULL;

	if (placement == MOVABLE && size <= PGC_INLINE_MAX)
		object = pgc_bump(header_with_cell_size(header, cell_size), cell_size);
	if (object || world_attach())
		return object;
	return allocate(header, cell_size, placement == FIXED);
}

static bool is_type(const char *call, const pgc_type *type)
{
	if (!type)
		fail(EINVAL, "%s: the type is NULL", call);
	return type;
}

static void *new_struct(const char *call, const pgc_type *type, size_t tail_count,
			enum placement placement)
{
	return new_object(call, type->head.header, type->fields.size, type->tail.size, tail_count,
			  placement);
}

static void *new_array(const char *call, const pgc_type *element, size_t count,
		       enum placement placement)
{
	if (element->tail.size)
		fail(EINVAL, "%s: type %.80s is flexible, and cannot be an element", call,
		     element->name);
	else if (!layout_repeats(&element->fields))
		fail(EINVAL, "%s: elements of type %.80s, of %zu bytes, misalign their pointers",
		     call, element->name, element->fields.size);
	else
		return new_object(call, element->array_header, 0, element->fields.size, count,
				  placement);
	return NULL;
}

void *pgc_new_slow(const pgc_type *type)
{
	return is_type("pgc_new", type) ? new_struct("pgc_new", type, 0, MOVABLE) : NULL;
}

void *pgc_new_pointers_slow(size_t count)
{
	return new_object("pgc_new_pointers", HEADER_POINTERS, 0, sizeof(void *), count, MOVABLE);
}

void *pgc_new_bytes_slow(size_t size)
{
	return new_object("pgc_new_bytes", PGC_HEADER_BYTES, 0, 1, size, MOVABLE);
}

void *pgc_new_array(const pgc_type *element, size_t count)
{
	return is_type(__func__, element) ? new_array(__func__, element, count, MOVABLE) : NULL;
}

void *pgc_new_flexible(const pgc_type *type, size_t tail_count)
{
	if (!is_type(__func__, type))
		return NULL;
	if (!type->tail.size) {
		fail(EINVAL, "%s: type %.80s has no flexible tail", __func__, type->name);
		return NULL;
	}
	return new_struct(__func__, type, tail_count, MOVABLE);
}

void *pgc_new_fixed(const pgc_type *type, size_t count)
{
	if (!is_type(__func__, type))
		return NULL;
	return (type->tail.size || count == 1 ? new_struct : new_array)(__func__, type, count,
									FIXED);
}

void *pgc_new_fixed_pointers(size_t count)
{
	return new_object(__func__, HEADER_POINTERS, 0, sizeof(void *), count, FIXED);
}

void *pgc_new_fixed_bytes(size_t size)
{
	return new_object(__func__, PGC_HEADER_BYTES, 0, 1, size, FIXED);
}

/* Without a heap, or in a blocking region, these leave the reason in pgc_error() and do nothing. */
void pgc_collect(void)
{
	if (!require_heap(__func__) && !world_attach())
		collect_now(SCOPE_THOROUGH, "pgc_collect()");
}

void pgc_collect_young(void)
{
	if (!require_heap(__func__) && !world_attach())
		collect_now(SCOPE_YOUNG, "pgc_collect_young()");
}

void pgc_collect_concurrently(void)
{
	if (require_heap(__func__) || world_attach())
		return;
	/* A cycle that is under way has marked objects that may have died since. */
	cycle_complete();
	collect_now(SCOPE_CYCLE, "pgc_collect_concurrently()");
	cycle_complete();
}
