// SPDX-License-Identifier: MIT
#include "inspect/hprof/classes.h"

#include "inspect/graph.h"
#include "inspect/hprof/names.h"
#include "inspect/labels.h"
#include "weak/references.h"

#include <stdio.h>

/* A larger struct is mostly an array, and readers are slow with many fields. */
enum { MAX_HEAD = 4 * KIB };
/* Untyped objects up to this size have a class for each size, as nothing else tells them apart. */
enum { MAX_SIZED = 2 * KIB, SIZE_STEP = 8, SIZES = MAX_SIZED / SIZE_STEP + 1 };

enum type_class { OF_INSTANCES, OF_ARRAYS, OF_TAILS, CLASSES_PER_TYPE };

enum {
	FIRST_OF_TYPES = STANDARD_CLASSES,
	FIRST_OF_KINDS = FIRST_OF_TYPES + CLASSES_PER_TYPE * MAX_TYPES,
	CLASS_COUNT = FIRST_OF_KINDS + (LABEL_COUNT - LABEL_BYTES) * SIZES,
};

static const struct {
	const char *name;
	size_t super;
} standard[STANDARD_CLASSES] = {
	[CLASS_OBJECT] = { "java/lang/Object", CLASS_OBJECT },
	[CLASS_CLASS] = { "java/lang/Class", CLASS_OBJECT },
	[CLASS_LOADER] = { "java/lang/ClassLoader", CLASS_OBJECT },
	[CLASS_STRING] = { "java/lang/String", CLASS_OBJECT },
	[CLASS_BYTE_ARRAY] = { "[B", CLASS_OBJECT },
	[CLASS_MORE] = { "[Lpagegc/More;", CLASS_OBJECT },
	[CLASS_REFERENCE] = { "java/lang/ref/Reference", CLASS_OBJECT },
	[CLASS_SOFT] = { "java/lang/ref/SoftReference", CLASS_REFERENCE },
	[CLASS_WEAK] = { "java/lang/ref/WeakReference", CLASS_REFERENCE },
	[CLASS_PHANTOM] = { "java/lang/ref/PhantomReference", CLASS_REFERENCE },
	[CLASS_FINAL] = { "java/lang/ref/FinalReference", CLASS_REFERENCE },
	[CLASS_EPHEMERON] = { "pagegc/Ephemeron", CLASS_WEAK },
};

static size_t class_of_type(size_t index, enum type_class which)
{
	return FIRST_OF_TYPES + CLASSES_PER_TYPE * index + which;
}

size_t class_of_tail(const struct pgc_type *type)
{
	return class_of_type(header_type_index(type->header), OF_TAILS);
}

size_t class_of(uintptr_t object)
{
	static const size_t of_references[] = {
		[REF_SOFT] = CLASS_SOFT,	   [REF_WEAK] = CLASS_WEAK,
		[REF_EPHEMERON] = CLASS_EPHEMERON, [REF_PHANTOM] = CLASS_PHANTOM,
		[REF_FINAL] = CLASS_FINAL,	   [REF_FINAL_DUE] = CLASS_FINAL,
	};
	size_t label = label_of(object);

	if (label == TYPE_REF)
		return of_references[ref_at(object)->kind];
	if (label_is_type(label))
		return class_of_type(label, object_model->header(object) & HEADER_ARRAY ?
						    OF_ARRAYS :
						    OF_INSTANCES);

	size_t size = object_model->size(object);
	bool is_sized = is_untyped_object(object) && size <= MAX_SIZED;

	return FIRST_OF_KINDS + (label - LABEL_BYTES) * SIZES + (is_sized ? size / SIZE_STEP : 0);
}

size_t element_size(void)
{
	return heap.is_narrow ? SLOT_NARROW : SLOT_WIDE;
}

size_t head_size(const struct pgc_type *type)
{
	return type->fields.size <= MAX_HEAD ? type->fields.size : 0;
}

static bool is_of_type(size_t number)
{
	return number >= FIRST_OF_TYPES && number < FIRST_OF_KINDS;
}

static const struct pgc_type *type_of(size_t number)
{
	return type_table[(number - FIRST_OF_TYPES) / CLASSES_PER_TYPE];
}

static enum type_class type_class_of(size_t number)
{
	return (number - FIRST_OF_TYPES) % CLASSES_PER_TYPE;
}

static bool is_reference(size_t number)
{
	return number >= CLASS_REFERENCE && number <= CLASS_EPHEMERON;
}

/* To the last class. */
static void add_field(struct classes *classes, enum field_role role, size_t offset, size_t size)
{
	struct class_entry *entry = &classes->entries.items[classes->entries.count - 1];

	classes->lacks_memory |=
		!array_append(classes->fields, (struct field){ role, offset, size });
	entry->field_count++;
	entry->field_bytes += size;
}

/* In the largest numbers that are aligned. */
static void add_data(struct classes *classes, size_t offset, size_t end)
{
	for (size_t size; offset < end; offset += size) {
		for (size = sizeof(uint64_t); offset % size || offset + size > end;)
			size /= 2;
		add_field(classes, FIELD_DATA, offset, size);
	}
}

static void add_fields(struct classes *classes, const struct pgc_type *type)
{
	const struct layout *layout = &type->fields;
	size_t head = head_size(type), done = 0;

	for (size_t at = 0; layout->is_pointer && at + layout->width <= head; at += layout->width)
		add_field(classes, FIELD_MAYBE_SLOT, at, ID_SIZE);
	for (size_t i = 0; head && i < layout->slot_count; i++) {
		add_data(classes, done, layout->slots[i]);
		add_field(classes, FIELD_SLOT, layout->slots[i], ID_SIZE);
		done = layout->slots[i] + layout->width;
	}
	add_data(classes, done, head);
	if (has_tail(type))
		add_field(classes, FIELD_TAIL, 0, ID_SIZE);
	if (type->header & HEADER_OWNED)
		add_field(classes, FIELD_LOADER, 0, ID_SIZE);
}

static void add_reference_fields(struct classes *classes)
{
	const struct layout *layout = &type_table[TYPE_REF]->fields;

	add_field(classes, FIELD_REFERENT, 0, ID_SIZE);
	add_field(classes, FIELD_REFERENT_ADDRESS, 0, sizeof(uint64_t));
	add_field(classes, FIELD_VALUE, 0, ID_SIZE);
	for (size_t i = 0; i < layout->slot_count; i++)
		add_field(classes, FIELD_SLOT, layout->slots[i], ID_SIZE);
}

void classes_use(struct classes *classes, size_t number, size_t bytes)
{
	if (classes->lacks_memory)
		return;
	if (!classes->places[number]) {
		struct class_entry entry = { number, .first_field = classes->fields.count };

		if ((classes->lacks_memory = !array_append(classes->entries, entry)))
			return;
		classes->places[number] = classes->entries.count;
		if (is_reference(number))
			add_reference_fields(classes);
		else if (is_of_type(number) && type_class_of(number) == OF_INSTANCES)
			add_fields(classes, type_of(number));
	}
	classes->entries.items[classes->places[number] - 1].bytes = bytes;
}

void classes_open(struct classes *classes)
{
	*classes = (struct classes){ .places = os_map(CLASS_COUNT * sizeof(*classes->places)) };
	classes->lacks_memory = !classes->places;
	for (size_t number = 0; number < STANDARD_CLASSES; number++)
		classes_use(classes, number, 0);
	/* With this, VisualVM believes the sizes of instances, and infers that of an element. */
	classes_use(classes, CLASS_OBJECT, ID_SIZE + element_size());
}

static void write_class_name(struct hprof_file *file, size_t number)
{
	struct class_name name;

	if (is_of_type(number))
		name_type(&name, type_of(number)->name,
			  type_class_of(number) == OF_TAILS ? "$tail" : "",
			  type_class_of(number) != OF_INSTANCES);
	else if (number >= FIRST_OF_KINDS)
		name_kind(&name, label_name(LABEL_BYTES + (number - FIRST_OF_KINDS) / SIZES),
			  (number - FIRST_OF_KINDS) % SIZES * SIZE_STEP);
	hprof_text(file, class_id(number),
		   number < STANDARD_CLASSES ? standard[number].name : name.text);
}

/* Classes share the names of fields. Those of references' slots have this offset added. */
enum { OFFSET_IN_REFERENCE = MAX_HEAD, NAME_OFFSETS = 2 * MAX_HEAD };
enum { FIELD_NAMES = (FIELD_VALUE + 1) * NAME_OFFSETS };

static size_t name_number(size_t class_number, const struct field *field)
{
	return field->role * NAME_OFFSETS + field->offset +
	       (is_reference(class_number) ? OFFSET_IN_REFERENCE : 0);
}

static void write_field_name(struct hprof_file *file, size_t number)
{
	static const char *const roles[] = {
		"data", "slot", "slot", "tail", "loader", "referent", "referent_address", "value"
	};
	static const char *const of_reference[] = { "queue", "next", "data", "revived" };
	size_t role = number / NAME_OFFSETS, offset = number % NAME_OFFSETS;
	char name[32];

	_Static_assert(offsetof(struct pgc_ref, referent) == sizeof(of_reference),
		       "one for each slot");
	if (role > FIELD_MAYBE_SLOT)
		snprintf(name, sizeof(name), "%s", roles[role]);
	else if (offset >= OFFSET_IN_REFERENCE)
		snprintf(name, sizeof(name), "%s",
			 of_reference[(offset - OFFSET_IN_REFERENCE) / SLOT_WIDE]);
	else
		snprintf(name, sizeof(name), "%s_%zu", roles[role], offset);
	hprof_text(file, piece_id(number, PIECE_OF_TEXTS), name);
}

static void write_texts(const struct classes *classes, struct hprof_file *file)
{
	static uint64_t used_names[FIELD_NAMES / BITS_PER_WORD];

	for (size_t i = 0; i < classes->entries.count; i++) {
		const struct class_entry *entry = &classes->entries.items[i];
		const struct field *fields = classes->fields.items + entry->first_field;

		write_class_name(file, entry->number);
		for (size_t j = 0; j < entry->field_count; j++)
			bitmap_set(used_names, name_number(entry->number, &fields[j]));
	}
	for_each_set_bit(number, used_names, 0, FIELD_NAMES)
		write_field_name(file, number);
}

static enum value_type value_type_of(const struct field *field)
{
	bool is_number = field->role == FIELD_DATA || field->role == FIELD_REFERENT_ADDRESS;

	return is_number ? VALUE_BYTE + floor_log2(field->size) : VALUE_OBJECT;
}

static void write_class(const struct classes *classes, const struct class_entry *entry,
			struct hprof_file *file)
{
	/* Its loader, signers, protection domain and two that are reserved. */
	enum { UNUSED_IDS = 5, FIELD_SIZE = ID_SIZE + 1 };
	size_t number = entry->number;
	size_t super = number < STANDARD_CLASSES ? standard[number].super : CLASS_OBJECT;
	size_t count = super == CLASS_OBJECT ? entry->field_count : 0;
	const struct field *field = classes->fields.items + entry->first_field;

	hprof_begin_entry(file, ENTRY_CLASS,
			  ORIGIN_SIZE + (1 + UNUSED_IDS) * ID_SIZE + 4 + 3 * 2 +
				  count * FIELD_SIZE);
	hprof_put_origin(file, class_id(number));
	hprof_put_id(file, number == CLASS_OBJECT ? 0 : class_id(super));
	for (int i = 0; i < UNUSED_IDS; i++)
		hprof_put_id(file, 0);
	hprof_put(file, entry->bytes, 4);
	hprof_put(file, 0, 2); /* constants */
	hprof_put(file, 0, 2); /* static fields */
	hprof_put(file, count, 2);
	for (; count--; field++) {
		hprof_put_id(file, piece_id(name_number(number, field), PIECE_OF_TEXTS));
		hprof_put(file, value_type_of(field), 1);
	}
}

void classes_write(const struct classes *classes, struct hprof_file *file)
{
	const struct class_entry *entries = classes->entries.items;
	size_t count = classes->entries.count;

	write_texts(classes, file);
	for (size_t i = 0; i < count; i++) {
		hprof_begin_record(file, RECORD_LOAD_CLASS, 4 + ORIGIN_SIZE + ID_SIZE);
		hprof_put(file, i + 1, 4);
		hprof_put_origin(file, class_id(entries[i].number));
		hprof_put_id(file, class_id(entries[i].number)); /* its name has the same */
	}
	for (size_t i = 0; i < count; i++)
		write_class(classes, &entries[i], file);
	/* Or an instance would retain its class. */
	for (size_t i = 0; i < count; i++) {
		hprof_begin_entry(file, ENTRY_STICKY_CLASS, ID_SIZE);
		hprof_put_id(file, class_id(entries[i].number));
	}
}
