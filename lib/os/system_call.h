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
/* clang-format on */

/* An atomic store that changes nothing. A compiler may turn the same in C into a load. */
static inline void os_rewrite_byte(unsigned long address)
{
	__asm__ volatile("lock orb $0, %0" : "+m"(*(char *)address));
}
