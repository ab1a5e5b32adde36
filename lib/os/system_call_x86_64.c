// SPDX-License-Identifier: MIT
#include "os/system_call.h"

#include <errno.h>

__attribute__((used)) static long set_errno(long result)
{
	errno = (int)-result;
	return -1;
}

/* Arguments move down by one register, and the kernel takes its fourth in r10. */
OS_DEFINE_FUNCTION(os_system_call, ".hidden os_system_call\n.globl",
		   "mov %rdi, %rax\n"
		   "mov %rsi, %rdi\n"
		   "mov %rdx, %rsi\n"
		   "mov %rcx, %rdx\n"
		   "mov %r8, %r10\n"
		   "mov %r9, %r8\n"
		   "mov 8(%rsp), %r9\n"
		   "syscall\n"
		   "cmp $-4096, %rax\n"
		   "ja 1f\n"
		   "ret\n"
		   "1: mov %rax, %rdi\n"
		   "jmp set_errno\n");
