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

struct idle_source;

/* Threads, or fibers. */
struct idle_kind {
	void (*scan)(struct idle_source *source, struct root_visitor *visitor);
	/* Whether it is parked, and its scan reads nothing that may change but what is watched. */
	bool (*may_settle)(struct idle_source *source);
	void (*watch)(struct idle_source *source);
	/* Another thread has changed it, and it is forgotten. This very roots_scan must scan it. */
	void (*on_change)(struct idle_source *source);
};

/* All zero is empty. */
struct idle_source {
	struct root_cache cache;
	const struct idle_kind *kind;
	size_t first_span, span_count;
	size_t guesses; /* how many of its first words idle_guess has reported */
	uint64_t recorded_in; /* a value of roots_epoch */
	bool is_restless; /* its last record was never used, so the next waits for a second scan */
};

/* Scans the source unless it is settled, and settles it if it can. */
void idle_scan(const struct idle_kind *kind, struct idle_source *source, enum stillness *stillness,
	       struct root_visitor *visitor);

/* Before a scan reads memory that others may write to. Only a recording takes notice. */
void idle_watch(struct range memory);
/* The same for memory that may go away. */
void idle_watch_warily(struct range memory);
/* The frames from `lowest` up, without the library's own `context` if that lies at their start. */
void idle_watch_frames(const struct context *context, uintptr_t lowest, uintptr_t end);

/*
 * First in a scan, for memory that is a root only if nobody but the source knows it. That is not
 * watched, and so an uncached scan of a settled source repeats what was recorded.
 */
void idle_guess(struct idle_source *source, bool is_settled,
		void (*scan)(struct idle_source *source, struct root_visitor *visitor),
		struct root_visitor *visitor);

/* Before the source is scanned in any other way, or its memory goes. */
void idle_forget(struct idle_source *source);

/* In each cached roots_scan, once the sources that have run are forgotten. */
void idle_check(struct root_visitor *visitor);

/* How many scans idle_check has spared, ever. */
uint64_t idle_reuses(void);
