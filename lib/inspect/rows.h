/* SPDX-License-Identifier: MIT */
/*
 * The rows of `pagegc histo`: live objects by type, or by kind and size where there is no type. All
 * of this is for a snapshot's job, whose memory needs no freeing.
 */
#pragma once
#include "inspect/output.h"
#include "os/array.h"
#include "os/numbering.h"

/* As it is sent, after the number of rows in 64 bits. The name follows, with its NUL. */
struct row_figures {
	uint64_t objects, bytes;
	uint64_t name_size;
};

struct row {
	size_t label, size; /* the latter is 0 if it stands for any */
	size_t objects, bytes;
};

/* All zero is empty. */
struct rows {
	ARRAY_OF(struct row) list;
	struct numbering numbers;
	bool lacks_memory;
};

/* The index of the object's row. If there is no memory for a new one, it says so and returns 0. */
size_t row_of(struct rows *rows, uintptr_t object);
/* An object_visitor. */
void rows_count(uintptr_t object, void *rows);

/* Whether `text` is the name exactly; or else that of its kind, as people might type it. */
bool row_is_named(const struct row *row, const char *text, bool exactly);

void rows_write(const struct rows *rows, struct output *output);
