// SPDX-License-Identifier: MIT
/* Every way to ask for an object: checks the request, and passes it on. */
#define PGC_INLINE
#include "api/objects.h"
#include "api/dump.h"
#include "api/finalizers.h"
#include "cycle/allocate.h"
#include "space/cells/cache.h"
#include "thread/stop.h"

#include <stdio.h>

enum placement { MOVABLE, FIXED };

/* Finalizers may make more that are due, and so may other threads. */
enum { WAITS_FOR_FINALIZERS = 3 };

static struct {
	bool (*handler)(size_t size, void *data);
	void *data;
} out_of_memory;

void pgc_on_out_of_memory(bool (*handler)(size_t size, void *data), void *data)
{
	HOLD_HEAP_LOCK;
	out_of_memory.handler = handler;
	out_of_memory.data = data;
}

/*
 * Returns whether to try again. The reason of the failure outlasts what the handler calls. Inlined,
 * its buffer would deepen the stack of every allocation that collects.
 */
static no_inline bool call_handler(size_t size)
{
	static __thread bool is_inside;
	char reason[256];

	heap_lock();

	typeof(out_of_memory) current = out_of_memory;

	heap_unlock();
	if (!current.handler || is_inside)
		return false;
	snprintf(reason, sizeof(reason), "%s", last_failure());
	is_inside = true;

	bool again = current.handler(size, current.data);

	is_inside = false;
	fail(ENOMEM, "%s", reason);
	return again;
}

static void *allocate_once(struct request *request)
{
	void *object = allocate(request);

	finalizers_poll();
	return object;
}

static void *take(struct request *request)
{
	/* A stop that was declined need not wait for a second signal. */
	if (cursors_are_hidden()) {
		world_leave_frames(request->callers_sp);
		stop_if_asked();
		world_leave_frames(0);
	}
	return collector->space->take(request);
}

void *new_without_relief(uint64_t header, size_t size, bool fixed)
{
	struct request request = {
		.header = header, .size = size, .fixed = fixed, .is_optional = true
	};

	return take(&request) ?: allocate_once(&request);
}

static void *allocate_or_relieve(struct request *request)
{
	for (int waits = 0;;) {
		uint32_t finished = finalizers_finished();
		void *object = allocate_once(request);

		if (object)
			return object;
		if (waits++ < WAITS_FOR_FINALIZERS && finalizers_catch_up() != finished)
			continue;
		/* First, since the handler may drop what has filled the heap, or never return. */
		dump_on_oom();
		if (!call_handler(request->size))
			return NULL;
	}
}

int check_size(const char *call, size_t element, size_t count)
{
	size_t size, most = align_up(object_model->max_size, GIB);

	if (likely(!__builtin_mul_overflow(element, count, &size) &&
		   size <= object_model->max_size))
		return 0;
	return fail(ENOMEM, "%s: %zu times %zu bytes is over the limit of %zu %s", call, count,
		    element, most / (most >= TIB ? TIB : GIB), most >= TIB ? "TiB" : "GiB");
}

static void set_owner(void *object, uint64_t header, void *owner)
{
	void *slot = heap_memory(owner_slot_of((uintptr_t)object));

	if (header & HEADER_NARROW)
		pgc_narrow_copy_and_mark(slot, &(uint32_t){ narrow_encode((uintptr_t)owner) }, 1);
	else
		pgc_copy_and_mark(slot, &owner, 1);
}

/* An object of `fields` bytes followed by `count` elements. */
static no_inline void *new_object(const char *call, uint64_t header, size_t fields, size_t element,
				  size_t count, enum placement placement)
{
	if (require_heap(call))
		return NULL;

	/* On the stack, it keeps the type loaded through any collection that this call runs. */
	void *volatile owner =
		header & HEADER_OWNED ?
			(void *)type_table[header_type_index(header)]->loader->object :
			NULL;

	if (check_size(call, element, count))
		return NULL;
	/* Assigning a struct with a flexible tail writes its padding too. */
	size_t size = max_size(fields + element * count, element ? align_up(fields, GRANULE) : 0);
	size += header & HEADER_OWNED ? header_width(header) : 0;
	if (check_size(call, 1, size) || world_attach())
		return NULL;

	struct request request = { .header = header,
				   .size = size,
				   .fixed = placement == FIXED,
				   .callers_sp = owner ? 0 : (uintptr_t)__builtin_dwarf_cfa() };
	void *object = take(&request) ?: allocate_or_relieve(&request);

	if (object && owner)
		set_owner(object, header, owner);
	return object;
}

void *new_plain(const char *call, uint64_t header, size_t size, bool fixed)
{
	return new_object(call, header, 0, 1, size, fixed ? FIXED : MOVABLE);
}

/* Most calls have only come to the end of a hole among cells, and the next is close. */
static force_inline void *take_from_next_hole(const struct pgc_type_head *head)
{
	uint32_t cursor = READ_ONCE(head->cursor);

	return cursor ? cell_cache_take(cursor / CELL_CURSOR_SIZE, 0) : NULL;
}

static force_inline void *take_plain(int kind, size_t size)
{
	return size <= PGC_INLINE_MAX ? take_from_next_hole(pgc_plain_type(kind, size)) : NULL;
}

static void *new_struct(const char *call, const pgc_type *type, size_t tail_count,
			enum placement placement)
{
	return new_object(call, type->header, type->fields.size, type->tail.size, tail_count,
			  placement);
}

static void *new_array(const char *call, const pgc_type *element, size_t count,
		       enum placement placement)
{
	if (element->tail.size)
		return fail_null(EINVAL, "%s: type %.80s is flexible, and cannot be an element",
				 call, element->name);
	if (!layout_repeats(&element->fields))
		return fail_null(
			EINVAL, "%s: elements of type %.80s, of %zu bytes, misalign their pointers",
			call, element->name, element->fields.size);
	return new_object(call, element->array_header, 0, element->fields.size, count, placement);
}

void *pgc_new_slow(const pgc_type *type)
{
	if (unlikely(!type))
		return is_type("pgc_new", type), NULL;
	return take_from_next_hole(&type->head) ?: new_struct("pgc_new", type, 0, MOVABLE);
}

void *pgc_new_pointers_slow(size_t count)
{
	return take_plain(PGC_POINTERS, min_size(count, PGC_INLINE_MAX) * sizeof(void *)) ?:
		       new_object("pgc_new_pointers", HEADER_POINTERS, 0, sizeof(void *), count,
				  MOVABLE);
}

static void *new_narrow_pointers(const char *call, size_t count, enum placement placement)
{
	if (require_narrow(call))
		return NULL;
	return new_object(call, HEADER_POINTERS | HEADER_NARROW, 0, SLOT_NARROW, count, placement);
}

void *pgc_narrow_new_pointers_slow(size_t count)
{
	void *object = count < ARRAY_SIZE(pgc_narrow_arrays) ?
			       take_from_next_hole(&pgc_narrow_arrays[count]) :
			       NULL;

	return object ?: new_narrow_pointers("pgc_new_pointers", count, MOVABLE);
}

void *pgc_new_bytes_slow(size_t size)
{
	return take_plain(PGC_BYTES, size) ?: new_plain("pgc_new_bytes", HEADER_BYTES, size, false);
}

void *pgc_new_untyped_slow(size_t size)
{
	return take_plain(PGC_UNTYPED, size) ?:
		       new_plain("pgc_new_untyped", HEADER_UNTYPED, size, true);
}

void *pgc_new_array(const pgc_type *element, size_t count)
{
	return is_type(__func__, element) ? new_array(__func__, element, count, MOVABLE) : NULL;
}

void *pgc_new_flexible(const pgc_type *type, size_t tail_count)
{
	if (!is_type(__func__, type))
		return NULL;
	if (!type->tail.size)
		return fail_null(EINVAL, "%s: type %.80s has no flexible tail", __func__,
				 type->name);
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

void *pgc_narrow_new_fixed_pointers(size_t count)
{
	return new_narrow_pointers("pgc_new_fixed_pointers", count, FIXED);
}

void *pgc_new_fixed_bytes(size_t size)
{
	void *object = NULL;

	if (size <= PGC_INLINE_MAX && !cursors_are_hidden() && !object_model->can_move)
		object = pgc_bump(pgc_plain_type(PGC_BYTES, size)) ?: take_plain(PGC_BYTES, size);
	return object ?: new_plain(__func__, HEADER_BYTES, size, true);
}

void *new_own_object(const char *call, size_t type_index)
{
	if (require_heap(call))
		return NULL;
	return new_struct(call, type_table[type_index], 0,
			  type_index == TYPE_LOADER ? FIXED : MOVABLE);
}
