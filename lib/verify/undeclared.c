// SPDX-License-Identifier: MIT
/*
 * A field that is no slot may hold an address, for as long as something else keeps the object. So
 * only the harm is reported: a reachable object holds the start of another there, and that is freed
 * or moved. Even then the field is excused, for good, if it shows another use:
 *
 *  - The address is a key: its holder's own, or one whose death a reference tells of.
 *  - Some instance has a number there, or an address in the heap at which no object starts. No slot
 *    could, so this is a union, a buffer or a cursor.
 *
 * And a few losses do not count where slots have kept many such objects, as for the pointer to a
 * parent. Any stale word on a stack may keep a child that has outlived its parent.
 */
#include "verify/census.h"
#include "weak/references.h"

#include <stdlib.h>

/* Where the linker puts a program that is not position-independent. */
#define LOWEST_ADDRESS (4 * MIB)

enum { FIELD_BITS = 14, KEPT_PER_LOSS = 8 };

struct field {
	size_t type; /* its index; 0 if the entry is unused */
	size_t offset; /* in an array or a tail, that of the first element */
	enum slot_width width; /* a narrow type is searched for both */
	size_t kept, most_kept; /* objects that slots hold too: now, and in any one census */
	size_t lost;
	bool has_moved;
	bool is_stale; /* new objects may come to lie at the addresses that it holds */
	bool is_excused;
};

/* A word that is no slot, and held the start of an object at the last census. */
struct suspect {
	uintptr_t holder, word, target;
	uint64_t shape; /* of the target, since a compaction may put another in its place */
	struct field *field;
	bool is_reachable; /* the target, which then can only be moved */
};

/* All in memory that is no root. */
static struct field *fields;
static size_t field_count;
static ARRAY_OF(struct suspect) suspects;

/* Returns NULL if the table is full. */
static struct field *field_for(size_t type, size_t offset, enum slot_width width)
{
	size_t size = (size_t)1 << FIELD_BITS;

	if (!fields && !(fields = os_map(size * sizeof(*fields))))
		fatal("verify: no memory for a table of fields");
	for (size_t at = hash_word(offset * MAX_TYPES + type, FIELD_BITS);; at = (at + 1) % size) {
		struct field *field = &fields[at];

		if (field->type == type && field->offset == offset && field->width == width)
			return field;
		if (field->type)
			continue;
		if (field_count == size / 2)
			return NULL;
		field_count++;
		*field = (struct field){ .type = type, .offset = offset, .width = width };
		return field;
	}
}

/* The offset of the same field in the first element. */
static size_t fold(uint64_t header, size_t offset)
{
	const struct pgc_type *type = type_table[header_type_index(header)];

	if (header & HEADER_ARRAY)
		return offset % type->fields.size;
	if (offset < type->fields.size || !type->tail.size)
		return offset;
	return type->fields.size + (offset - type->fields.size) % type->tail.size;
}

static uint64_t shape_of(uintptr_t object)
{
	return object_model->size(object) * MAX_TYPES +
	       header_type_index(object_model->header(object));
}

static void note_referent(uintptr_t object, void *referents)
{
	if (header_type_index(object_model->header(object)) == TYPE_REF &&
	    ref_at(object)->kind < REF_FINAL && ref_at(object)->referent)
		set_add(referents, ref_at(object)->referent);
}

static void add_suspect(const uint64_t *referents, uintptr_t holder, uintptr_t word,
			enum slot_width width)
{
	uint64_t header = object_model->header(holder);
	uintptr_t target = slot_load(word, width);
	struct field *field =
		field_for(header_type_index(header), fold(header, word - holder), width);

	if (!field)
		return;
	field->is_excused |= !census_has_object(target) || set_has(referents, target);
	if (field->is_excused)
		return;

	bool is_reachable = set_has(census.reachable.seen, target);

	if (!array_append(suspects, (struct suspect){ holder, word, target, shape_of(target), field,
						      is_reachable }))
		fatal("verify: no memory for a list");
	if (is_reachable && !set_has(census.roots, target))
		field->most_kept = max_size(field->most_kept, ++field->kept);
}

static void find_suspects(uintptr_t object, void *referents)
{
	uint64_t header = object_model->header(object);

	/* A layout's function has seen every word, and said that it is none. */
	if (header_type_index(header) < FIRST_FREE_TYPE || header_asks_program(header))
		return;

	uintptr_t end = object + object_model->size(object);

	enum slot_width own = header_width(header);

	for (uintptr_t word = object; word < end; word += own)
		for (size_t width = own; width <= SLOT_WIDE && !(word % width); width *= 2)
			if (points_into(heap_range(), slot_load(word, width)) &&
			    !is_slot_of(object, end, header, word, own))
				add_suspect(referents, object, word, width);
}

/* Whether no slot could hold it. A wide one may hold any odd number, and any other address. */
static bool is_number(uintptr_t value, enum slot_width width)
{
	if (width == SLOT_NARROW)
		return value && !range_contains(heap_range(), value);
	return value && value % 2 == 0 && (value < LOWEST_ADDRESS || value > ADDRESS_MASK);
}

static void excuse_if_number(uintptr_t object, void *argument)
{
	struct field *field = argument;
	uint64_t header = object_model->header(object);

	if (header_type_index(header) != field->type)
		return;
	for (size_t offset = 0; offset < object_model->size(object); offset += field->width)
		if (fold(header, offset) == field->offset &&
		    is_number(slot_load(object + offset, field->width), field->width))
			field->is_excused = true;
}

static bool is_lost(const struct suspect *suspect, bool has_program_run)
{
	if (census_has_object(suspect->target) &&
	    (has_program_run || shape_of(suspect->target) == suspect->shape))
		return false;
	/* A cycle has freed it, perhaps because the program had let go of the address. */
	return !has_program_run ||
	       (census_has_object(suspect->holder) &&
		set_has(census.reachable.seen, suspect->holder) &&
		header_type_index(object_model->header(suspect->holder)) == suspect->field->type &&
		slot_load(suspect->word, suspect->field->width) == suspect->target);
}

/* A copy of the address of an object that has moved may well be meant as a number. */
static void report(const struct suspect *suspect)
{
	print_notice(
		"verify, %s collection %u: type %.60s does not declare a pointer at offset %zu, "
		"and the object %#lx that was there has been %s",
		census.when, heap.collections, type_table[suspect->field->type]->name,
		suspect->field->offset, suspect->target, suspect->is_reachable ? "moved" : "freed");
	if (!suspect->is_reachable)
		abort();
}

static void judge(const struct suspect *suspect)
{
	struct field *field = suspect->field;

	if (field->is_excused)
		return;
	if (suspect->target == suspect->holder) {
		field->is_stale = true;
		return;
	}
	if (suspect->is_reachable ? field->has_moved :
				    ++field->lost * KEPT_PER_LOSS <= field->most_kept)
		return;
	census_each(census.reachable.seen, excuse_if_number, field);
	if (!field->is_excused)
		report(suspect);
	field->is_stale = field->has_moved = true;
}

void census_check_undeclared(bool has_program_run)
{
	uint64_t *referents = census_set_new();

	for (size_t i = 0; i < suspects.count; i++)
		if (is_lost(&suspects.items[i], has_program_run))
			judge(&suspects.items[i]);
	/* Only now: the head of a circular list points to itself, but the others do not. */
	while (suspects.count) {
		struct field *field = suspects.items[--suspects.count].field;

		field->is_excused |= field->is_stale;
		field->kept = field->lost = 0;
	}
	census_each(census.objects, note_referent, referents);
	census_each(census.reachable.seen, find_suspects, referents);
	heap_table_close(referents);
}
