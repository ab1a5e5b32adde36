// SPDX-License-Identifier: MIT
#include "base/base.h"
#include "soak/soak.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char *const collectors[] = { "sticky", "serial", "parallel", "cms", "g1", "z" };

static struct {
	const char *barrier;
	unsigned int cases[ARRAY_SIZE(collectors)];
} rows[16];

static unsigned int fewest_threads = UINT32_MAX, most_threads;

static const char *const names[COUNTS] = {
	[COUNT_TURNS] = "turns of 100 steps",
	[COUNT_TURNS_BESIDE_YOUNG] = "turns that ended during a young collection",
	[COUNT_YOUNG] = "young collections",
	[COUNT_UNMARKED] = "edens that sticky promoted unmarked",
	[COUNT_FULL] = "full collections",
	[COUNT_CYCLES] = "concurrent cycles",
	[COUNT_RELOCATED_CONCURRENTLY] = "bytes that z relocated beside the program",
	[COUNT_RELOCATED_IN_PAUSES] = "bytes that z relocated in pauses",
	[COUNT_READ_TRAPS] = "waits at the read barrier",
	[COUNT_STALLS] = "stalls",
	[COUNT_FORKS] = "forked children",
	[COUNT_VISITORS] = "short-lived threads",
	[COUNT_WAKEUPS] = "idle threads woken",
	[COUNT_FIBER_TURNS] = "fibers resumed",
	[COUNT_ROOT_STORES] = "stores in their frames, and in large root ranges",
	[COUNT_SYSTEM_CALLS] = "pointers that the kernel stored",
	[COUNT_CLEARED] = "references found cleared",
	[COUNT_TAKEN_BACK] = "objects taken back through a reference",
	[COUNT_FINALIZED] = "finalizers run",
	[COUNT_UNLOADED] = "loaders unloaded",
	[COUNT_REFUSED_STARTS] = "calls of pgc_init that failed, and were repeated",
	[COUNT_REFUSED_CALLS] = "other calls that failed",
	[COUNT_REFUSED_ALLOCATIONS] = "allocations that failed, and were repeated",
	[COUNT_FAULTS + FAULT_MMAP] = "injected failures of mmap",
	[COUNT_FAULTS + FAULT_MREMAP] = "injected failures of mremap",
	[COUNT_FAULTS + FAULT_MADVISE] = "injected failures of madvise",
	[COUNT_FAULTS + FAULT_IOCTL] = "injected failures of ioctl",
	[COUNT_FAULTS + FAULT_MALLOC] = "injected failures of malloc",
	[COUNT_FAULTS + FAULT_THREAD] = "injected failures of thread creation",
};

void summary_add(const struct plan *plan)
{
	size_t row = 0;

	while (rows[row].barrier && strcmp(rows[row].barrier, plan->barrier) != 0)
		row++;
	rows[row].barrier = plan->barrier;
	for (size_t i = 0; i < ARRAY_SIZE(collectors); i++)
		rows[row].cases[i] += !strcmp(collectors[i], plan->collector);
	fewest_threads = min_size(fewest_threads, plan->threads);
	most_threads = max_size(most_threads, plan->threads);
}

static void print_pairs(void)
{
	printf("%-10s", "Cases");
	for (size_t i = 0; i < ARRAY_SIZE(collectors); i++)
		printf("%9s", collectors[i]);
	for (size_t row = 0; rows[row].barrier; row++) {
		printf("\n%-10s", rows[row].barrier);
		for (size_t i = 0; i < ARRAY_SIZE(collectors); i++)
			printf("%9u", rows[row].cases[i]);
	}
	printf("\nwith %u to %u threads, and\n", fewest_threads, most_threads);
}

void summary_print(void)
{
	print_pairs();
	for (size_t i = 0; i < COUNTS; i++)
		printf("%14" PRIu64 " %s\n", tally->counts[i], names[i]);
}
