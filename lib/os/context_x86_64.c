// SPDX-License-Identifier: MIT
#include "os/context.h"

#ifdef __x86_64__
#include "os/peek.h"

#include <errno.h>
#include <ucontext.h>

enum { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R12 = 12, RIP = 16 };
enum { PRESERVED = 1 << RBX | 1 << RBP | 0xf << R12 };

const struct context_abi context_abi = {
	.sp = RSP,
	.frame_pointer = RBP,
	.pc = RIP,
	.preserved = PRESERVED,
	.scratch = 0xffff & ~PRESERVED & ~(1 << RSP),
	.red_zone = 128,
	.entry_frame = 8,
};

void context_from_signal(struct context *context, const void *ucontext)
{
	static const uint8_t saved_at[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
					    REG_RBP, REG_RSP, REG_R8,  REG_R9,	REG_R10, REG_R11,
					    REG_R12, REG_R13, REG_R14, REG_R15 };
	const greg_t *saved = ((const ucontext_t *)ucontext)->uc_mcontext.gregs;

	*context =
		(struct context){ .pc = saved[REG_RIP], .sp = saved[REG_RSP], .interrupted = true };
	for (size_t i = 0; i < sizeof(saved_at); i++)
		context->registers[i] = saved[saved_at[i]];
}

bool context_from_signal_frame(struct context *context, struct range frame)
{
	if (range_size(frame) < offsetof(ucontext_t, uc_sigmask) || frame.start % sizeof(uintptr_t))
		return false;
	context_from_signal(context, (const void *)frame.start);
	return true;
}

_Static_assert(offsetof(struct context, registers) == 16 && sizeof(struct context) == 35 * 8,
	       "context_capture knows the layout");

__attribute__((naked)) void context_capture(__attribute__((unused)) struct context *context)
{
	__asm__("mov %rdi, %rdx\n"
		"xor %eax, %eax\n"
		"mov $35, %ecx\n"
		"rep stosq\n"
		"mov (%rsp), %rax\n"
		"mov %rax, (%rdx)\n"
		"lea 8(%rsp), %rax\n"
		"mov %rax, 8(%rdx)\n"
		"mov %rbx, 16+8*3(%rdx)\n"
		"mov %rbp, 16+8*6(%rdx)\n"
		"mov %rax, 16+8*7(%rdx)\n"
		"mov %r12, 16+8*12(%rdx)\n"
		"mov %r13, 16+8*13(%rdx)\n"
		"mov %r14, 16+8*14(%rdx)\n"
		"mov %r15, 16+8*15(%rdx)\n"
		"ret");
}

bool context_is_mid_pointer(const struct context *context)
{
	enum { REP = 0xf3, MOVSB = 0xa4, STOSB = 0xaa };
	int saved_errno = errno;
	uint8_t code[2] = { 0 };

	if (!context->interrupted || !context->registers[RCX] ||
	    context->registers[RDI] % sizeof(uintptr_t) == 0)
		return false;
	/* Code may be mapped for execution only. */
	os_peek(code, context->pc, sizeof(code));
	errno = saved_errno;
	return code[0] == REP && (code[1] == MOVSB || code[1] == STOSB);
}

#endif
