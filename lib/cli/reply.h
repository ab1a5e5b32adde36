/* SPDX-License-Identifier: MIT */
/* Reading what a process has sent. Nothing in it is trusted: damage ends the command. */
#pragma once
#include "cli/ask.h"

struct reply {
	const struct process *process;
	char *bytes; /* from malloc */
	size_t size, used;
};

struct reply ask_for_reply(const struct process *process, const struct query *query);
/* Copies the next so many bytes. */
void reply_take(struct reply *reply, void *into, size_t size);

/* As it is printed, from malloc. */
char *escape_name(const char *name);

struct named_row {
	char *name; /* from malloc, and escaped as it is printed */
	int64_t objects, bytes;
};

struct named_rows {
	struct named_row *items;
	size_t count;
};

/* Those of inspect/rows.h. */
struct named_rows reply_take_rows(struct reply *reply);
void named_rows_add(struct named_rows *rows, struct named_row row);
void named_rows_free(struct named_rows *rows);
