/* SPDX-License-Identifier: MIT */
/* Finds the words of a card that are worth a closer look. */
#pragma once
#include "base/base.h"

/*
 * Bit i tells whether the address in words[i] lies in `wanted`. `count` is a multiple of 4, and 64
 * at most.
 */
typedef uint64_t word_filter(const uintptr_t *words, size_t count, struct range wanted);

uint64_t filter_words_portable(const uintptr_t *words, size_t count, struct range wanted);

/*
 * The same for the addresses that narrow values stand for. They need not be aligned. `count` is a
 * multiple of 8, except for the portable one.
 */
typedef uint64_t narrow_filter(const uint32_t *values, size_t count, struct range wanted);

uint64_t filter_narrow_portable(const uint32_t *values, size_t count, struct range wanted);

/* The fastest that this CPU runs. */
word_filter *filter_choose(void);
narrow_filter *narrow_filter_choose(void);
