/* SPDX-License-Identifier: MIT */
/*
 * The records of HPROF 1.0.2, with identifiers of 8 bytes, as HotSpot's heapDumper.cpp describes
 * them. Numbers are big-endian. Nothing is written twice, so the output may be a pipe.
 */
#pragma once
#include "inspect/output.h"

enum { ID_SIZE = 8 };

/* An object's identifier is its address. What else stands for it has a number above that. */
enum { PIECE_SHIFT = 47, PIECE_OF_TEXTS = 0xfffe, PIECE_OF_CLASSES };

static inline uint64_t piece_id(uintptr_t object, size_t piece)
{
	return piece << PIECE_SHIFT | object;
}

enum record_tag {
	RECORD_TEXT = 0x01,
	RECORD_LOAD_CLASS = 0x02,
	RECORD_STACK_TRACE = 0x05,
	RECORD_SEGMENT = 0x1c,
	RECORD_END = 0x2c,
};

/* Entries are what segments hold. */
enum entry_tag {
	ENTRY_JNI_GLOBAL = 0x01,
	ENTRY_NATIVE_STACK = 0x04,
	ENTRY_STICKY_CLASS = 0x05,
	ENTRY_THREAD_BLOCK = 0x06,
	ENTRY_CLASS = 0x20,
	ENTRY_INSTANCE = 0x21,
	ENTRY_OBJECT_ARRAY = 0x22,
	ENTRY_PRIMITIVE_ARRAY = 0x23,
	ENTRY_UNKNOWN_ROOT = 0xff,
};

enum value_type { VALUE_OBJECT = 2, VALUE_BYTE = 8, VALUE_SHORT, VALUE_INT, VALUE_LONG };

struct hprof_file {
	struct output output;
	char *segment_size; /* in the buffer, while more entries may join that segment */
};

/* Both return 0, or -1 through fail(). */
int hprof_open(struct hprof_file *file, int fd);
int hprof_close(struct hprof_file *file);

/* The caller then puts exactly `size` bytes. All records come before the first entry. */
void hprof_begin_record(struct hprof_file *file, enum record_tag tag, size_t size);
/* The size is under 2 GiB, since readers take it for signed. */
void hprof_begin_entry(struct hprof_file *file, enum entry_tag tag, size_t size);

void hprof_text(struct hprof_file *file, uint64_t id, const char *text);

/* A number of 1 to 8 bytes. */
static force_inline void hprof_put(struct hprof_file *file, uint64_t value, size_t size)
{
	uint64_t swapped = __builtin_bswap64(value << (64 - 8 * size));

	memcpy(output_take(&file->output, size), &swapped, size);
}

static inline void hprof_put_id(struct hprof_file *file, uint64_t id)
{
	hprof_put(file, id, ID_SIZE);
}

/* An object's or a class's identifier, and the one stack trace, which is empty. */
enum { ORIGIN_SIZE = ID_SIZE + 4, EMPTY_TRACE = 1 };

static inline void hprof_put_origin(struct hprof_file *file, uint64_t id)
{
	hprof_put_id(file, id);
	hprof_put(file, EMPTY_TRACE, 4);
}
