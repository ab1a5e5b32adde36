/* SPDX-License-Identifier: MIT */
/* What the histogram and the search for paths share. */
#pragma once
#include <pagegc/inspect.h>

#include "heap/model.h"

#define INSPECTION_CAUSE "Heap Inspection Initiated GC"

/* pgc_path_find, for which the calling thread's stack begins at `callers_sp`. */
struct pgc_path *path_find(const char *call, const pgc_ref *ref, const void *callers_sp);

/* An object's label is its type's index, or one of these. */
enum { LABEL_BYTES, LABEL_POINTERS = MAX_TYPES, LABEL_UNTYPED, LABEL_COUNT };

static inline size_t label_of(uintptr_t object)
{
	uint64_t header = object_model->header(object);

	if (header_type_index(header) || !(header & HEADER_POINTERS))
		return header_type_index(header);
	return header & HEADER_AMBIGUOUS ? LABEL_UNTYPED : LABEL_POINTERS;
}

/* Valid under the heap lock, which keeps types from being freed. */
static inline const char *label_name(size_t label)
{
	if (label >= LABEL_POINTERS)
		return label == LABEL_POINTERS ? "(pointers)" : "(untyped)";
	return label == LABEL_BYTES ? "(bytes)" : type_table[label]->name;
}

static inline size_t bytes_of(uintptr_t object)
{
	return object_model->header_size + object_model->size(object);
}
