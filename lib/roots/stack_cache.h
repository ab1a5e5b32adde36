/* SPDX-License-Identifier: MIT */
/*
 * A deep stack is cached in segments of a fixed size, each with a root cache: its words, and what
 * the frames in it combine into. A segment is scanned again if
 *
 * - memory that its scan read may have been written, by anyone; or
 * - the unwinder comes to it with another pc, sp or preserved register.
 *
 * Nothing depends on how frames end, so longjmp and exceptions need no care. The two ends of the
 * stack, and frames that a signal has interrupted, are read in every scan.
 */
#pragma once
#include "os/context.h"
#include "roots/roots.h"

enum {
	STACK_SEGMENT_SIZE = 8 * KIB,
	STACK_CACHE_MIN_DEPTH = 32 * KIB, /* no stack this shallow is cached */
};

/* Within roots_scan: the words and frames of a stack. `frames` holds context->sp. */
void scan_frames(const struct context *context, struct range frames, struct root_visitor *visitor);
/* For a roots_scan that is not uncached, after all stacks: drops the caches that it did not use. */
void stack_caches_end_scan(void);

/*
 * For a job that is about to stop the world. If much of its own stack is new, it is scanned now,
 * while the other threads run.
 */
void stack_cache_prepare(void);

/* For tests: how many segments have been scanned into a cache. */
size_t stack_cache_fills(void);
