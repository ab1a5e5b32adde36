// SPDX-License-Identifier: MIT
/*
 * What the program may ask about an address, and its view of the marks. Between pauses marked means
 * old. In one it means reached, or a callback would pass over an object that it has to keep.
 */
#include "libgc/internal.h"
#include "trace/cell_tracer.h"
#include "weak/cell_tables.h"

typedef void (*GC_reachable_object_proc)(void *object, size_t size, void *data);

/* The last free cell that the program has tried to keep. The heap lock guards it. */
static uintptr_t marked_too_late;

void *GC_base(void *address)
{
	return (void *)cell_around((uintptr_t)address).start;
}

EXPORT int GC_is_heap_ptr(const void *address)
{
	return page_number((uintptr_t)address) < READ_ONCE(cells.page_limit) &&
	       cell_page_of((uintptr_t)address)->granules;
}

EXPORT size_t GC_size(const void *object)
{
	return range_size(cell_around((uintptr_t)object));
}

EXPORT int GC_get_kind_and_size(const void *object, size_t *size)
{
	if (!GC_is_heap_ptr(object))
		abort_client("%s: %p is not in an object of the collector", __func__, object);
	if (size)
		*size = GC_size(object);
	return cell_page_of((uintptr_t)object)->kind;
}

EXPORT int GC_is_marked(const void *object)
{
	uintptr_t cell = (uintptr_t)object;
	const struct record *change = weak_table_find(&changed_marks, cell);

	if (change)
		return change->mode;
	if (!cell_bit(cells.used, cell))
		return false;
	if (is_gathering_roots())
		return cells.kinds[cell_page_of(cell)->kind].is_permanent;
	return pushing_to ? !cell_is_unreached(cell) : !cell_is_young(cell);
}

static void change_mark(const void *object, bool is_marked)
{
	struct record *change = weak_table_put(&changed_marks, (uintptr_t)object);

	if (!change)
		abort_client("no memory to change the mark of %p", object);
	change->mode = is_marked;
}

/* In a collection, what the object points to is marked too. */
EXPORT void GC_set_mark_bit(const void *object)
{
	uintptr_t cell = (uintptr_t)object;

	if (!cell_bit(cells.used, cell)) {
		if (!pushing_to)
			marked_too_late = cell;
		return;
	}
	if (pushing_to)
		report_value(pushing_to, cell);
	if (!GC_is_marked(object))
		change_mark(object, true);
}

void warn_of_late_marks(void)
{
	if (marked_too_late)
		warn_client("GC Warning: GC_set_mark_bit cannot keep %p, which was already free\n",
			    marked_too_late);
	marked_too_late = 0;
}

EXPORT void GC_clear_mark_bit(const void *object)
{
	change_mark(object, false);
}

struct enumeration {
	GC_reachable_object_proc visit;
	void *data;
};

static void enumerate(struct range cell, void *argument)
{
	const struct enumeration *enumeration = argument;

	if (GC_is_marked((void *)cell.start))
		enumeration->visit((void *)cell.start, range_size(cell), enumeration->data);
}

EXPORT void GC_enumerate_reachable_objects_inner(GC_reachable_object_proc visit, void *data)
{
	each_old_cell(NULL, enumerate, &(struct enumeration){ visit, data });
}

static void report_different(void *first, void *second)
{
	abort_client("GC_same_obj: %p and %p are not in the same object", first, second);
}

static void report_displacement(void *address)
{
	abort_client("GC_is_valid_displacement: %p does not keep an object alive", address);
}

static void report_invisible(void *address)
{
	abort_client("GC_is_visible: a pointer at %p would not be seen", address);
}

EXPORT void (*GC_same_obj_print_proc)(void *first, void *second) = report_different;
EXPORT GC_object_proc GC_is_valid_displacement_print_proc = report_displacement;
EXPORT GC_object_proc GC_is_visible_print_proc = report_invisible;

EXPORT void *GC_same_obj(void *first, void *second)
{
	if (GC_base(first) != GC_base(second))
		GC_same_obj_print_proc(first, second);
	return first;
}

EXPORT void *GC_is_valid_displacement(void *address)
{
	char *base = GC_base(address);

	if (GC_is_heap_ptr(address) && (!base || !is_valid_offset((char *)address - base)))
		GC_is_valid_displacement_print_proc(address);
	return address;
}

EXPORT void *GC_pre_incr(void **pointer, ptrdiff_t bytes)
{
	return *pointer = GC_is_valid_displacement(GC_same_obj((char *)*pointer + bytes, *pointer));
}

EXPORT void *GC_post_incr(void **pointer, ptrdiff_t bytes)
{
	return (char *)GC_pre_incr(pointer, bytes) - bytes;
}

/* With threads, any memory outside the heap may be a stack. */
EXPORT void *GC_is_visible(void *address)
{
	if ((uintptr_t)address % sizeof(void *) || (GC_is_heap_ptr(address) && !GC_base(address)))
		GC_is_visible_print_proc(address);
	return address;
}

/* The barrier sees the store. */
EXPORT void GC_ptr_store_and_dirty(void *place, const void *value)
{
	*(const void **)place = value;
}

EXPORT void GC_debug_ptr_store_and_dirty(void *place, const void *value)
{
	GC_ptr_store_and_dirty(GC_is_visible(place), GC_is_valid_displacement((void *)value));
}
