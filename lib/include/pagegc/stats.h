/* SPDX-License-Identifier: MIT */
/* The collector's figures. Included by <pagegc.h>. */
#ifndef PAGEGC_STATS_H
#define PAGEGC_STATS_H
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Sizes are in bytes, and times in nanoseconds. */
struct pgc_space_stats {
	uint64_t used, capacity;
};

struct pgc_stats {
	const char *collector, *barrier;
	uint64_t young_collections, full_collections;
	uint64_t pauses, pause_total_ns, pause_max_ns;
	uint64_t heap_used, heap_capacity, heap_max;

	uint64_t young_pause_ns, full_pause_ns;
	uint64_t cycle_pauses, cycle_pause_ns; /* the pauses of concurrent cycles */
	uint64_t concurrent_cycles, concurrent_ns; /* their work beside the program */
	uint64_t stalls, stall_ns; /* threads held up by concurrent work, less pauses */
	uint64_t barrier_waits, barrier_wait_ns; /* waits at the read barrier */
	uint64_t log_lines_dropped;
	uint64_t uptime_ns; /* since pgc_init */
	struct pgc_space_stats eden, survivor[2], old, metaspace;
	uint64_t relocated_concurrently, relocated_in_pauses; /* bytes that z has moved */
};

/* Returns 0, or -1 before pgc_init. Takes no lock. */
int pgc_get_stats(struct pgc_stats *stats);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
