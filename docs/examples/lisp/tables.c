// SPDX-License-Identifier: MIT
/* The pool of symbols, and weak tables. Both are a pgc_table. */
#include "engine.h"

#include <string.h>

struct table {
	enum kind kind;
	pgc_table *entries;
};

static const pgc_type *table_type;
static pgc_table *symbols;

/* FNV-1a. */
static uint64_t hash_text(const void *key)
{
	const struct string *string = key;
	uint64_t hash = UINT64_C(14695981039346656037);

	for (size_t i = 0; i < string->length; i++)
		hash = (hash ^ (unsigned char)string->text[i]) * UINT64_C(1099511628211);
	return hash;
}

static bool same_text(const void *key, const void *other)
{
	const struct string *a = key, *b = other;

	return a->length == b->length && memcmp(a->text, b->text, a->length) == 0;
}

void tables_start(void)
{
	table_type = must(PGC_TYPE(struct table, entries));
	symbols = must(pgc_table_new(hash_text, same_text));
}

struct string *intern(const char *text, size_t length)
{
	struct string *candidate = make_string(text, length);

	candidate->kind = SYMBOL;
	return must(pgc_table_intern(symbols, candidate));
}

static value string_to_symbol(value *arguments)
{
	struct string *string = arguments[0];

	return intern(string->text, string->length);
}

static value symbol_count(value *arguments)
{
	(void)arguments;
	return make_integer(pgc_table_count(symbols));
}

static value make_weak_table(value *arguments)
{
	struct table *table = must(pgc_new(table_type));

	(void)arguments;
	*table = (struct table){ TABLE, must(pgc_table_new(NULL, NULL)) };
	return table;
}

static pgc_table *entries_of(const struct table *table)
{
	return table->entries;
}

static value key_of(value any)
{
	if (kind_of(any) < PAIR)
		throw("a value of type %s never dies, and cannot be a weak key", type_name(any));
	return any;
}

static value table_set(value *arguments)
{
	if (pgc_table_put(entries_of(arguments[0]), key_of(arguments[1]), arguments[2]) != 0)
		throw_failure();
	return arguments[2];
}

static value table_ref(value *arguments)
{
	value found = pgc_table_get(entries_of(arguments[0]), key_of(arguments[1]));

	return found ? found : boolean(false);
}

static value table_count(value *arguments)
{
	return make_integer(pgc_table_count(entries_of(arguments[0])));
}

const struct builtin table_builtins[] = {
	BUILTIN("string->symbol", string_to_symbol, STRING),
	BUILTIN("symbol-count", symbol_count),
	BUILTIN("make-weak-table", make_weak_table),
	BUILTIN("table-set!", table_set, TABLE, ANY, ANY),
	BUILTIN("table-ref", table_ref, TABLE, ANY),
	BUILTIN("table-count", table_count, TABLE),
	{ 0 },
};
