// SPDX-License-Identifier: MIT
#include "heap/type.h"
#include "heap/model.h"
#include "os/os.h"

#include <stdlib.h>
#include <string.h>

static const size_t first_words[] = { 0, 8, 16, 24 };

const struct pgc_type **type_table;
EXPORT struct pgc_type_head pgc_plain_types[PGC_PLAIN_KINDS][PGC_INLINE_MAX / 4 + 1];
/* Not a row of those: released programs hold a copy of that array, at its old size. */
EXPORT struct pgc_type_head pgc_narrow_arrays[PGC_INLINE_MAX / SLOT_NARROW + 1];

static struct {
	uint32_t *unloaded; /* indexes to use again */
	size_t unloaded_count, fresh;
} indexes = { .fresh = FIRST_FREE_TYPE };

int types_open(void)
{
	if (!type_table)
		type_table = os_map(MAX_TYPES * (sizeof(void *) + sizeof(uint32_t)));
	if (!type_table)
		return fail(ENOMEM, "cannot reserve the table of types%s",
			    errno == EAGAIN ? ": after mlockall, ulimit -l is too low" : "");
	indexes.unloaded = (uint32_t *)(type_table + MAX_TYPES);
	return 0;
}

static const char *name_of(const struct pgc_layout *layout)
{
	return layout->name ? layout->name : "(unnamed)";
}

static struct layout tail_of(const struct pgc_layout *layout, enum slot_width width)
{
	if (!layout->is_flexible)
		return (struct layout){ 0 };
	return layout->element ? layout->element->fields :
				 (struct layout){ width, 1, first_words, NULL, width };
}

static int ascending(const void *a, const void *b)
{
	size_t left = *(const size_t *)a, right = *(const size_t *)b;

	return (left > right) - (left < right);
}

static void sort_offsets(size_t *into, const struct pgc_layout *layout)
{
	for (size_t i = 0; i < layout->pointer_count; i++)
		into[i] = layout->pointer_offsets[i];
	qsort(into, layout->pointer_count, sizeof(*into), ascending);
}

/* A slot that is listed twice would be updated twice. */
static int check_distinct(const struct pgc_layout *layout)
{
	size_t *sorted = calloc(layout->pointer_count + 1, sizeof(*sorted));
	int result = 0;

	if (!sorted)
		return fail(ENOMEM, "no memory to check its offsets");
	sort_offsets(sorted, layout);
	for (size_t i = 1; i < layout->pointer_count && !result; i++)
		if (sorted[i] == sorted[i - 1])
			result = fail(EINVAL, "pointer offset %zu is listed twice", sorted[i]);
	free(sorted);
	return result;
}

static int check_fields(const struct pgc_layout *layout, enum slot_width width)
{
	size_t size = layout->size, count = layout->pointer_count;

	if (size > MAX_OBJECT_SIZE)
		return fail(EINVAL, "size %zu is over the limit of 16 TiB", size);
	if (count && layout->is_pointer)
		return fail(EINVAL, "it has both pointer offsets and is_pointer");
	if (count && !layout->pointer_offsets)
		return fail(EINVAL, "%zu pointers, but no offsets", count);
	if (count > size / width)
		return fail(EINVAL, "%zu pointers do not fit in %zu bytes", count, size);
	for (size_t i = 0; i < count; i++) {
		size_t offset = layout->pointer_offsets[i];

		if (offset % width)
			return fail(EINVAL, "pointer offset %zu is misaligned", offset);
		if (offset > size - width)
			return fail(EINVAL, "pointer offset %zu is outside its %zu bytes", offset,
				    size);
	}
	return check_distinct(layout);
}

static int check_tail(const struct pgc_layout *layout, enum slot_width width,
		      const struct loader *loader)
{
	const struct pgc_type *element = layout->element;
	struct layout tail = tail_of(layout, width);

	if (!layout->is_flexible && element)
		return fail(EINVAL, "it has an element type, but is not flexible");
	if (!layout->is_flexible)
		return layout->size ? 0 : fail(EINVAL, "its size is zero");
	if (element && element->tail.size)
		return fail(EINVAL, "type %.80s is flexible, and cannot be an element",
			    element->name);
	if (element && element->loader != loader && element->loader != &default_loader)
		return fail(EINVAL, "its element, type %.80s, belongs to another loader",
			    element->name);
	if (layout_has_slots(&tail) && tail.width != width)
		return fail(EINVAL,
			    "it was defined %s -DPGC_NARROW, and its element, type %.80s, was not",
			    width == SLOT_NARROW ? "with" : "without", element->name);
	if (layout_has_slots(&tail) && layout->size % width)
		return fail(EINVAL, "tail offset %zu is misaligned for pointers", layout->size);
	if (!layout_repeats(&tail))
		return fail(EINVAL, "elements of %zu bytes misalign their pointers", tail.size);
	return 0;
}

size_t type_check(const struct pgc_layout *layout, enum slot_width width,
		  const struct loader *loader)
{
	if (check_tail(layout, width, loader) || check_fields(layout, width)) {
		fail(errno, "type %.80s: %s", name_of(layout), last_failure());
		return 0;
	}
	return sizeof(struct pgc_type) + layout->pointer_count * sizeof(size_t) +
	       strlen(name_of(layout)) + 1;
}

static bool is_all_pointers(const struct layout *layout)
{
	return layout->slot_count * layout->width == layout->size;
}

/* A bit for each slot; or 0 if one lies beyond so many words. */
static uint64_t slot_bits(const struct layout *layout, size_t words)
{
	uint64_t bits = 0;

	for (size_t i = 0; i < layout->slot_count; i++) {
		if (layout->slots[i] / layout->width >= words)
			return 0;
		bits |= bit_mask(layout->slots[i] / layout->width);
	}
	return bits;
}

/* The cheapest way in which a header can tell where the slots are. */
static uint64_t describe_slots(const struct layout *fields, const struct layout *tail)
{
	uint64_t words = slot_bits(fields, HEADER_SLOT_WORDS);

	if (fields->is_pointer || tail->is_pointer)
		return HEADER_LAYOUT;
	if (!tail->slot_count && (words || !fields->slot_count))
		return words << HEADER_SLOTS_SHIFT;
	return is_all_pointers(fields) && is_all_pointers(tail) ? HEADER_POINTERS : HEADER_LAYOUT;
}

/* `last_word` is the index of the object's last word, or SIZE_MAX if that varies. */
static uint64_t with_owner_slot(uint64_t header, size_t last_word)
{
	if (header & HEADER_POINTERS)
		return header | HEADER_OWNED;
	if (!(header & HEADER_LAYOUT) && last_word < HEADER_SLOT_WORDS)
		return header | HEADER_OWNED | UINT64_C(1) << (HEADER_SLOTS_SHIFT + last_word);
	return (header & ~(~UINT64_C(0) << HEADER_SLOTS_SHIFT)) | HEADER_OWNED | HEADER_LAYOUT;
}

static void publish(struct pgc_type *type, size_t index)
{
	static const struct layout no_fields;
	static uint64_t published;
	enum slot_width width = type->fields.width;
	bool is_narrow = width == SLOT_NARROW;
	uint64_t identity = (uint64_t)index << HEADER_TYPE_SHIFT | (is_narrow ? HEADER_NARROW : 0);

	type->serial = ++published;
	type->array_header = identity | HEADER_ARRAY | describe_slots(&no_fields, &type->fields);
	type->header = identity | describe_slots(&type->fields, &type->tail);
	type->head.cell_size = MAX_OBJECT_SIZE;
	/* A struct's size is a multiple of its alignment. The offset of its tail need not be. */
	type->alignment = is_narrow && !type->tail.size && type->fields.size % GRANULE ?
				  PGC_NARROW_UNIT :
				  GRANULE;
	if (type->loader && type->loader->object) {
		size_t words = (size_with_header(type->fields.size + width) - HEADER_SIZE) / width;

		type->array_header = with_owner_slot(type->array_header, SIZE_MAX);
		type->header =
			with_owner_slot(type->header, type->tail.size ? SIZE_MAX : words - 1);
	} else if (type_suits_inline(type)) {
		type->head = object_model->plan(type->header, type->fields.size);
	}
	if (!layout_has_slots(&type->tail) && !(type->header & HEADER_OWNED))
		*(is_narrow ? &type->narrow_slots : &type->slot_words) =
			slot_bits(&type->fields, BITS_PER_WORD);
	store_release(type_table[index], type);
}

void types_plan(void)
{
	static const uint64_t headers[PGC_PLAIN_KINDS] = { [PGC_BYTES] = HEADER_BYTES,
							   [PGC_POINTERS] = HEADER_POINTERS,
							   [PGC_UNTYPED] = HEADER_UNTYPED };

	for (int kind = 0; kind < PGC_PLAIN_KINDS; kind++)
		for (size_t size = 0; size <= PGC_INLINE_MAX; size += sizeof(void *) / 2)
			*pgc_plain_type(kind, size) = object_model->plan(headers[kind], size);
	for (size_t count = 0; count < ARRAY_SIZE(pgc_narrow_arrays); count++)
		pgc_narrow_arrays[count] =
			heap.is_narrow ? object_model->plan(HEADER_POINTERS | HEADER_NARROW,
							    count * SLOT_NARROW) :
					 (struct pgc_type_head){ .cell_size = MAX_OBJECT_SIZE };
	for (size_t index = 0; index < indexes.fresh; index++) {
		struct pgc_type *type = (struct pgc_type *)type_table[index];

		if (!type || !type_suits_inline(type))
			continue;

		struct pgc_type_head head = object_model->plan(type->header, type->fields.size);

		if (head.cell_size != type->head.cell_size) {
			type->head = head;
			type->samples = 0;
		}
	}
}

void type_define_own(size_t index, const char *name, size_t size, size_t slot_count)
{
	static struct {
		char bytes[sizeof(struct pgc_type)];
	} __attribute__((aligned(16))) own[FIRST_FREE_TYPE];
	struct pgc_type *type = (struct pgc_type *)&own[index];

	ASSERT(slot_count <= ARRAY_SIZE(first_words));
	type->fields = (struct layout){ size, slot_count, first_words, NULL, SLOT_WIDE };
	type->name = name;
	publish(type, index);
}

bool types_have_room(void)
{
	return indexes.unloaded_count || indexes.fresh < MAX_TYPES;
}

static void unload(void *block)
{
	size_t index = header_type_index(((struct pgc_type *)block)->header);

	type_table[index] = NULL;
	indexes.unloaded[indexes.unloaded_count++] = index;
}

const struct pgc_type *type_define(const struct pgc_layout *layout, enum slot_width width,
				   struct loader *loader, size_t bytes)
{
	struct pgc_type *type = metaspace_allocate(loader, bytes, unload);
	size_t count = layout->pointer_count;

	if (!type)
		return NULL;
	sort_offsets(type->storage, layout);
	type->fields =
		(struct layout){ layout->size, count, type->storage, layout->is_pointer, width };
	type->tail = tail_of(layout, width);
	type->asks_about_tail = layout->is_flexible && !layout->element && layout->is_pointer;
	type->name = memcpy(type->storage + count, name_of(layout), strlen(name_of(layout)) + 1);
	type->loader = loader;
	publish(type, indexes.unloaded_count ? indexes.unloaded[--indexes.unloaded_count] :
					       indexes.fresh++);
	return type;
}
