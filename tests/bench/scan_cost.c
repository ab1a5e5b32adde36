// SPDX-License-Identifier: MIT
/* Prints what the search for hidden pointers costs below a recursion that builds a tree. */
#include <pagegc.h>

#include "heap/model.h"
#include "os/os.h"
#include "roots/hidden/derived.h"

#include <stdio.h>

enum { ROUNDS = 21 };

static uintptr_t stack_end;
static size_t objects;

static void count_object(uintptr_t object, void *unused)
{
	(void)object;
	(void)unused;
	objects++;
}

static void count_pins(struct root_visitor *visitor, struct range range)
{
	object_model->each_held(range, visitor->is_inferring, count_object, NULL);
}

static void ignore(struct root_visitor *visitor, struct range range)
{
	(void)visitor;
	(void)range;
}

static no_inline void measure(long frames)
{
	struct root_visitor visitor = { heap_range(), .visit = ignore };
	uint64_t first = 0, best = UINT64_MAX;
	struct context context;

	context_capture(&context);
	for (int round = 0; round <= ROUNDS; round++) {
		uint64_t start = os_now_ns();

		objects = 0;
		visitor.visit = round < ROUNDS ? ignore : count_pins;
		unwind_refresh();
		derived_scan(&context, &(struct range){ context.sp, stack_end }, 1, &visitor);
		ASSERT(!visitor.is_incomplete);
		best = min_size(best, os_now_ns() - start);
		first = first ?: best;
	}
	printf("%6ld frames: %8.1f us at first, %8.1f us at best, %zu pins\n", frames,
	       (double)first / NS_PER_US, (double)best / NS_PER_US, objects);
}

static no_inline void **build(long depth, long frames)
{
	void **node = pgc_new_pointers(2);

	for (int i = 0; i < 20; i++)
		node[0] = pgc_new_pointers(2);
	if (depth < frames)
		node[1] = build(depth + 1, frames);
	else
		measure(frames);
	return node;
}

int main(int count, char **words)
{
	(void)count;
	stack_end = (uintptr_t)words;
	if (pgc_init("heap-min=512m") != 0)
		fatal("%s", pgc_error());
	for (long frames = 10; frames <= 100000; frames *= 100)
		build(1, frames);
	return 0;
}
