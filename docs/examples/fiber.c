// SPDX-License-Identifier: MIT
/* For docs/guide/threads.md: a fiber keeps an object on its stack while the thread collects. */
#include <pagegc/roots.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

enum { STACK_SIZE = 128 * 1024, NOTE_SIZE = 32 };

struct fiber {
	pgc_stack *stack; /* NULL for the thread's own */
	ucontext_t context;
};

static struct fiber home, visitor;

static void swap(void *argument)
{
	struct fiber **pair = argument;

	swapcontext(&pair[0]->context, &pair[1]->context);
}

static void switch_fiber(struct fiber *from, struct fiber *to)
{
	if (pgc_stack_park(from->stack, swap, (struct fiber *[]){ from, to }) != 0)
		errx(1, "%s", pgc_error());
}

static void visit(void)
{
	char *note = pgc_new_bytes(NOTE_SIZE);

	if (!note)
		errx(1, "%s", pgc_error());
	snprintf(note, NOTE_SIZE, "still here");
	switch_fiber(&visitor, &home);
	puts(note);
	switch_fiber(&visitor, &home);
}

int main(void)
{
	if (pgc_init(NULL) != 0)
		errx(1, "%s", pgc_error());

	void *memory = malloc(STACK_SIZE);

	if (!memory || !(visitor.stack = pgc_stack_add(memory, STACK_SIZE)))
		err(1, "no stack for the fiber");
	getcontext(&visitor.context);
	visitor.context.uc_stack = (stack_t){ .ss_sp = memory, .ss_size = STACK_SIZE };
	makecontext(&visitor.context, visit, 0);

	switch_fiber(&home, &visitor);
	pgc_collect();
	switch_fiber(&home, &visitor);

	pgc_stack_remove(memory);
	free(memory);
}
