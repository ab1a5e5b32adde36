/* SPDX-License-Identifier: MIT */
/* A soak is a series of cases. Each is drawn from its seed, and runs in a process of its own. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum fault {
	FAULT_MMAP,
	FAULT_MREMAP,
	FAULT_MADVISE,
	FAULT_IOCTL,
	FAULT_MALLOC,
	FAULT_THREAD,
	FAULT_KINDS
};

enum { MOST_IDLE_THREADS = 40, MOST_FIBERS = 200 };

struct plan {
	uint64_t seed;
	const char *collector, *barrier;
	char options[512];
	unsigned int threads, steps; /* steps of each thread */
	unsigned int turns_per_cycle, turns_per_fork; /* 0: never */
	unsigned int edens_per_unmarked; /* that sticky promotes, besides its own choice; 0: none */
	unsigned int chain_length; /* the longest that a keepsake has */
	unsigned int idle_threads, fibers;
	size_t range_size; /* 0: no large root ranges */
	bool has_deep_stacks;
	unsigned int calls_per_fault[FAULT_KINDS]; /* 0: none */
	bool is_solo, has_faults_at_start, is_unprivileged, forbids_system_calls;
};

struct plan plan_draw(uint64_t seed, unsigned int steps, bool is_solo);

enum count {
	COUNT_TURNS,
	COUNT_TURNS_BESIDE_YOUNG,
	COUNT_YOUNG,
	COUNT_UNMARKED,
	COUNT_FULL,
	COUNT_CYCLES,
	COUNT_RELOCATED_CONCURRENTLY,
	COUNT_RELOCATED_IN_PAUSES,
	COUNT_READ_TRAPS,
	COUNT_STALLS,
	COUNT_FORKS,
	COUNT_VISITORS,
	COUNT_WAKEUPS,
	COUNT_FIBER_TURNS,
	COUNT_ROOT_STORES,
	COUNT_SYSTEM_CALLS,
	COUNT_CLEARED,
	COUNT_TAKEN_BACK,
	COUNT_FINALIZED,
	COUNT_UNLOADED,
	COUNT_REFUSED_STARTS,
	COUNT_REFUSED_CALLS,
	COUNT_REFUSED_ALLOCATIONS,
	COUNT_FAULTS, /* one for each kind */
	COUNTS = COUNT_FAULTS + FAULT_KINDS
};

/* Shared by all processes of a soak. */
extern struct tally {
	uint64_t counts[COUNTS];
	pid_t forked; /* the running case's child, if it has one */
	bool time_is_up; /* for the running case */
} * tally;

static inline void count_up(enum count count, uint64_t amount)
{
	__atomic_add_fetch(&tally->counts[count], amount, __ATOMIC_RELAXED);
}

/* Does not return: the process ends with status 0 if all was well. */
__attribute__((noreturn)) void case_run(const struct plan *plan);
/* The calling thread has got the memory that it needed. */
void case_end_shortage(void);

/* From now on the library's calls fail as planned; with NULL, no longer. */
void faults_inject(const struct plan *plan);
void faults_spare_thread(bool spared);

/* Long-lived objects, and all kinds of reference to them. Any thread may take a step. */
void keepsakes_open(const struct plan *plan);
void keepsakes_step(uint64_t *random);
void keepsakes_check(void);

/* Idle threads, parked fibers and large ranges, which hold objects. The check comes last. */
void holders_open(const struct plan *plan);
void holders_step(uint64_t *random);
void holders_check(void);

void summary_add(const struct plan *plan);
void summary_print(void);
