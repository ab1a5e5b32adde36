// SPDX-License-Identifier: MIT
#include "api/init.h"
#include "heap/type.h"

#include <errno.h>

const pgc_type *pgc_type_define(const char *name, size_t size, const size_t *pointer_offsets,
				size_t pointer_count)
{
	if (require_heap(__func__))
		return NULL;
	return type_define(name, size, pointer_offsets, pointer_count, NULL);
}

const pgc_type *pgc_type_define_flexible(const char *name, size_t tail_offset,
					 const size_t *pointer_offsets, size_t pointer_count,
					 const pgc_type *element)
{
	static const size_t first_word;
	static const struct layout pointer = { sizeof(void *), 1, &first_word };

	if (require_heap(__func__))
		return NULL;
	if (element && element->tail.size) {
		fail(EINVAL, "type %.80s is flexible, and cannot be an element", element->name);
		return NULL;
	}
	return type_define(name, tail_offset, pointer_offsets, pointer_count,
			   element ? &element->fields : &pointer);
}
