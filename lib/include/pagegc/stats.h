/* SPDX-License-Identifier: MIT */
/* The collector's figures. Included by <pagegc.h>. */
#ifndef PAGEGC_STATS_H
#define PAGEGC_STATS_H
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct pgc_stats {
	const char *collector, *barrier;
	uint64_t young_collections, full_collections;
	uint64_t pauses, pause_total_ns, pause_max_ns;
	uint64_t heap_used, heap_capacity, heap_max;
};

/* Returns 0, or -1 before pgc_init. */
int pgc_get_stats(struct pgc_stats *stats);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
