// SPDX-License-Identifier: MIT
#include "cli/reply.h"

#include "inspect/inspect.h"
#include "inspect/rows.h"

#include <err.h>
#include <stdlib.h>

static FILE *open_text(char **text, size_t *size)
{
	FILE *memory = open_memstream(text, size);

	if (!memory)
		err(EXIT_FAILURE, "cannot keep the reply");
	return memory;
}

struct reply ask_for_reply(const struct process *process, const struct query *query)
{
	struct reply reply = { .process = process };
	FILE *memory = open_text(&reply.bytes, &reply.size);

	ask(process, query, memory);
	fclose(memory);
	return reply;
}

static const char *skip(struct reply *reply, size_t size)
{
	if (size > reply->size - reply->used)
		refuse_reply(reply->process);
	reply->used += size;
	return reply->bytes + reply->used - size;
}

void reply_take(struct reply *reply, void *into, size_t size)
{
	memcpy(into, skip(reply, size), size);
}

char *escape_name(const char *name)
{
	char *escaped;
	size_t size;
	FILE *memory = open_text(&escaped, &size);

	print_name(memory, name);
	fclose(memory);
	return escaped;
}

static char *take_name(struct reply *reply, size_t size)
{
	const char *name = skip(reply, size);

	if (!size || name[size - 1])
		refuse_reply(reply->process);
	return escape_name(name);
}

struct named_rows reply_take_rows(struct reply *reply)
{
	struct named_rows rows = { 0 };
	struct row_figures figures;
	uint64_t count;

	for (reply_take(reply, &count, sizeof(count)); count; count--) {
		reply_take(reply, &figures, sizeof(figures));
		named_rows_add(&rows, (struct named_row){ take_name(reply, figures.name_size),
							  (int64_t)figures.objects,
							  (int64_t)figures.bytes });
	}
	return rows;
}

void named_rows_add(struct named_rows *rows, struct named_row row)
{
	if (!rows->count || is_power_of_two(rows->count))
		rows->items = reallocarray(rows->items, 2 * rows->count + 1, sizeof(row));
	if (!rows->items || !row.name)
		err(EXIT_FAILURE, "cannot keep the rows");
	rows->items[rows->count++] = row;
}

void named_rows_free(struct named_rows *rows)
{
	while (rows->count)
		free(rows->items[--rows->count].name);
	free(rows->items);
}
