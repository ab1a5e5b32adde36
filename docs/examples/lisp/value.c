// SPDX-License-Identifier: MIT
/* Makes and prints the plain kinds of value. */
#include "engine.h"

#include <inttypes.h>
#include <string.h>

enum { DEEPEST_PRINTED = 50 };

enum kind empty_list = EMPTY, truth[2] = { BOOLEAN, BOOLEAN };

static const pgc_type *pair_type, *vector_type;

void values_start(void)
{
	pair_type = must(PGC_TYPE(struct pair, car, cdr));
	vector_type = must(PGC_FLEXIBLE_TYPE(struct vector, items));
}

const char *kind_name(enum kind kind)
{
	static const char *const names[] = {
		[INTEGER] = "integer", [BOOLEAN] = "boolean", [EMPTY] = "empty list",
		[BUILTIN] = "builtin", [PAIR] = "pair",	      [STRING] = "string",
		[SYMBOL] = "symbol",   [VECTOR] = "vector",   [CLOSURE] = "closure",
		[RECORD] = "record",   [MODULE] = "module",   [TABLE] = "table",
		[PORT] = "port",       [THREAD] = "thread",   [LOCK] = "lock",
	};

	return names[kind];
}

const char *type_name(value any)
{
	return kind_of(any) == RECORD ? pgc_type_name(pgc_type_of(any)) : kind_name(kind_of(any));
}

value make_integer(intptr_t number)
{
	if (number < INTPTR_MIN / 2 || number > INTPTR_MAX / 2)
		throw("integer overflow");
	return (value)((uintptr_t)number << 1 | 1);
}

struct pair *cons(value first, value rest)
{
	struct pair *pair = must(pgc_new(pair_type));

	*pair = (struct pair){ PAIR, 0, first, rest };
	return pair;
}

struct string *make_string(const char *text, size_t length)
{
	struct string *string = must(pgc_new_bytes(sizeof(*string) + length + 1));

	string->kind = STRING;
	string->length = length;
	if (text)
		memcpy(string->text, text, length);
	return string;
}

struct vector *make_vector(size_t length, value filling)
{
	struct vector *vector = must(pgc_new_flexible(vector_type, length));

	vector->kind = VECTOR;
	vector->length = length;
	for (size_t i = 0; i < length; i++)
		vector->items[i] = filling;
	return vector;
}

static void print_list(value list, FILE *stream, int depth)
{
	for (char before = '('; kind_of(list) == PAIR; list = cdr(list), before = ' ') {
		putc(before, stream);
		print(car(list), stream, depth + 1);
	}
	if (list != NIL) {
		fputs(" . ", stream);
		print(list, stream, depth + 1);
	}
	putc(')', stream);
}

/* Pairs cannot be changed, and nothing else shows its parts, so this meets no cycle. */
void print(value any, FILE *stream, int depth)
{
	const struct string *string = any;

	switch (kind_of(any)) {
	case INTEGER:
		fprintf(stream, "%" PRIdPTR, integer_of(any));
		break;
	case BOOLEAN:
		fputs(any == boolean(true) ? "#t" : "#f", stream);
		break;
	case EMPTY:
		fputs("()", stream);
		break;
	case PAIR:
		if (depth < DEEPEST_PRINTED)
			print_list(any, stream, depth);
		else
			fputs("(...)", stream);
		break;
	case STRING:
	case SYMBOL:
		fwrite(string->text, 1, string->length, stream);
		break;
	default:
		fprintf(stream, "#<%s>", type_name(any));
		PGC_KEEP_ALIVE(any);
	}
}
