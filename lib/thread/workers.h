/* SPDX-License-Identifier: MIT */
/*
 * The threads that help the collecting thread, in a pause or in a background slice.
 *
 * A helper takes part in a job only if it arrives before the collecting thread is through, so a
 * helper without a CPU delays nobody. A job must therefore be right for any set of helpers.
 */
#pragma once
#include "os/spinlock.h"

struct region;

enum { MAX_WORKERS = 256 };

/* `count` includes the collecting thread, which is worker 0. */
void workers_init(unsigned int count);
unsigned int workers_count(void);

/* Starts the helpers that are missing, as far as it can. The caller holds no lock. */
void workers_start(void);

/* Until they are dismissed, `count` workers wait for jobs without sleeping. */
void workers_wake(unsigned int count, bool in_pause);
void workers_dismiss(void);
/* That count. If it is 1, no helper takes part in a job; otherwise any may that is awake. */
unsigned int workers_awake(void);

/* After a pause: has a helper touch the regions that regions_expect_growth has picked. */
void workers_prefault(void);

/* Returns when every worker that began the job has finished it. Orders memory both ways. */
void workers_run(void (*job)(unsigned int worker, void *argument), void *argument);

/* Visits the regions of some kinds in address order, over as many slices as that takes. */
struct region_walk {
	struct region *next; /* heap.regions at first */
	unsigned int kinds;
	void (*visit)(struct region *region);
};

/* Both return false if they had to yield. After the second returns true, the walk stays done. */
bool region_walk_alone(struct region_walk *walk);
bool workers_walk(struct region_walk *walk);
/* A whole walk, in a pause. */
void workers_each_region(unsigned int kinds, void (*visit)(struct region *region));

/* An idle worker prefaults, and a change of mappings would wait for that in the kernel. */
extern struct spinlock workers_prefault_lock;

void workers_fork_child(void);
