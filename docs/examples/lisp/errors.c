// SPDX-License-Identifier: MIT
/* Errors. They allocate nothing, and a longjmp has no roots or handles to release on its way. */
#include "engine.h"

#include <stdarg.h>
#include <stdlib.h>

enum { C_STACK_BUDGET = 512 * 1024 };

void rethrow(const char *message)
{
	if (!engine || !engine->handler) {
		fflush(stdout);
		fprintf(stderr, "lisp: %s\n", message);
		exit(1);
	}
	if (message != engine->message)
		snprintf(engine->message, MESSAGE_SIZE, "%s", message);
	longjmp(*engine->handler, 1);
}

static void describe(char *message, const char *path, int line, const char *format,
		     va_list arguments)
{
	int length = path ? snprintf(message, MESSAGE_SIZE, "%.256s:%d: ", path, line) : 0;

	vsnprintf(message + length, MESSAGE_SIZE - length, format, arguments);
}

void throw_at(const char *path, int line, const char *format, ...)
{
	char message[MESSAGE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	describe(message, path, line, format, arguments);
	va_end(arguments);
	rethrow(message);
}

void throw(const char *format, ...)
{
	size_t depth = engine ? engine->frame_count : 0;
	const struct frame *frame = depth ? &engine->frames[depth - 1] : NULL;
	char message[MESSAGE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	describe(message, frame ? frame->closure->module->path : NULL,
		 frame ? frame->next[-1].line : 0, format, arguments);
	va_end(arguments);
	rethrow(message);
}

void throw_failure(void)
{
	throw("%s%s", errno == ENOMEM ? "out of memory: " : "", pgc_error());
}

value attempt(value procedure)
{
	size_t frames = engine->frame_count, operands = engine->operand_count;
	jmp_buf here, *outer = engine->handler;

	if (setjmp(here)) {
		engine->handler = outer;
		engine->frame_count = frames;
		engine->operand_count = operands;
		return NULL;
	}
	engine->handler = &here;

	value result = apply(procedure, NULL);

	engine->handler = outer;
	return result;
}

bool c_stack_is_low(void)
{
	return (uintptr_t)__builtin_frame_address(0) + C_STACK_BUDGET < engine->c_stack_start;
}
