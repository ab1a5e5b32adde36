/* SPDX-License-Identifier: MIT */
/* What an object is called: by its type, or else by its kind. Nothing here takes a lock. */
#pragma once
#include "heap/cell_table.h"
#include "heap/type.h"

/* A label is a type's index, or one of these. */
enum {
	LABEL_BYTES = MAX_TYPES,
	LABEL_POINTERS,
	LABEL_UNTYPED,
	LABEL_LIBGC_KINDS,
	LABEL_COUNT = LABEL_LIBGC_KINDS + CELL_KINDS,
};

size_t label_of(uintptr_t object);
/* A kind's name is in parentheses. A type's lasts as long as the type, and may have any bytes. */
const char *label_name(size_t label);

static inline bool label_is_type(size_t label)
{
	return label < MAX_TYPES;
}

/* With its header and padding. */
size_t bytes_of(uintptr_t object);
