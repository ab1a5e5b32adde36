/* SPDX-License-Identifier: MIT */
/* The stepped code starts with nothing in its registers but its arguments. */
#include <sys/syscall.h>

#define TRAP_FLAG 0x100

.macro function name
	.globl \name
	.type \name, @function
\name:
	.cfi_startproc
.endm

.macro zero registers:vararg
.irp register, \registers
	xor %\register, %\register
.endr
.endm

.macro save_and_zero
.irp register, rbx, rbp, r12, r13, r14, r15
	push %\register
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %\register, 0
.endr
	zero rbx, rbp, r12, r13, r14, r15
.endm

.macro restore_and_return
.irp register, r15, r14, r13, r12, rbp, rbx
	pop %\register
	.cfi_adjust_cfa_offset -8
	.cfi_restore %\register
.endr
	ret
	.cfi_endproc
.endm

	.text
/* (function, arguments, stack_top): to the unwinder, this is the outermost frame. */
function call_stepping
	save_and_zero
	.cfi_undefined %rip
	mov %rsp, (%rdx)
	mov %rdx, %rsp
	mov %rdi, %rax
	mov (%rsi), %rdi
	mov 16(%rsi), %rdx
	mov 24(%rsi), %rcx
	mov 32(%rsi), %r8
	mov 8(%rsi), %rsi
	zero r9, r10, r11
	pushf
	orq $TRAP_FLAG, (%rsp)
	popf
	call *%rax
	pushf
	andq $~TRAP_FLAG, (%rsp)
	popf
	mov (%rsp), %rsp
	restore_and_return

function call
	lea 1(%rdi), %eax
	zero rcx, rdx, rsi, rdi, r8, r9, r10, r11
	save_and_zero
	restore_and_return

function call_and_wait
	sub $96, %rsp
	.cfi_adjust_cfa_offset 96
	.set offset, 0
.irp register, rbx, rbp, r12, r13, r14, r15
	mov %\register, offset(%rsp)
	.cfi_rel_offset %\register, offset
	movq $0, offset + 8(%rsp)
	.set offset, offset + 16
.endr
.irp number, 0, 1, 2, 3, 4, 5, 6, 7
	pxor %xmm\number, %xmm\number
.endr
	zero rbx, rbp, r12, r13, r14, r15, rdx, rsi, rdi, r8, r9, r10
	mov $SYS_getppid, %eax
	syscall
.irp register, r15, r14, r13, r12, rbp, rbx
	.set offset, offset - 16
	mov offset(%rsp), %\register
	.cfi_restore %\register
.endr
	add $96, %rsp
	.cfi_adjust_cfa_offset -96
	ret
	.cfi_endproc

	.section .note.GNU-stack, "", @progbits
