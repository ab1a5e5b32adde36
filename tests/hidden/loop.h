/* SPDX-License-Identifier: MIT */
/* How a library of loops presents them to the stepper. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { LOOP_ARGUMENTS = 3, LOOP_OBJECTS = 12 };

struct loop {
	const char *name;
	void *function;
	size_t element_sizes[LOOP_OBJECTS]; /* 0 stands for that of a long */
	struct loop *next;
};

void loop_register(struct loop *loop);

/* The objects after the first three. */
void *object(int number);
/* Leaves nothing of its caller in any register while it runs, nor in a scratch register after. */
long call(long value);

/* Each object has n elements, every byte of them 1. `k` is large. */
#define SIZED_LOOP(name, A, B, C, ...)                                                          \
	static long name(__typeof__(A) *restrict a, __typeof__(B) *b, __typeof__(C) *c, long n, \
			 long k);                                                               \
	__attribute__((constructor)) static void register_##name(void)                          \
	{                                                                                       \
		static struct loop loop = {                                                     \
			#name, name, { sizeof(A), sizeof(B), sizeof(C), __VA_ARGS__ }, NULL     \
		};                                                                              \
		loop_register(&loop);                                                           \
	}                                                                                       \
	static long name(__attribute__((unused)) __typeof__(A) *restrict a,                     \
			 __attribute__((unused)) __typeof__(B) *b,                              \
			 __attribute__((unused)) __typeof__(C) *c, long n,                      \
			 __attribute__((unused)) long k)

#define LOOP(name, type) SIZED_LOOP(name, type, type, type)
