// SPDX-License-Identifier: MIT
#include "inspect/rows.h"

#include "inspect/labels.h"

#include <stdio.h>

enum { KIND_NAME_SIZE = 64 };

size_t row_of(struct rows *rows, uintptr_t object)
{
	size_t label = label_of(object), size = label_is_type(label) ? 0 : bytes_of(object);
	uint64_t key = size ? size << 8 | (label - LABEL_BYTES) | UINT64_C(1) << 63 : label;
	size_t number = rows->lacks_memory ? NO_NUMBER : number_of(&rows->numbers, key);

	if (number == rows->list.count)
		(void)array_append(rows->list, (struct row){ label, size, 0, 0 });
	if (number < rows->list.count)
		return number;
	rows->lacks_memory = true;
	return 0;
}

void rows_count(uintptr_t object, void *argument)
{
	struct rows *rows = argument;
	size_t number = row_of(rows, object);

	if (rows->lacks_memory)
		return;
	rows->list.items[number].objects++;
	rows->list.items[number].bytes += bytes_of(object);
}

/* As in "(bytes:112)". */
static const char *name_of(const struct row *row, char buffer[KIND_NAME_SIZE])
{
	const char *name = label_name(row->label);

	if (!row->size)
		return name;
	snprintf(buffer, KIND_NAME_SIZE, "%.*s:%zu)", (int)strlen(name) - 1, name, row->size);
	return buffer;
}

/* A shell wants parentheses quoted, so they may be left out. */
static bool is_kind_named(const char *name, const char *text)
{
	size_t length = strlen(++name) - 1;

	text += *text == '(';
	return !strncasecmp(name, text, length) && (!text[length] || !strcmp(text + length, ")"));
}

bool row_is_named(const struct row *row, const char *text, bool exactly)
{
	char buffer[KIND_NAME_SIZE];
	const char *name = name_of(row, buffer);

	if (exactly || label_is_type(row->label))
		return !strcmp(name, text);
	return is_kind_named(name, text) || is_kind_named(label_name(row->label), text);
}

void rows_write(const struct rows *rows, struct output *output)
{
	output_bytes(output, &(uint64_t){ rows->list.count }, sizeof(uint64_t));
	for (size_t i = 0; i < rows->list.count; i++) {
		const struct row *row = &rows->list.items[i];
		char buffer[KIND_NAME_SIZE];
		const char *name = name_of(row, buffer);
		struct row_figures figures = { row->objects, row->bytes, strlen(name) + 1 };

		output_bytes(output, &figures, sizeof(figures));
		output_bytes(output, name, figures.name_size);
	}
}
