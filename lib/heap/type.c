// SPDX-License-Identifier: MIT
#include "heap/type.h"
#include "heap/object.h"
#include "os/os.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

const struct pgc_type **type_table;
static size_t type_count = 1, metadata_bytes;

int types_open(void)
{
	if (!type_table)
		type_table = os_map(MAX_TYPES * sizeof(void *));
	return type_table ? 0 : fail(ENOMEM, "cannot reserve the table of types");
}

size_t types_bytes(void)
{
	return READ_ONCE(metadata_bytes);
}

static int check_struct(const char *name, size_t size, const size_t *offsets, size_t count)
{
	if (size > MAX_OBJECT_SIZE)
		return fail(EINVAL, "type %.80s: size %zu is over the limit of 16 TiB", name, size);
	if (count && !offsets)
		return fail(EINVAL, "type %.80s: %zu pointers, but no offsets", name, count);
	if (count > size / sizeof(void *))
		return fail(EINVAL, "type %.80s: %zu pointers do not fit in %zu bytes", name, count,
			    size);
	for (size_t i = 0; i < count; i++) {
		if (offsets[i] % sizeof(void *))
			return fail(EINVAL, "type %.80s: pointer offset %zu is misaligned", name,
				    offsets[i]);
		if (offsets[i] > size - sizeof(void *))
			return fail(EINVAL,
				    "type %.80s: pointer offset %zu is outside its %zu bytes", name,
				    offsets[i], size);
	}
	return 0;
}

static int check_tail(const char *name, size_t size, const struct layout *tail)
{
	if (!tail)
		return size ? 0 : fail(EINVAL, "type %.80s: its size is zero", name);
	if (tail->slot_count && size % sizeof(void *))
		return fail(EINVAL, "type %.80s: tail offset %zu is misaligned for pointers", name,
			    size);
	if (!layout_repeats(tail))
		return fail(EINVAL, "type %.80s: elements of %zu bytes misalign their pointers",
			    name, tail->size);
	return 0;
}

static int ascending(const void *a, const void *b)
{
	size_t left = *(const size_t *)a, right = *(const size_t *)b;

	return (left > right) - (left < right);
}

static bool is_all_pointers(const struct layout *layout)
{
	return layout->slot_count * sizeof(void *) == layout->size;
}

/* The cheapest way in which a header can tell where the slots are. */
static uint64_t describe_slots(const struct layout *fields, const struct layout *tail)
{
	uint64_t words = 0;

	for (size_t i = 0; i < fields->slot_count && words != UINT64_MAX; i++) {
		size_t word = fields->slots[i] / sizeof(void *);

		words |= word < HEADER_SLOT_WORDS ? bit_mask(word) : UINT64_MAX;
	}
	if (!tail->slot_count && words != UINT64_MAX)
		return words << HEADER_SLOTS_SHIFT;
	return is_all_pointers(fields) && is_all_pointers(tail) ? HEADER_POINTERS : HEADER_LAYOUT;
}

static void build_headers(struct pgc_type *type, size_t index)
{
	static const struct layout no_fields;
	uint64_t identity = (uint64_t)index << HEADER_TYPE_SHIFT;

	type->array_header = identity | HEADER_ARRAY | describe_slots(&no_fields, &type->fields);
	type->head.header = identity | describe_slots(&type->fields, &type->tail);
	type->head.cell_size = MAX_OBJECT_SIZE;
	if (type->fields.size <= PGC_INLINE_MAX && !type->tail.size) {
		type->head.cell_size = pgc_cell_size(type->fields.size);
		type->head.header = header_with_cell_size(type->head.header, type->head.cell_size);
	}
}

static int publish(struct pgc_type *type, size_t bytes)
{
	/* A slot that is listed twice would be updated twice. */
	for (size_t i = 1; i < type->fields.slot_count; i++)
		if (type->storage[i] == type->storage[i - 1])
			return fail(EINVAL, "type %.80s: pointer offset %zu is listed twice",
				    type->name, type->storage[i]);

	size_t index = __atomic_fetch_add(&type_count, 1, __ATOMIC_RELAXED);

	if (index >= MAX_TYPES)
		return fail(ENOMEM, "type %.80s: there are %zu types already", type->name,
			    MAX_TYPES - 1);
	build_headers(type, index);
	store_release(type_table[index], type);
	__atomic_fetch_add(&metadata_bytes, bytes, __ATOMIC_RELAXED);
	return 0;
}

const struct pgc_type *type_define(const char *name, size_t size, const size_t *offsets,
				   size_t count, const struct layout *tail)
{
	name = name ? name : "(unnamed)";
	if (check_tail(name, size, tail) != 0 || check_struct(name, size, offsets, count) != 0)
		return NULL;

	size_t name_size = strlen(name) + 1;
	size_t bytes = sizeof(struct pgc_type) + count * sizeof(size_t) + name_size;
	struct pgc_type *type = calloc(1, bytes);

	if (!type) {
		fail(ENOMEM, "type %.80s: no memory for its descriptor", name);
		return NULL;
	}
	for (size_t i = 0; i < count; i++)
		type->storage[i] = offsets[i];
	qsort(type->storage, count, sizeof(size_t), ascending);
	type->fields = (struct layout){ size, count, type->storage };
	type->name = memcpy(type->storage + count, name, name_size);
	if (tail)
		type->tail = *tail;
	if (publish(type, bytes) == 0)
		return type;
	free(type);
	return NULL;
}
