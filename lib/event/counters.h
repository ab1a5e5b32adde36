/* SPDX-License-Identifier: MIT */
/*
 * The figures that a process shares with `pagegc stat`: one page of a sealed memfd, which a reader
 * finds among the process's descriptors. A change of layout needs a new COUNTERS_VERSION.
 */
#pragma once
#include <pagegc.h>

#include "event/event.h"

#define COUNTERS_FILE_NAME "pagegc-counters"
#define COUNTERS_MAGIC UINT64_C(0x636765676170)

enum { COUNTERS_VERSION = 3, COUNTERS_NAME_SIZE = 48 };
enum { PAUSE_KIND_COUNT = PAUSE_OF_CONCURRENT_CYCLE + 1 };

/* What any thread may count, without the heap lock. */
enum tally_kind {
	TALLY_CYCLES,
	TALLY_CONCURRENT_PHASES,
	TALLY_STALLS,
	TALLY_BARRIER_WAITS,
	TALLY_DROPPED_LINES,
	TALLY_BYTES_MOVED_CONCURRENTLY,
	TALLY_BYTES_MOVED_IN_PAUSES,
	TALLY_KIND_COUNT
};

struct tally {
	uint64_t count, ns;
};

/* Figures that all date from one instant. */
struct reading {
	struct pgc_space_stats heap, spaces[MAX_SPACES];
	uint64_t space_count;
	uint64_t space_roles[MAX_SPACES];
	struct tally pauses[PAUSE_KIND_COUNT];
	struct barrier_usage barrier_usage; /* as of the last pause */
	uint64_t pause_max_ns, heap_max, start_ns;
	char collector[COUNTERS_NAME_SIZE], barrier[COUNTERS_NAME_SIZE];
	char last_cause[COUNTERS_NAME_SIZE], current_cause[COUNTERS_NAME_SIZE]; /* or empty */
	char space_names[MAX_SPACES][COUNTERS_NAME_SIZE];
};

/*
 * Reading `sequence % 2` is whole, and the next is written beside it. So a reader never waits for
 * a writer, even for one that is frozen or that its signal handler interrupted.
 */
struct counters_page {
	uint64_t magic, version;
	uint64_t sequence;
	struct reading readings[2];
	struct tally tallies[TALLY_KIND_COUNT];
};

/*
 * The writer's side, with event_usage and event_barrier_usage. All but counters_tally need the heap
 * lock.
 */
void counters_start(const struct heap_description *description, const struct heap_usage *usage,
		    uint64_t start_ns);
void counters_fork_child(void);
void counters_pause_begin(const char *cause);
void counters_pause_end(enum pause_kind kind, uint64_t ns, const struct heap_usage *after);
void counters_tally(enum tally_kind kind, uint64_t count, uint64_t ns);

/*
 * The reader's side. Returns false if the page changed meanwhile: try again. The names in `stats`
 * point into `reading`. Whatever the page holds, space_count is in range; names may not end.
 */
bool counters_read(const struct counters_page *from, struct reading *reading,
		   struct pgc_stats *stats);
