/* SPDX-License-Identifier: MIT */
/* How a library of struct copies, in C or C++, presents them to the stepper. */
#pragma once
#include <pagegc.h>

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "hidden/loop.h"

enum { COPY_SLOTS = 48, COPY_SPARE_SIZE = 8192 };

struct copy {
	const char *name;
	void *function; /* (T *a, T *b, long count, long seed), for two arrays of `count` */
	size_t size, count, slot_size;
	size_t slot_count, slots[COPY_SLOTS]; /* the offsets of T's pointers */
	struct copy *next;
};

void copy_register(struct copy *copy);

/* Like `call`, but no emulation gets past it, and no two saved registers lie side by side. */
void call_and_wait(void);

/* Roots, each with room for a T. */
extern long static_spare[COPY_SPARE_SIZE / sizeof(long)];
extern __thread long thread_spare[COPY_SPARE_SIZE / sizeof(long)];

#ifdef __cplusplus
}
#endif

#define COPY(name, T, count, slot_count, ...)                                                 \
	__attribute__((constructor)) static void register_##name(void)                        \
	{                                                                                     \
		static struct copy copy = {                                                   \
			#name,	    (void *)name,    sizeof(T), count, sizeof(PGC_REF(long)), \
			slot_count, { __VA_ARGS__ }, NULL                                     \
		};                                                                            \
		copy_register(&copy);                                                         \
	}
