/* SPDX-License-Identifier: MIT */
/*
 * Arrays of any length, in pieces that the format can hold. A length comes first in the file, and
 * the program's is_pointer or mark procedure may answer differently when it is asked again. So what
 * is over is dropped, and the caller fills up what is missing.
 */
#pragma once
#include "inspect/hprof/format.h"

/* Later pieces of objects have odd numbers, and those of bytes even ones. */
enum { WHOLE_PIECE, TAIL_PIECE, FIRST_DATA_PIECE };

struct array_writer {
	struct hprof_file *file;
	size_t piece_bytes; /* at most */
	uintptr_t object;
	size_t piece; /* the number of the next */
	size_t left, left_in_piece; /* elements */
};

/* Of objects. The last element of a piece that is not the last is the next piece. */
void id_array_begin(struct array_writer *writer, size_t class_number, size_t count);
void id_array_put(struct array_writer *writer, uint64_t id);
/* With nulls, until only so many elements are left. */
void id_array_fill(struct array_writer *writer, size_t left);

/* These pieces are not linked. They have the writer's number, and every second one after it. */
void byte_array_begin(struct array_writer *writer, size_t count);
void byte_array_put(struct array_writer *writer, const char *bytes, size_t count);
void byte_array_fill(struct array_writer *writer);
