/* SPDX-License-Identifier: MIT */
/*
 * Reusing the scan of a thread or fiber that has not run. Its registers and frames are what they
 * were, so what unwinding inferred still holds. But another thread, or the kernel, may store into
 * its variables. So the memory that others can name is copied, and compared in each scan.
 *
 * All calls come in a pause, or under ranges_lock.
 */
#pragma once
#include "roots/cache.h"
#include "thread/mutator.h"

/* Deeper frames cost less through the stack's own cache. */
#define IDLE_FRAMES_LIMIT (32 * KIB)

/* All zero is empty. */
struct idle_source {
	struct root_cache cache;
	size_t first_span, span_count;
	/* It has changed, and was forgotten. Its owner must scan it in this very roots_scan. */
	void (*on_change)(struct idle_source *source);
};

/*
 * One step for a source that could be recorded, with `stillness` as its owner keeps it. Scans it,
 * unless it is settled. The first scan that finds it still only notes that; the second records it.
 */
void idle_scan(struct idle_source *source, enum stillness *stillness,
	       void (*scan)(void *item, void *visitor), void *item, struct root_visitor *visitor);

/* For `scan`, before it reads memory that others may write to. Only a recording takes notice. */
void idle_watch(struct range memory);
/* The same for memory that may go away. */
void idle_watch_warily(struct range memory);
/* The frames from `lowest` up, without the library's own `context` if that lies at their start. */
void idle_watch_frames(const struct context *context, uintptr_t lowest, uintptr_t end);

/* Before the source is scanned in any other way, or its memory goes. */
void idle_forget(struct idle_source *source);

/* In each cached roots_scan, once the sources that have run are forgotten. */
void idle_check(struct root_visitor *visitor);

/* How many scans idle_check has spared, ever. */
uint64_t idle_reuses(void);
