// SPDX-License-Identifier: MIT
#include "os/context.h"

#include <cpuid.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>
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

	*context = (struct context){ .pc = saved[REG_RIP],
				     .sp = saved[REG_RSP],
				     .interrupted = true,
				     .thread_pointer = (uintptr_t)__builtin_thread_pointer(),
				     .signal_frame = ucontext };
	for (size_t i = 0; i < sizeof(saved_at); i++)
		context->registers[i] = saved[saved_at[i]];
}

/* The kernel's <asm/sigcontext.h> describes the area, and how to tell if XSAVE has extended it. */
reads_any_memory static size_t vector_area_size(const struct _xstate *area)
{
	const struct _fpx_sw_bytes *note = (const struct _fpx_sw_bytes *)&area->xstate_hdr - 1;

	return note->magic1 == FP_XSTATE_MAGIC1 ? note->xstate_size : sizeof(area->fpstate);
}

static const struct _xstate *vector_area(const ucontext_t *signal_frame)
{
	return signal_frame ? (const struct _xstate *)signal_frame->uc_mcontext.fpregs : NULL;
}

/* On a signal stack, the frame is far from the red zone. */
reads_any_memory static void clear_gap(uintptr_t from, uintptr_t to)
{
	enum { AREA_ALIGNMENT = 64 };

	if (to - from < AREA_ALIGNMENT)
		for (; from < to; from++)
			*(volatile char *)from = 0;
}

/* From below: ucontext, siginfo, a gap, the area, its trailer, a gap, the red zone. */
void context_clear_padding(const struct context *context)
{
	const ucontext_t *frame = context->signal_frame;
	const struct _xstate *area = vector_area(frame);

	/* A copy of the frame, as a sanitizer makes, does not have its area beside it. */
	if ((uintptr_t)area - (uintptr_t)frame > 512)
		return;
	clear_gap((uintptr_t)&frame->uc_sigmask + sizeof(uint64_t) + sizeof(siginfo_t),
		  (uintptr_t)area);
	clear_gap((uintptr_t)area + vector_area_size(area) + FP_XSTATE_MAGIC2_SIZE,
		  context->sp - context_abi.red_zone);
}

bool context_from_signal_frame(struct context *context, const struct context *handler,
			       struct range frame)
{
	if (range_size(frame) < offsetof(ucontext_t, uc_sigmask) || frame.start % sizeof(uintptr_t))
		return false;
	context_from_signal(context, (const void *)frame.start);
	context->thread_pointer = handler->thread_pointer;

	const struct _xstate *area = vector_area(context->signal_frame);
	size_t room = range_contains(frame, (uintptr_t)area) ? frame.end - (uintptr_t)area : 0;

	if (room < sizeof(area->fpstate) || (uintptr_t)area % sizeof(uintptr_t) ||
	    room < vector_area_size(area))
		context->signal_frame = NULL;
	return true;
}

/* XSAVE keeps a register in up to three of its state components. */
struct component {
	unsigned int number, first_register, first_word, words;
};

static size_t offset_of(const struct component *component)
{
	enum { XSAVE_LEAF = 0x0d };
	/* A virtual machine traps CPUID. Legacy state lies where FXSAVE puts it. */
	static unsigned int offsets[8] = { [1] = offsetof(struct _fpstate, _xmm) };
	unsigned int *offset = &offsets[component->number], unused;

	if (!*offset)
		__cpuid_count(XSAVE_LEAF, component->number, unused, *offset, unused, unused);
	return *offset;
}

reads_any_memory void context_vectors(const struct context *context, struct vectors *vectors)
{
	enum { REGISTERS = 16, SSE_ONLY = 1 << 1 };
	static const struct component components[] = {
		{ 1, 0, 0, 2 }, { 2, 0, 2, 2 }, { 6, 0, 4, 4 }, { 7, 16, 0, 8 }
	};
	const struct _xstate *area = vector_area(context->signal_frame);
	const size_t size = area ? vector_area_size(area) : 0;
	const uint64_t in_use = size >= offsetof(struct _xstate, ymmh) ?
					area->xstate_hdr.xstate_bv :
				size ? SSE_ONLY :
				       0;

	*vectors = (struct vectors){ 0 };
	for (const struct component *part = components; part < components + ARRAY_SIZE(components);
	     part++) {
		if (!(in_use >> part->number & 1) ||
		    offset_of(part) + sizeof(uintptr_t) * part->words * REGISTERS > size)
			continue;

		const uintptr_t *word = (const uintptr_t *)((const char *)area + offset_of(part));

		for (size_t i = 0; i < REGISTERS; i++)
			for (size_t j = 0; j < part->words; j++)
				vectors->words[part->first_register + i][part->first_word + j] =
					READ_ONCE(*word++);
	}
}

_Static_assert(offsetof(struct context, registers) == 16 &&
		       offsetof(struct context, thread_pointer) == 35 * sizeof(uintptr_t) &&
		       sizeof(struct context) == 37 * sizeof(uintptr_t),
	       "context_capture knows the layout");

__attribute__((naked, used)) void context_capture(__attribute__((unused)) struct context *context)
{
	__asm__("mov %rdi, %rdx\n"
		"xor %eax, %eax\n"
		"mov $37, %ecx\n"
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
		"mov %fs:0, %rax\n"
		"mov %rax, 8*35(%rdx)\n"
		"ret");
}

/* `syscall` leaves the next pc in rcx, and the kernel steps back over it to restart a call. */
static bool will_restart(const struct context *context)
{
	enum { SYSCALL_SIZE = 2 };

	return context->registers[RCX] == context->pc + SYSCALL_SIZE;
}

bool context_call_result(const struct context *context, long *result)
{
	*result = (long)context->registers[RAX];
	return context->registers[RCX] == context->pc;
}

bool context_was_asleep(const struct context *context)
{
	long result;

	return will_restart(context) || (context_call_result(context, &result) && result == -EINTR);
}

/* A call that has failed has lost its number, so there this is a guess. */
static bool was_in_futex(const struct context *context, int command)
{
	return context_was_asleep(context) &&
	       (!will_restart(context) || context->registers[RAX] == SYS_futex) &&
	       ((int)context->registers[RSI] & FUTEX_CMD_MASK) == command;
}

bool context_awaits_event(const struct context *context)
{
	return was_in_futex(context, FUTEX_WAIT_BITSET);
}

uintptr_t context_awaited_lock(const struct context *context)
{
	return will_restart(context) && was_in_futex(context, FUTEX_WAIT) ?
		       context->registers[RDI] :
		       0;
}

/* Every caller takes them for clobbered, as by any call. */
no_inline void context_clear_vectors(void)
{
	__builtin_cpu_init();
	if (__builtin_cpu_supports("avx512vl"))
		__asm__ volatile(".irp n, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
				 "vpxord %xmm\\n, %xmm\\n, %xmm\\n\n"
				 ".endr");
	if (__builtin_cpu_supports("avx"))
		__asm__ volatile("vzeroall");
	else
		__asm__ volatile(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
				 "pxor %xmm\\n, %xmm\\n\n"
				 ".endr");
}
