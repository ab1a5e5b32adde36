// SPDX-License-Identifier: MIT
#include "support/fiber.h"

#include "support/child.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { MAPPED_SIZE = FIBER_GUARD_SIZE + FIBER_STACK_SIZE };

#ifdef __x86_64__
/* Neither has an unwind table. registers[0] is the stack pointer. */
void switch_by_pushing(uintptr_t *from, const uintptr_t *to, struct fiber *argument);
void switch_by_storing(uintptr_t *from, const uintptr_t *to, struct fiber *argument);
__asm__(".pushsection .text\n"
	"switch_by_pushing:\n"
	".irp name, rbx, rbp, r12, r13, r14, r15\n"
	"push %\\name\n"
	".endr\n"
	"mov %rsp, (%rdi)\n"
	"mov (%rsi), %rsp\n"
	".irp name, r15, r14, r13, r12, rbp, rbx\n"
	"pop %\\name\n"
	".endr\n"
	"mov %rdx, %rdi\n"
	"ret\n"
	"switch_by_storing:\n"
	".irp name, rsp, rbx, rbp, r12, r13, r14, r15\n"
	"mov %\\name, (%rdi)\n"
	"mov (%rsi), %\\name\n"
	"add $8, %rdi\n"
	"add $8, %rsi\n"
	".endr\n"
	"mov %rdx, %rdi\n"
	"ret\n"
	".popsection");
#endif

struct move {
	struct fiber *fiber;
	struct place *from, *to;
};

static void switch_now(void *argument)
{
	const struct move *move = argument;

	if (move->fiber->switching <= BY_SWAPCONTEXT_PARKING)
		CHECK(swapcontext(&move->from->context, &move->to->context) == 0);
#ifdef __x86_64__
	else if (move->fiber->switching == BY_PUSHING)
		switch_by_pushing(move->from->registers, move->to->registers, move->fiber);
	else
		switch_by_storing(move->from->registers, move->to->registers, move->fiber);
#endif
}

static void make_move(struct move move)
{
	if (move.fiber->switching % 2)
		CHECK(pgc_stack_park(move.from->stack, switch_now, &move) == 0);
	else
		switch_now(&move);
}

void fiber_resume(struct fiber *fiber)
{
	CHECK(!fiber->has_ended);
	make_move((struct move){ fiber, &fiber->resumer, &fiber->own });
}

void fiber_yield(struct fiber *fiber)
{
	make_move((struct move){ fiber, &fiber->own, &fiber->resumer });
}

static void run_fiber(struct fiber *fiber)
{
	fiber->body(fiber);
	fiber->has_ended = true;
	fiber_yield(fiber);
}

static void prepare_entry(struct fiber *fiber, char *memory, size_t size)
{
	if (fiber->switching <= BY_SWAPCONTEXT_PARKING) {
		CHECK(getcontext(&fiber->own.context) == 0);
		fiber->own.context.uc_stack = (stack_t){ memory, 0, size };
		makecontext(&fiber->own.context, (void (*)(void))run_fiber, 1, fiber);
		return;
	}

	/* Above the entry lies a return address of 0, and below it the registers to pop. */
	uintptr_t *entry = (uintptr_t *)(memory + size) - 2;

	*entry = (uintptr_t)run_fiber;
	fiber->own.registers[0] = (uintptr_t)(fiber->switching % 2 ? entry : entry - 6);
}

struct fiber *fiber_new(enum switching switching, void (*body)(struct fiber *fiber),
			uintptr_t number)
{
	struct fiber *fiber = malloc(sizeof(*fiber));
	char *memory =
		mmap(NULL, MAPPED_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(fiber && memory != MAP_FAILED);
	*fiber = (struct fiber){ switching, body, number, .memory = memory };
	fiber->own.stack = pgc_stack_add(memory, MAPPED_SIZE);
	CHECK(fiber->own.stack && mprotect(memory, FIBER_GUARD_SIZE, PROT_NONE) == 0);
	prepare_entry(fiber, memory, MAPPED_SIZE);
	return fiber;
}

void fiber_use_stack(struct fiber *fiber, char *memory)
{
	CHECK((fiber->own.stack = pgc_stack_add(memory, FIBER_STACK_SIZE)));
	prepare_entry(fiber, memory, FIBER_STACK_SIZE);
}

void fiber_free(struct fiber *fiber)
{
	CHECK(pgc_stack_remove(fiber->memory) == 0 && munmap(fiber->memory, MAPPED_SIZE) == 0);
	free(fiber);
}
