// SPDX-License-Identifier: MIT
/* Fields may come in any order, so each entry is written when it is first needed. */
#include "cli/pprof.h"
#include "cli/frames.h"
#include "cli/reply.h"

#include <err.h>
#include <inttypes.h>
#include <search.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

/* The numbers of the fields. */
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE,
	PROFILE_MAPPING,
	PROFILE_LOCATION,
	PROFILE_FUNCTION,
	PROFILE_STRING,
	PROFILE_TIME = 9,
	PROFILE_DURATION,
	PROFILE_PERIOD_TYPE,
	PROFILE_PERIOD,
	PROFILE_DEFAULT_TYPE = 14,
};
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };

enum { WIRE_NUMBER = 0, WIRE_BYTES = 2, MAX_VARINT = 10 };

/* A sample with the deepest stack fits, and so does a location with the most frames. */
struct message {
	size_t size;
	uint8_t bytes[2048];
};

/* Numbers its keys in the order of their arrival. */
struct table {
	void *root;
	uint64_t count;
};

struct item {
	char *key;
	uint64_t id;
};

struct writer {
	gzFile file;
	const struct profile_reply *profile;
	struct symbols *symbols;
	struct table strings, functions, locations;
};

static void add_varint(struct message *message, uint64_t number)
{
	ASSERT(message->size + MAX_VARINT <= sizeof(message->bytes));
	for (; number > 0x7f; number >>= 7)
		message->bytes[message->size++] = number | 0x80;
	message->bytes[message->size++] = number;
}

static void add_number(struct message *message, unsigned int field, uint64_t number)
{
	add_varint(message, field << 3 | WIRE_NUMBER);
	add_varint(message, number);
}

static void add_heading(struct message *message, unsigned int field, size_t size)
{
	add_varint(message, field << 3 | WIRE_BYTES);
	add_varint(message, size);
}

/* A field that is a message of numbers, which are its fields from 1 on. */
#define add_record(message, field, ...)                          \
	add_numbers(message, field, (uint64_t[]){ __VA_ARGS__ }, \
		    ARRAY_SIZE(((uint64_t[]){ __VA_ARGS__ })))

static void add_numbers(struct message *message, unsigned int field, const uint64_t *numbers,
			size_t count)
{
	struct message inner = { 0 };

	for (size_t i = 0; i < count; i++)
		add_number(&inner, i + 1, numbers[i]);
	add_heading(message, field, inner.size);
	ASSERT(message->size + inner.size <= sizeof(message->bytes));
	memcpy(message->bytes + message->size, inner.bytes, inner.size);
	message->size += inner.size;
}

/* An error lasts, and the final flush reports it. */
static void write_fields(struct writer *writer, const struct message *fields)
{
	gzwrite(writer->file, fields->bytes, fields->size);
}

static void write_bytes(struct writer *writer, unsigned int field, const void *bytes, size_t size)
{
	struct message heading = { 0 };

	add_heading(&heading, field, size);
	write_fields(writer, &heading);
	gzwrite(writer->file, bytes, size);
}

static void *checked(void *memory)
{
	if (!memory)
		errx(EXIT_FAILURE, "no memory for the profile");
	return memory;
}

static int compare_entries(const void *a, const void *b)
{
	return strcmp(((const struct item *)a)->key, ((const struct item *)b)->key);
}

static void free_entry(void *entry)
{
	free(((struct item *)entry)->key);
	free(entry);
}

/* Returns whether the key is new. Ids count from 1. */
__attribute__((format(printf, 3, 4))) static bool intern(struct table *table, uint64_t *id,
							 const char *format, ...)
{
	struct item *entry = checked(malloc(sizeof(*entry))), *found;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&entry->key, format, arguments) < 0)
		checked(NULL);
	va_end(arguments);
	found = *(struct item **)checked(tsearch(entry, &table->root, compare_entries));

	bool is_new = found == entry;

	if (is_new)
		found->id = ++table->count;
	else
		free_entry(entry);
	*id = found->id;
	return is_new;
}

/* The format wants UTF-8, and pprof prints what it is given: so texts are escaped as everywhere. */
static uint64_t string(struct writer *writer, const char *text)
{
	uint64_t id = 0;

	if (!text || !*text || !intern(&writer->strings, &id, "%s", text))
		return id;

	char *escaped = escape_name(text);

	write_bytes(writer, PROFILE_STRING, escaped, strlen(escaped));
	free(escaped);
	return id;
}

static uint64_t function(struct writer *writer, const struct source_frame *frame)
{
	uint64_t name = string(writer, frame->function), file = string(writer, frame->file), id;
	struct message fields = { 0 };

	if (intern(&writer->functions, &id, "%" PRIu64 " %" PRIu64, name, file)) {
		add_record(&fields, PROFILE_FUNCTION, id, name, name, file);
		write_fields(writer, &fields);
	}
	return id;
}

static const struct code_file *file_of(const struct writer *writer, uint64_t call)
{
	return call >> CALL_FILE_SHIFT ? &writer->profile->files[(call >> CALL_FILE_SHIFT) - 1] :
					 NULL;
}

static const char *path_of(const struct writer *writer, const struct code_file *file)
{
	return (file->is_unloaded ? NULL : symbols_find(writer->symbols, file->range.start).file) ?:
		       file->name;
}

static bool begins_with(const char *text, const char *start)
{
	return text && !strncmp(text, start, strlen(start));
}

static uint64_t write_location(struct writer *writer, uint64_t id, uint64_t call,
			       const struct source_frame *frames, size_t count)
{
	struct message location = { 0 };

	add_number(&location, LOCATION_ID, id);
	add_number(&location, LOCATION_MAPPING, call >> CALL_FILE_SHIFT);
	add_number(&location, LOCATION_ADDRESS, address_of(call));
	for (size_t i = 0; i < count; i++) {
		uint64_t function_id = function(writer, &frames[i]);

		/* The fast path of allocation is inlined into the caller that is of interest. */
		if (i + 1 == count || !begins_with(frames[i].function, "pgc_"))
			add_record(&location, LOCATION_LINE, function_id, frames[i].line);
	}
	write_bytes(writer, PROFILE_LOCATION, location.bytes, location.size);
	return id;
}

/* One that stands for calls which are not known. */
static uint64_t remark(struct writer *writer, const char *text)
{
	uint64_t id;

	if (intern(&writer->locations, &id, "%s", text))
		write_location(writer, id, 0, &(struct source_frame){ .function = text }, 1);
	return id;
}

static uint64_t location(struct writer *writer, uint64_t call)
{
	const struct code_file *file = file_of(writer, call);
	struct source_frame frames[MAX_FRAMES] = { 0 };
	char name[NAME_MAX + 32];
	uint64_t id;

	if (!file)
		return remark(writer, "(code outside any file)");
	if (!intern(&writer->locations, &id, "%" PRIx64, call))
		return id;

	size_t count = file->is_unloaded ? 1 : frames_at(writer->symbols, address_of(call), frames);

	if (!frames[count - 1].function) {
		snprintf(name, sizeof(name), "%.255s+%#" PRIxPTR, basename(path_of(writer, file)),
			 address_of(call) - file->range.start);
		frames[count - 1].function = name;
	}
	return write_location(writer, id, call, frames, count);
}

/* In a program that has the archive in it, only the names tell. */
static bool is_in_collector(struct writer *writer, uint64_t call)
{
	const struct code_file *file = file_of(writer, call);

	if (!file || file->is_unloaded)
		return false;

	const char *name = basename(file->name);

	return begins_with(name, "libpagegc.so") || begins_with(name, "libgc.so") ||
	       begins_with(name, "libgc-pagegc.so") ||
	       begins_with(symbols_find(writer->symbols, address_of(call)).symbol, "pgc_");
}

static uint64_t rounded(double estimate)
{
	return estimate > 0 && estimate < 0x1p63 ? (uint64_t)(estimate + 0.5) : 0;
}

static void write_sample(struct writer *writer, const struct site *site)
{
	const struct site_key *key = &site->key;
	const double values[] = { site->total.objects, site->total.bytes, site->live.objects,
				  site->live.bytes };
	uint64_t label = string(writer, "type"), type = string(writer, key->type);
	struct message sample = { 0 };
	size_t first = 0;

	while (first + 1 < key->depth && is_in_collector(writer, key->calls[first]))
		first++;
	for (size_t i = first; i < key->depth; i++)
		add_number(&sample, SAMPLE_LOCATION, location(writer, key->calls[i]));
	if (key->is_cut || !key->depth)
		add_number(&sample, SAMPLE_LOCATION,
			   remark(writer, key->depth ? "(more callers)" : "(other stacks)"));
	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		add_number(&sample, SAMPLE_VALUE, rounded(values[i]));
	if (type)
		add_record(&sample, SAMPLE_LABEL, label, type);
	write_bytes(writer, PROFILE_SAMPLE, sample.bytes, sample.size);
}

static void write_mapping(struct writer *writer, size_t index)
{
	const struct code_file *file = &writer->profile->files[index];
	uint64_t path = string(writer, path_of(writer, file));
	struct message fields = { 0 };

	/* No offset or build id. The flags keep pprof from looking for symbols itself. */
	add_record(&fields, PROFILE_MAPPING, index + 1, file->range.start, file->range.end, 0, path,
		   0, true, true, true, true);
	write_fields(writer, &fields);
}

static void add_value_type(struct writer *writer, struct message *fields, unsigned int field,
			   const char *name, const char *unit)
{
	uint64_t name_id = string(writer, name), unit_id = string(writer, unit);

	add_record(fields, field, name_id, unit_id);
}

/* The values have the names of Go's heap profile, which pprof's flags and other viewers know. */
static void write_head(struct writer *writer)
{
	const struct profile_head *head = writer->profile->head;
	struct message fields = { 0 };

	write_bytes(writer, PROFILE_STRING, "", 0);
	add_value_type(writer, &fields, PROFILE_SAMPLE_TYPE, "alloc_objects", "count");
	add_value_type(writer, &fields, PROFILE_SAMPLE_TYPE, "alloc_space", "bytes");
	add_value_type(writer, &fields, PROFILE_SAMPLE_TYPE, "inuse_objects", "count");
	add_value_type(writer, &fields, PROFILE_SAMPLE_TYPE, "inuse_space", "bytes");
	add_value_type(writer, &fields, PROFILE_PERIOD_TYPE, "space", "bytes");
	add_number(&fields, PROFILE_PERIOD, head->interval);
	add_number(&fields, PROFILE_DEFAULT_TYPE, string(writer, "inuse_space"));
	add_number(&fields, PROFILE_TIME, time(NULL) * NS_PER_SECOND - head->duration_ns);
	add_number(&fields, PROFILE_DURATION, head->duration_ns);
	write_fields(writer, &fields);
}

bool pprof_write(int fd, const struct profile_reply *profile, struct symbols *symbols)
{
	struct writer writer = { gzdopen(dup(fd), "wb"), profile, .symbols = symbols };

	if (!writer.file)
		return false;
	write_head(&writer);
	for (size_t i = 0; i < profile->head->file_count; i++)
		write_mapping(&writer, i);
	for (size_t i = 0; i < profile->head->site_count; i++)
		if (profile->sites[i].total.objects > 0)
			write_sample(&writer, &profile->sites[i]);
	tdestroy(writer.strings.root, free_entry);
	tdestroy(writer.functions.root, free_entry);
	tdestroy(writer.locations.root, free_entry);

	bool is_whole = gzflush(writer.file, Z_FINISH) == Z_OK;

	return gzclose(writer.file) == Z_OK && is_whole;
}
