/* SPDX-License-Identifier: MIT */
/* How a library of loops presents them to the stepper. */
#pragma once
#include <pagegc.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LOOP_ARGUMENTS = 3, LOOP_OBJECTS = 12 };

struct loop {
	const char *name;
	void *function;
	bool is_narrow;
	size_t element_sizes[LOOP_OBJECTS]; /* 0 stands for that of a long */
	struct loop *next;
};

void loop_register(struct loop *loop);

/* The objects after the first three. */
void *object(int number);
uint32_t object_bits(int number);
/* Leaves nothing of its caller in any register while it runs, nor in a scratch register after. */
long call(long value);

#ifdef PGC_NARROW

/*
 * Each object arrives as a narrow reference, and the loop is compiled together with its decoding.
 * The first two share their registers with another field of some struct.
 */
#define object(number) ((void *)pgc_decode(object_bits(number)))
#define LOOP_IS_NARROW true
#define LOOP_BODY static inline __attribute__((always_inline))
#define LOOP_ENTRY(name)                                                                      \
	static long enter_##name(uint64_t low, uint64_t high, uint32_t alone, long n, long k) \
	{                                                                                     \
		return name((void *)pgc_decode(low), (void *)pgc_decode(high >> 32),          \
			    (void *)pgc_decode(alone), n, k);                                 \
	}
#define LOOP_FUNCTION(name) enter_##name

#else

#define LOOP_IS_NARROW false
#define LOOP_BODY static
#define LOOP_ENTRY(name)
#define LOOP_FUNCTION(name) name

#endif

/* Each object has n elements, every byte of them 1. `k` is large. */
#define SIZED_LOOP(name, A, B, C, ...)                                                             \
	LOOP_BODY long name(__typeof__(A) *restrict a, __typeof__(B) *b, __typeof__(C) *c, long n, \
			    long k);                                                               \
	LOOP_ENTRY(name)                                                                           \
	__attribute__((constructor)) static void register_##name(void)                             \
	{                                                                                          \
		static struct loop loop = { #name,                                                 \
					    LOOP_FUNCTION(name),                                   \
					    LOOP_IS_NARROW,                                        \
					    { sizeof(A), sizeof(B), sizeof(C), __VA_ARGS__ },      \
					    NULL };                                                \
		loop_register(&loop);                                                              \
	}                                                                                          \
	LOOP_BODY long name(__attribute__((unused)) __typeof__(A) *restrict a,                     \
			    __attribute__((unused)) __typeof__(B) *b,                              \
			    __attribute__((unused)) __typeof__(C) *c, long n,                      \
			    __attribute__((unused)) long k)

#define LOOP(name, type) SIZED_LOOP(name, type, type, type)
