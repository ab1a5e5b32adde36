/* SPDX-License-Identifier: MIT */
/*
 * What collectors report, for the log, the counters and the probes. Names, causes, phases and
 * spaces are data: static strings in HotSpot's words. Calls are made under the heap lock unless
 * noted, never block, and take no lock that a stopped thread may hold.
 */
#pragma once
#include <pagegc/barrier.h>

#include "event/dialect.h"

#include <sys/types.h>

/* The column of jstat's that a space is counted in. */
enum space_role { SPACE_EDEN, SPACE_SURVIVOR_0, SPACE_SURVIVOR_1, SPACE_OLD, SPACE_META };

enum { MAX_SPACES = 8, AGE_COUNT = 16 };

struct space_usage {
	const char *name;
	enum space_role role;
	size_t used, capacity;
};

/* Its spaces are always those that event_heap_ready was given, in that order. */
struct heap_usage {
	size_t used, capacity; /* of the whole heap, without metaspace */
	size_t space_count;
	struct space_usage spaces[MAX_SPACES];
};

/* What the barrier has cost so far. Every field is a uint64_t that only grows. */
struct barrier_usage {
	pgc_barrier_counters counters;
	uint64_t scan_ns; /* of cards, by young collections; a sum over the workers */
	/* The audit's findings at each harvest. */
	uint64_t cards_written; /* their contents had changed */
	uint64_t cards_missed; /* of those: not reported */
	uint64_t cards_unaudited; /* reported, with no checksum to compare */
};

enum pause_kind { PAUSE_YOUNG, PAUSE_FULL, PAUSE_OF_CONCURRENT_CYCLE };

struct heap_description {
	const char *collector, *barrier;
	size_t heap_min, heap_max, region_size;
	unsigned int workers;
	const char *title; /* HotSpot's, if any: readers of its logs choose their parser by it */
	enum log_dialect dialect;
};

/* Starts the log, as `options` say. Returns 0, or -1 through fail(). It may be called again. */
int event_init(void);
/* The last step of pgc_init. */
void event_heap_ready(const struct heap_description *description, const struct heap_usage *usage);
void event_fork_child(void);

/*
 * A line of the log; `tags` is as "gc,init". Any thread may call it, with or without the lock.
 * Tags other than "gc" and "gc,init" show from log-detail=phases on. %m takes a lock: avoid it.
 */
__attribute__((format(printf, 2, 3))) void event_note(const char *tags, const char *format, ...);

/*
 * One stop of the world is one pause: begin, world_stopped, its phases, resuming, end. A pause
 * lasts from begin to resuming; the work of reporting it is left to `end`, when threads run again.
 * Phases may nest, and end before resuming. `cause` may be NULL.
 */
void event_pause_begin(enum pause_kind kind, const char *name, const char *cause);
void event_world_stopped(pid_t last_thread, const struct heap_usage *before);
void event_phase_begin(const char *name);
void event_phase_end(void);
void event_workers(unsigned int used);
void event_ages(unsigned int threshold, unsigned int max_threshold, size_t desired_survivor_size,
		const size_t bytes_by_age[AGE_COUNT]);
void event_barrier_usage(const struct barrier_usage *usage);
void event_resuming(const struct heap_usage *after);
void event_pause_end(void);

#define PHASE(name, work)                \
	do {                             \
		event_phase_begin(name); \
		work;                    \
		event_phase_end();       \
	} while (0)

/* Between pauses, as memory is handed out. */
void event_usage(const struct heap_usage *usage);

/* On a worker thread, without the lock, around its share of a pause. */
void event_worker_begin(void);
void event_worker_end(void);

/*
 * A stall holds up one thread, because the program has outrun the concurrent work: the thread
 * sleeps, does that work, or waits for one that does. Pauses within it add nothing to its length.
 * These three need no lock. Stalls do not nest: the first begin and the first end count.
 */
void event_stall_begin(void);
/* For a wait that is a stall only if some thread assists before it ends. */
void event_stall_may_begin(void);
void event_stall_end(void);
/* This thread has done concurrent work for so long, and kept the others from the heap lock. */
void event_assisted(uint64_t ns);

/* After each pause, for a tracer that may have come late: faults here are the barrier's. */
void event_heap_range(struct range range);
/* In a signal handler, without the lock: it has served this thread's last fault. */
void event_fault_served(const void *address);

/* From any thread, without the lock: objects have moved, beside the program or in a pause. */
void event_relocated(size_t bytes, bool concurrently);

/* From any thread, without the lock: a wait for a revoked page has ended. `thread` may be 0. */
void event_barrier_waited(pid_t thread, const void *address, uint64_t ns);

/*
 * Around a concurrent cycle, of which there is one at a time, and around each of its phases that
 * run beside the program, which do not nest. No lock is needed. The cycle's number in the log is
 * also that of its pauses of kind PAUSE_OF_CONCURRENT_CYCLE that have no cause. A forked child is
 * in no cycle.
 */
void event_cycle_begin(const char *name);
void event_cycle_end(void);
void event_concurrent_begin(const char *name);
void event_concurrent_end(void);

/*
 * The pause that has just ended has begun a young collection, which goes on beside the program.
 * Its phases have that pause's number. Until it ends, no pause is a cycle's.
 */
void event_young_begin(void);
/* One of its phases is over. No lock is needed. */
void event_young_phase(const char *name, uint64_t ns);
void event_young_end(void);
