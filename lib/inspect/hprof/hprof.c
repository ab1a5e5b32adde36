// SPDX-License-Identifier: MIT
#include "inspect/hprof/hprof.h"

#include "inspect/graph.h"
#include "inspect/hprof/arrays.h"
#include "inspect/hprof/classes.h"
#include "inspect/hprof/roots.h"
#include "inspect/labels.h"
#include "inspect/mark.h"
#include "weak/references.h"

struct dump {
	struct hprof_file file;
	struct classes classes;
	uint64_t *live;
	size_t piece_bytes;
};

/* An object, and the part of it that no fields can stand for. */
struct shape {
	uintptr_t object;
	uint64_t header;
	const struct pgc_type *type; /* NULL unless it is an instance */
	struct range rest; /* without the loader's slot */
	bool has_rest;
	bool is_rest_plain; /* one array of bytes will do */
};

static struct shape shape_of(const struct dump *dump, uintptr_t object)
{
	uint64_t header = object_model->header(object);
	const struct pgc_type *type = type_table[header_type_index(header)];
	struct shape shape = { object,
			       header,
			       header & HEADER_ARRAY ? NULL : type,
			       { object, object + object_model->size(object) },
			       .has_rest = true };

	if (header & HEADER_OWNED)
		shape.rest.end = owner_slot_of(object);
	if (shape.type) {
		shape.rest.start += head_size(type);
		shape.has_rest = has_tail(type);
		shape.is_rest_plain = !layout_has_slots(&type->tail) &&
				      (head_size(type) || !layout_has_slots(&type->fields));
	} else {
		/* An array of bytes has no class to bear a type's name. */
		shape.is_rest_plain =
			!type && !header_has_pointers(header) && !is_untyped_object(object);
	}
	shape.is_rest_plain &= range_size(shape.rest) <= dump->piece_bytes;
	return shape;
}

static void note_classes(uintptr_t object, void *argument)
{
	struct dump *dump = argument;
	struct shape shape = shape_of(dump, object);

	if (shape.type)
		classes_use(&dump->classes, class_of(object),
			    bytes_of(object) - (shape.has_rest ? range_size(shape.rest) : 0));
	if (shape.has_rest && !shape.is_rest_plain)
		classes_use(&dump->classes,
			    shape.type ? class_of_tail(shape.type) : class_of(object), 0);
}

/* 0 for what is not in the dump. */
static uint64_t id_of(const struct dump *dump, uintptr_t object)
{
	return object && set_has(dump->live, object) ? object : 0;
}

static uint64_t id_in_slot(const struct dump *dump, uintptr_t slot, enum slot_width width)
{
	return id_of(dump, object_in_slot(slot_load(slot, width)));
}

/* A reference to a dead object reads as cleared, as it will after a collection. */
static uint64_t reference_field(const struct dump *dump, const struct pgc_ref *ref,
				enum field_role role)
{
	uint64_t referent = id_of(dump, object_in_slot(ref->referent));

	if (role == FIELD_VALUE)
		return referent ? id_of(dump, object_in_slot(ref_value_object(ref))) : 0;
	return role == FIELD_REFERENT_ADDRESS || ref->kind == REF_SOFT ? referent : 0;
}

static uint64_t field_value(const struct dump *dump, const struct shape *shape,
			    const struct field *field)
{
	uintptr_t object = shape->object, place = object + field->offset;
	enum slot_width width = header_width(shape->header);
	uint64_t data = 0;

	switch (field->role) {
	case FIELD_DATA:
		memcpy(&data, heap_memory(place), field->size);
		return data;
	case FIELD_MAYBE_SLOT:
		if (!is_slot_of(object, object + object_model->size(object), shape->header, place,
				width))
			return 0;
		return id_in_slot(dump, place, width);
	case FIELD_SLOT:
		return id_in_slot(dump, place, width);
	case FIELD_TAIL:
		return piece_id(object, TAIL_PIECE);
	case FIELD_LOADER:
		return id_in_slot(dump, owner_slot_of(object), width);
	default:
		return reference_field(dump, ref_at(object), field->role);
	}
}

static void write_instance(struct dump *dump, const struct shape *shape)
{
	const struct class_entry *entry = classes_find(&dump->classes, class_of(shape->object));
	const struct field *fields = dump->classes.fields.items + entry->first_field;

	hprof_begin_entry(&dump->file, ENTRY_INSTANCE,
			  ORIGIN_SIZE + ID_SIZE + 4 + entry->field_bytes);
	hprof_put_origin(&dump->file, shape->object);
	hprof_put_id(&dump->file, class_id(entry->number));
	hprof_put(&dump->file, entry->field_bytes, 4);
	for (size_t i = 0; i < entry->field_count; i++)
		hprof_put(&dump->file, field_value(dump, shape, &fields[i]), fields[i].size);
}

struct rest_walk {
	const struct dump *dump;
	struct range rest; /* what is left of it */
	struct array_writer writer;
	size_t count; /* of slots or links */
	size_t length; /* of an untyped object's array */
};

static struct rest_walk rest_walk(struct dump *dump, const struct shape *shape)
{
	struct array_writer writer = { &dump->file, dump->piece_bytes, shape->object,
				       .piece = shape->type ? TAIL_PIECE : WHOLE_PIECE };

	return (struct rest_walk){ dump, shape->rest, .writer = writer };
}

/* A word that is_pointer decides on may begin in the head. */
static bool is_in_rest(const struct rest_walk *walk, uintptr_t slot, enum slot_width width)
{
	return range_contains(walk->rest, slot + width - 1);
}

static void count_slot(uintptr_t slot, enum slot_width width, void *argument)
{
	struct rest_walk *walk = argument;

	walk->count += is_in_rest(walk, slot, width);
}

static void put_slot(uintptr_t slot, enum slot_width width, void *argument)
{
	struct rest_walk *walk = argument;

	if (is_in_rest(walk, slot, width))
		id_array_put(&walk->writer, id_in_slot(walk->dump, slot, width));
}

static void put_data_before(uintptr_t slot, enum slot_width width, void *argument)
{
	struct rest_walk *walk = argument;

	if (!is_in_rest(walk, slot, width))
		return;
	byte_array_put(&walk->writer, heap_memory(walk->rest.start),
		       left_of(slot, walk->rest.start));
	walk->rest.start = slot + width;
}

static void write_data(const struct shape *shape, struct rest_walk *walk, size_t size)
{
	byte_array_begin(&walk->writer, size);
	if (!shape->is_rest_plain)
		each_slot_of(shape->object, SIZE_MAX, put_data_before, walk);
	byte_array_put(&walk->writer, heap_memory(walk->rest.start), range_size(walk->rest));
	byte_array_fill(&walk->writer);
}

/* An array of the slots, which ends with arrays of all the bytes between them. */
static void write_slots(const struct shape *shape, struct rest_walk *walk)
{
	enum slot_width width = header_width(shape->header);
	uintptr_t object = shape->object;
	bool has_loader = !shape->type && shape->header & HEADER_OWNED;

	each_slot_of(object, SIZE_MAX, count_slot, walk);

	size_t data = left_of(range_size(shape->rest), walk->count * width);
	size_t pieces = (data + walk->writer.piece_bytes - 1) / walk->writer.piece_bytes;

	id_array_begin(&walk->writer, shape->type ? class_of_tail(shape->type) : class_of(object),
		       walk->count + has_loader + pieces);
	each_slot_of(object, SIZE_MAX, put_slot, walk);
	if (has_loader)
		id_array_put(&walk->writer, id_in_slot(walk->dump, owner_slot_of(object), width));
	for (size_t i = 0; i < pieces; i++)
		id_array_put(&walk->writer, piece_id(object, FIRST_DATA_PIECE + 2 * i));
	id_array_fill(&walk->writer, 0);
	walk->writer.piece = FIRST_DATA_PIECE;
	if (data)
		write_data(shape, walk, data);
}

static void count_link(struct link link, void *walk)
{
	(void)link;
	((struct rest_walk *)walk)->count++;
}

/* At its word's index, unless that is taken or leaves too little room for the links to come. */
static void put_link(struct link link, void *argument)
{
	struct rest_walk *walk = argument;

	id_array_fill(&walk->writer,
		      max_size(walk->count, left_of(walk->length, link.offset / element_size())));
	id_array_put(&walk->writer, id_of(walk->dump, link.target));
	walk->count = left_of(walk->count, 1);
}

static void write_untyped(const struct shape *shape, struct rest_walk *walk)
{
	graph_each_link(shape->object, count_link, walk);
	walk->length = max_size(range_size(shape->rest) / element_size(), walk->count);
	id_array_begin(&walk->writer, class_of(shape->object), walk->length);
	graph_each_link(shape->object, put_link, walk);
	id_array_fill(&walk->writer, 0);
}

static void write_object(struct dump *dump, uintptr_t object)
{
	struct shape shape = shape_of(dump, object);

	if (shape.type)
		write_instance(dump, &shape);
	if (!shape.has_rest)
		return;

	struct rest_walk walk = rest_walk(dump, &shape);

	if (shape.is_rest_plain)
		write_data(&shape, &walk, range_size(shape.rest));
	else if (is_untyped_object(object))
		write_untyped(&shape, &walk);
	else
		write_slots(&shape, &walk);
}

/*
 * From the top down. If an array begins less than a Java header after the one before it in the
 * file, Eclipse's Memory Analyzer concludes that slots have 4 bytes.
 */
static void write_objects(struct dump *dump)
{
	size_t first = set_bit_of(heap_range().start), end = set_bit_of(heap_range().end);

	for (size_t bit;
	     !dump->file.output.error && (bit = bitmap_last_set(dump->live, first, end)) < end;
	     end = bit)
		write_object(dump, set_object_at(bit));
}

int hprof_write(int fd, void *piece_bytes)
{
	struct dump dump = { .piece_bytes =
				     piece_bytes ? *(size_t *)piece_bytes : HPROF_PIECE_BYTES,
			     .live = graph_mark() };

	if (!dump.live)
		return -1;
	classes_open(&dump.classes);
	graph_each_in(dump.live, note_classes, &dump);
	if (dump.classes.lacks_memory)
		return fail(ENOMEM, "no memory to list the types");
	if (hprof_open(&dump.file, fd))
		return -1;
	classes_write(&dump.classes, &dump.file);
	if (hprof_write_roots(&dump.file, dump.live))
		return -1;
	write_objects(&dump);
	return hprof_close(&dump.file);
}
