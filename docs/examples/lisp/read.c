// SPDX-License-Identifier: MIT
/* Turns text into lists. There is no dotted notation, so every list ends in NIL. */
#include "engine.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

/* It is on the C stack, so `at` keeps the text alive and in place. */
struct reader {
	const char *path, *at;
	int line;
};

static value read_form(struct reader *reader);

/* Skips spaces and comments, and returns what follows: NUL at the end. */
static char peek(struct reader *reader)
{
	for (;; reader->at++) {
		if (*reader->at == ';')
			reader->at += strcspn(reader->at, "\n");
		if (!isspace((unsigned char)*reader->at))
			return *reader->at;
		reader->line += *reader->at == '\n';
	}
}

static value read_until(struct reader *reader, char closing)
{
	int line = reader->line;
	value list = NIL, *end = &list;

	while (peek(reader) != closing) {
		if (!*reader->at)
			throw_at(reader->path, line, "this ( is never closed");

		/* The first pair of a list stands for the list, and the others for their item. */
		int item_line = list == NIL && closing ? line : reader->line;
		struct pair *pair = cons(read_form(reader), NIL);

		pair->line = item_line;
		*end = pair;
		end = &pair->cdr;
	}
	reader->at++;
	return list;
}

static value read_string(struct reader *reader)
{
	const char *end = reader->at;

	for (; *end != '"'; end += *end == '\\' && end[1] ? 2 : 1)
		if (!*end)
			throw_at(reader->path, reader->line, "this string is never closed");

	struct string *string = make_string(NULL, end - reader->at);

	for (string->length = 0; reader->at < end; reader->at++) {
		bool is_escape = *reader->at == '\\';

		reader->at += is_escape;
		if (is_escape && !strchr("n\"\\", *reader->at))
			throw_at(reader->path, reader->line, "only n, \" and \\ may follow a \\");
		reader->line += *reader->at == '\n';
		string->text[string->length++] =
			is_escape && *reader->at == 'n' ? '\n' : *reader->at;
	}
	reader->at++;
	return string;
}

static value read_atom(struct reader *reader)
{
	const char *start = reader->at;
	size_t length = strcspn(start, " \t\n\v\f\r()'\";");
	char *end;
	intmax_t number = strtoimax(start, &end, 10);

	reader->at += length;
	if (end == reader->at) {
		if (number < INTPTR_MIN / 2 || number > INTPTR_MAX / 2)
			throw_at(reader->path, reader->line, "this integer is too large");
		return make_integer(number);
	}
	if (length == 2 && start[0] == '#' && strchr("tf", start[1]))
		return boolean(start[1] == 't');
	if (length == 1 && start[0] == '.')
		throw_at(reader->path, reader->line, "there is no dotted notation: use cons");
	return intern(start, length);
}

static value read_form(struct reader *reader)
{
	char first = peek(reader);

	if (c_stack_is_low())
		throw_at(reader->path, reader->line, "nested too deeply");
	if (!first || first == ')')
		throw_at(reader->path, reader->line, "unexpected %s", first ? ")" : "end of file");
	if (!strchr("(\"'", first))
		return read_atom(reader);
	reader->at++;
	if (first == '(')
		return read_until(reader, ')');
	if (first == '"')
		return read_string(reader);
	return cons(intern("quote", 5), cons(read_form(reader), NIL));
}

value read_forms(const char *path, const char *text, size_t length)
{
	struct reader reader = { path, text, 1 };

	if (strlen(text) != length)
		throw("%s is not text: it holds a NUL", path);
	return read_until(&reader, '\0');
}
