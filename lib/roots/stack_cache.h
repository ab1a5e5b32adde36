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
/* Under ranges_lock: the stack whose frames end there may be reused or unmapped from now on. */
void stack_cache_forget(uintptr_t end);

/* These three are for a job, under ranges_lock. */

/* How many bytes of frames lie below the cached ones. 0 if stack_cache_fill is known to fail. */
size_t stack_cache_growth(struct range frames);
/* How many the last roots_scan, and the fills before it, had to scan. */
size_t stack_cache_last_scanned(struct range frames);
/*
 * Scans what has changed while threads run, if the stack can have cards. The frames must stay
 * mapped, but may change in any way, and `context` may be out of date.
 */
void stack_cache_fill(const struct context *context, struct range frames);

/* For tests: how many segments have been scanned into a cache. */
size_t stack_cache_fills(void);
