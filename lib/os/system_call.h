/* SPDX-License-Identifier: MIT */
/* The parts of the interposers that C cannot express. */
#pragma once
#include <sys/syscall.h>

/* glibc's syscall(), past the interposer. It may be called before any look-up can be made. */
long os_system_call(long number, long a, long b, long c, long d, long e, long f);

#define OS_QUOTED(text) #text
#define OS_QUOTE(macro) OS_QUOTED(macro)

/* clang-format off */
#define OS_DEFINE_FUNCTION(name, binding, code)		\
	__asm__(".pushsection .text\n"			\
		binding " " #name "\n"			\
		".type " #name ", @function\n"		\
		#name ": .cfi_startproc\n"		\
		"endbr64\n"				\
		code					\
		".cfi_endproc\n"			\
		".size " #name ", . - " #name "\n"	\
		".popsection")

/*
 * Defines syscall() as `function`, a hidden one of the type above. The calls that may return on
 * another stack, or twice on this one, go past it and make no frame.
 */
#define OS_DEFINE_SYSCALL(function)						\
	OS_DEFINE_FUNCTION(syscall, ".weak",					\
		"cmp $" OS_QUOTE(SYS_clone) ", %rdi\n	je os_system_call\n"	\
		"cmp $" OS_QUOTE(SYS_clone3) ", %rdi\n	je os_system_call\n"	\
		"cmp $" OS_QUOTE(SYS_vfork) ", %rdi\n	je os_system_call\n"	\
		"jmp " #function "\n")

/* Defines `name`, which takes no arguments. It calls `prepare`, and jumps to what that returns. */
#define OS_DEFINE_DETOUR(name, prepare)				\
	OS_DEFINE_FUNCTION(name, ".weak",			\
		"push %rax\n	.cfi_adjust_cfa_offset 8\n"	\
		"call " #prepare "\n"				\
		"pop %rcx\n	.cfi_adjust_cfa_offset -8\n"	\
		"jmp *%rax\n")

/*
 * Defines the hidden `name`, which calls `function` with the arguments in its registers. If that is
 * unwound, from any instruction, the unwinder calls `personality`. A cleanup in C would cover only
 * the calls, and a thread may be cancelled between them.
 */
#define OS_DEFINE_GUARDED(name, function, personality)		\
	OS_DEFINE_FUNCTION(name, ".hidden " #name "\n.globl",	\
		".cfi_personality 0x1b, " #personality "\n"	\
		"push %rax\n	.cfi_adjust_cfa_offset 8\n"	\
		"call " #function "\n"				\
		"pop %rcx\n	.cfi_adjust_cfa_offset -8\n"	\
		"ret\n")

#define OS_SWITCH_RECORD_SIZE 312
#define OS_SWITCH_CONTEXT_OFFSET 16

/*
 * Defines swapcontext. Its frame has the first argument and a record, with a captured context.
 * `prepare(record, to, return_address)` returns a struct os_switch; `finish(record)` follows that.
 *
 * Nothing in the frame need survive the switch, since a program may bring back a copy of the stack
 * that it made before the call. glibc's context keeps rdx, and in it the return address.
 */
#define OS_DEFINE_SWAPCONTEXT(prepare, finish)					\
	OS_DEFINE_FUNCTION(swapcontext, ".globl",				\
		".set .Lfrom, " OS_QUOTE(OS_SWITCH_RECORD_SIZE) "\n"		\
		".set .Lto, .Lfrom + 8\n	.set .Lsize, .Lto + 8\n"	\
		"sub $.Lsize, %rsp\n	.cfi_adjust_cfa_offset .Lsize\n"	\
		"mov %rdi, .Lfrom(%rsp)\n	mov %rsi, .Lto(%rsp)\n"		\
		"lea " OS_QUOTE(OS_SWITCH_CONTEXT_OFFSET) "(%rsp), %rdi\n"	\
		"call context_capture\n"					\
		"mov %rsp, %rdi\n	mov .Lto(%rsp), %rsi\n"			\
		"mov .Lsize(%rsp), %rdx\n"					\
		"call " #prepare "\n"						\
		"mov .Lfrom(%rsp), %rdi\n	mov .Lto(%rsp), %rsi\n"		\
		"movq $0, .Lto(%rsp)\n"						\
		"test %rdx, %rdx\n	jnz 1f\n"				\
		"call *%rax\n	jmp 2f\n"					\
		"1: call *%rax\n"						\
		"test %eax, %eax\n	jnz 2f\n"				\
		"mov %rdx, .Lsize(%rsp)\n"					\
		"2: mov %rax, .Lto(%rsp)\n	mov %rsp, %rdi\n"		\
		"call " #finish "\n"						\
		"mov .Lto(%rsp), %rax\n"					\
		"add $.Lsize, %rsp\n	.cfi_adjust_cfa_offset -.Lsize\n"	\
		"ret\n")
/* clang-format on */

struct os_switch {
	void *swap;
	const void *return_address; /* NULL unless `swap` is glibc's own */
};

/* An atomic store that changes nothing. A compiler may turn the same in C into a load. */
static inline void os_rewrite_byte(unsigned long address)
{
	__asm__ volatile("lock orb $0, %0" : "+m"(*(char *)address));
}
