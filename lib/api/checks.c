// SPDX-License-Identifier: MIT
/* Checks the pointers that callers pass as objects. */
#include "api/objects.h"

bool is_type(const char *call, const pgc_type *type)
{
	if (!type)
		fail(EINVAL, "%s: the type is NULL", call);
	return type;
}

int check_object(const char *call, const void *pointer)
{
	uintptr_t address = (uintptr_t)pointer;

	if (!pointer)
		return fail(EINVAL, "%s: the object is NULL", call);
	if (!range_contains(heap_range(), address))
		return fail(EINVAL, "%s: %p is not in the heap", call, pointer);
	if (object_model->around(address) != address)
		return fail(EINVAL, "%s: %p is not the start of an object", call, pointer);
	return 0;
}

int check_slot_value(const char *call, const void *value)
{
	uintptr_t word = (uintptr_t)value;

	return points_into(heap_range(), word) ? check_object(call, (void *)address_of(word)) : 0;
}

bool is_own_object(const char *call, const void *object, size_t type_index)
{
	uintptr_t address = (uintptr_t)object;

	if (range_contains(heap_range(), address - HEADER_SIZE) && !(address % GRANULE) &&
	    header_type_index(object_model->header(address)) == type_index)
		return true;
	if (!require_heap(call))
		fail(EINVAL, "%s: %p is not a %s", call, object, type_table[type_index]->name);
	return false;
}

void pgc_narrow_refuse(uintptr_t address)
{
	if (!range_contains(heap_range(), address))
		fatal("a narrow slot cannot hold %#lx, which is not in the heap", address);
	if (heap.is_narrow)
		fatal("a narrow slot cannot hold %#lx, which is not the start of an object",
		      address);
	fatal("a narrow slot cannot hold %#lx: start the heap with the option narrow=1", address);
}
