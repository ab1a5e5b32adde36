/* SPDX-License-Identifier: MIT */
/* The execution engine: a stack machine, one for each thread. */
#pragma once
#include "module.h"

#include <errno.h>
#include <setjmp.h>

enum { MAX_FRAMES = 100000, MAX_OPERANDS = 4 * MAX_FRAMES, MESSAGE_SIZE = 512 };

/* The variables of one call. They are in the heap, since a closure may outlive the call. */
struct environment {
	struct environment *outer;
	value variables[];
};

struct closure {
	enum kind kind;
	const struct function *function;
	struct module *module; /* keeps the function loaded */
	struct environment *environment;
};

struct frame {
	struct closure *closure;
	struct environment *environment;
	const struct instruction *next;
};

/* In malloc memory. The collector sees what scan_engine shows it, and nothing else. */
struct engine {
	size_t frame_count, operand_count;
	struct frame frames[MAX_FRAMES];
	value operands[MAX_OPERANDS];

	uintptr_t c_stack_start;
	jmp_buf *handler;
	char message[MESSAGE_SIZE]; /* of the latest error, which may be that the heap is full */
	char *line; /* getdelim's buffer, kept here so that an error cannot leak it */
	size_t line_size;
};

extern __thread struct engine *engine;

/* stacks.c */
struct engine *engine_new(void);
void engine_enter(struct engine *own);
void engine_free(struct engine *done);
void push(value any);
value pop(void);
void drop(size_t count);
void push_frame(struct frame frame);
void pop_frame(void);

/* engine.c */
void engines_start(void);
struct closure *make_closure(struct module *module, const struct function *function,
			     struct environment *environment);
/* With one argument, or with none if it is NULL. */
value apply(value procedure, value argument);
struct module *running_module(void);

/* errors.c. An error goes to the innermost `attempt`, or else ends the program. */
__attribute__((noreturn, format(printf, 1, 2))) void throw(const char *format, ...);
__attribute__((noreturn, format(printf, 3, 4))) void throw_at(const char *path, int line,
							      const char *format, ...);
__attribute__((noreturn)) void throw_failure(void); /* of the last call to pagegc */
__attribute__((noreturn)) void rethrow(const char *message);
/* Calls a procedure without arguments. NULL if it failed, with the reason in engine->message. */
value attempt(value procedure);
/* For whatever recurses in C. */
bool c_stack_is_low(void);

static inline void *must(const void *result)
{
	if (!result)
		throw_failure();
	return (void *)result;
}

static inline void *must_malloc(void *memory)
{
	if (!memory)
		throw("out of memory outside the heap");
	return memory;
}
