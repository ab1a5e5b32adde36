/* SPDX-License-Identifier: MIT */
/* Objects that show when they were lost, and the collections that would lose them. */
#pragma once
#include <pthread.h>
#include <stdint.h>

struct chain {
	struct chain *next;
	uint64_t *bytes;
	uint64_t seed, length;
};

struct chain *new_chain(uint64_t seed);
void check_chain(const struct chain *chain, uint64_t seed);

/* An address in a form that pins nothing. It is its own inverse. */
static inline uintptr_t disguise(uintptr_t address)
{
	return address ^ 0xa5a5a5a5a5a5a5a5;
}

/* Collections of each kind, each followed by garbage that overwrites what it freed. */
void collect_and_overwrite(void);

/* Runs work(index) again and again on `count` threads, while the caller collects `times` times. */
void collect_during(void (*work)(unsigned int index), unsigned int count, unsigned int times);
