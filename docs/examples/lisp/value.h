/* SPDX-License-Identifier: MIT */
/* Lisp values. Each is something that a pointer slot may hold. */
#pragma once
#include <pagegc.h>
#include <pagegc/references.h>
#include <pagegc/runtime.h>

#include <stdio.h>

/* An integer with its low bit set, or a struct that starts with its kind. NULL is no value. */
typedef void *value;

enum kind {
	/* These are not in the heap. */
	INTEGER = 1,
	BOOLEAN,
	EMPTY,
	BUILTIN,
	/* These are. */
	PAIR,
	STRING,
	SYMBOL,
	VECTOR,
	CLOSURE,
	RECORD,
	MODULE,
	TABLE,
	PORT,
	THREAD,
	LOCK,
	/* Only for the parameters of builtins. MANY stands for any number of the next. */
	ANY,
	MANY,
};

struct pair {
	enum kind kind;
	int line; /* where the reader found it */
	value car, cdr;
};

/* Also a symbol. */
struct string {
	enum kind kind;
	size_t length;
	char text[]; /* and a NUL */
};

struct vector {
	enum kind kind;
	size_t length;
	value items[];
};

struct record {
	enum kind kind;
	value fields[];
};

/* A procedure in C. The engine checks its arguments, and ends them with NULL. */
struct builtin {
	enum kind kind;
	const char *name;
	value (*call)(value *arguments);
	enum kind parameters[4];
};

/* clang-format off */
#define BUILTIN(name, call, ...) { BUILTIN, name, call, { __VA_ARGS__ } }
/* clang-format on */

/* Each ends in an entry of zeros. */
extern const struct builtin core_builtins[], table_builtins[], module_builtins[], port_builtins[],
	thread_builtins[];

extern enum kind empty_list, truth[2];
#define NIL ((value)&empty_list)

static inline value boolean(bool condition)
{
	return &truth[condition];
}

static inline enum kind kind_of(value any)
{
	return (uintptr_t)any & 1 ? INTEGER : *(enum kind *)any;
}

static inline intptr_t integer_of(value integer)
{
	return (intptr_t)integer >> 1;
}

static inline value car(const struct pair *pair)
{
	return pair->car;
}

static inline value cdr(const struct pair *pair)
{
	return pair->cdr;
}

/* value.c */
void values_start(void);
const char *kind_name(enum kind kind);
value make_integer(intptr_t number);
struct pair *cons(value first, value rest);
/* With `text` NULL, the caller fills it. */
struct string *make_string(const char *text, size_t length);
struct vector *make_vector(size_t length, value filling);
/* A record's is its type's, and lasts only as long as the record. */
const char *type_name(value any);
void print(value any, FILE *stream, int depth);

/* tables.c */
void tables_start(void);
struct string *intern(const char *text, size_t length);

/* ports.c */
void ports_start(void);
value port_open(const char *path, const char *mode);
/* As many bytes as there are up to and with `delimiter`, or NULL at the end. */
struct string *port_read(value port, int delimiter);
void port_close(value port);
const char *path_of(const struct string *string);

/* threads.c */
void threads_start(void);

/* read.c: a list of all the forms. */
value read_forms(const char *path, const char *text, size_t length);
