/* SPDX-License-Identifier: MIT */
/* The Java classes that stand for types and kinds, by number. See docs/reference/dumps.md. */
#pragma once
#include "heap/object.h"
#include "inspect/hprof/format.h"
#include "os/array.h"

/* Every dump has these. */
enum {
	CLASS_OBJECT,
	CLASS_CLASS,
	CLASS_LOADER,
	CLASS_STRING,
	CLASS_BYTE_ARRAY,
	CLASS_MORE, /* continues an array that is too long */
	CLASS_REFERENCE,
	CLASS_SOFT,
	CLASS_WEAK,
	CLASS_PHANTOM,
	CLASS_FINAL,
	CLASS_EPHEMERON,
	STANDARD_CLASSES,
};

/* An object without a type is an array, also if it has no pointers. */
size_t class_of(uintptr_t object);
/* An array of objects, for a tail that has slots or is very long. */
size_t class_of_tail(const struct pgc_type *type);

static inline uint64_t class_id(size_t number)
{
	return piece_id(number * GRANULE, PIECE_OF_CLASSES);
}

/* What a reader counts for each element of an array of objects. */
size_t element_size(void);

/* So many bytes of an instance are fields. The rest is its tail. */
size_t head_size(const struct pgc_type *type);

static inline bool has_tail(const struct pgc_type *type)
{
	return type->tail.size || !head_size(type);
}

enum field_role {
	FIELD_DATA,
	FIELD_SLOT,
	FIELD_MAYBE_SLOT, /* is_pointer decides, so the same bytes are data too */
	FIELD_TAIL,
	FIELD_LOADER,
	FIELD_REFERENT, /* null unless the reference is soft: readers count it as retained */
	FIELD_REFERENT_ADDRESS,
	FIELD_VALUE, /* of an ephemeron */
};

struct field {
	enum field_role role;
	uint32_t offset; /* in the object, for the first three roles */
	uint32_t size; /* in the dump */
};

struct class_entry {
	size_t number;
	size_t bytes; /* that an instance takes in the heap */
	size_t first_field, field_count; /* with those that it inherits */
	size_t field_bytes;
};

struct classes {
	uint32_t *places; /* by number: an index of `entries` plus 1, or 0 */
	ARRAY_OF(struct class_entry) entries;
	ARRAY_OF(struct field) fields;
	bool lacks_memory; /* nothing more may be done then */
};

/* They are never freed, since the snapshot's process ends. */
void classes_open(struct classes *classes);
/* Makes the class one of the dump's. `bytes` is what this instance takes. */
void classes_use(struct classes *classes, size_t number, size_t bytes);
/* After that: the last records, and the first entries. */
void classes_write(const struct classes *classes, struct hprof_file *file);

static inline const struct class_entry *classes_find(const struct classes *classes, size_t number)
{
	return &classes->entries.items[classes->places[number] - 1];
}
