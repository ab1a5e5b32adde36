// SPDX-License-Identifier: MIT
/* An engine's two stacks, and how the collector gets to see them. */
#include "engine.h"

#include <pagegc/roots.h>

#include <stdlib.h>

__thread struct engine *engine;

/* Runs in a pause. What lies above the tops is stale, and would keep garbage alive. */
static void scan_engine(pgc_scan *scan, void *data)
{
	const struct engine *stopped = data;

	pgc_scan_range(scan, stopped->frames, stopped->frame_count * sizeof(struct frame));
	pgc_scan_range(scan, stopped->operands, stopped->operand_count * sizeof(value));
}

struct engine *engine_new(void)
{
	struct engine *made = must_malloc(malloc(sizeof(*made)));

	/* The stacks are left untouched, so they take memory only as they grow. */
	made->frame_count = made->operand_count = made->line_size = 0;
	made->handler = NULL;
	made->line = NULL;
	if (pgc_scanner_add(scan_engine, made) != 0) {
		free(made);
		throw_failure();
	}
	return made;
}

void engine_enter(struct engine *own)
{
	engine = own;
	engine->c_stack_start = (uintptr_t)__builtin_frame_address(0);
}

void engine_free(struct engine *done)
{
	pgc_scanner_remove(scan_engine, done);
	free(done->line);
	free(done);
}

/* A pause between the store and the count would find the value in no register, and on no stack. */
void push(value any)
{
	if (engine->operand_count == MAX_OPERANDS)
		throw("recursion too deep: over %d operands", MAX_OPERANDS);
	PGC_WITHOUT_PAUSE(engine->operands[engine->operand_count++] = any);
}

value pop(void)
{
	value any;

	PGC_WITHOUT_PAUSE(any = engine->operands[--engine->operand_count]);
	return any;
}

void drop(size_t count)
{
	PGC_WITHOUT_PAUSE(engine->operand_count -= count);
}

void push_frame(struct frame frame)
{
	if (engine->frame_count == MAX_FRAMES)
		throw("recursion too deep: over %d calls", MAX_FRAMES);
	PGC_WITHOUT_PAUSE(engine->frames[engine->frame_count++] = frame);
}

void pop_frame(void)
{
	PGC_WITHOUT_PAUSE(engine->frame_count--);
}
