// SPDX-License-Identifier: MIT
#include "thread/workers.h"
#include "event/event.h"
#include "heap/prefault.h"
#include "heap/regions.h"
#include "thread/background.h"

#include <string.h>

#define IDLE_LIFETIME_NS (2 * NS_PER_SECOND)

/* gang.door: the job's number, whether it may still be joined, and how many helpers are in it. */
#define DOOR_OPEN (UINT64_C(1) << 31)
#define DOOR_INSIDE (DOOR_OPEN - 1)
#define DOOR_JOB_SHIFT 32

struct spinlock workers_prefault_lock;

static unsigned int worker_count = 1;
/* They all sleep on gang.shift, and so count as busy for as long as they live. */
static struct service *helpers;

static struct {
	uint32_t shift; /* odd while helpers are wanted */
	unsigned int wanted;
	int wakers_cpu;
	bool in_pause;
	uint64_t door;
	void (*job)(unsigned int worker, void *argument);
	void *argument;
} cache_aligned gang;

unsigned int workers_count(void)
{
	return worker_count;
}

static void serve_shift(unsigned int worker, uint32_t shift)
{
	bool in_pause = READ_ONCE(gang.in_pause);
	uint64_t last_job = UINT64_MAX;
	unsigned int steps = 0, naps = 0;

	while (READ_ONCE(gang.shift) == shift && os_should_nap(READ_ONCE(gang.wakers_cpu), &naps))
		os_sleep(OS_NAP_NS);
	if (in_pause)
		event_worker_begin();
	while (READ_ONCE(gang.shift) == shift) {
		uint64_t door = READ_ONCE(gang.door);

		/* Acquire pairs with the opening, and release with the wait for the job's end. */
		if (!(door & DOOR_OPEN) || door >> DOOR_JOB_SHIFT == last_job ||
		    !compare_exchange(gang.door, &door, door + 1, __ATOMIC_ACQUIRE)) {
			os_spin(&steps);
			continue;
		}
		last_job = door >> DOOR_JOB_SHIFT;
		gang.job(worker, gang.argument);
		__atomic_fetch_sub(&gang.door, 1, __ATOMIC_RELEASE);
		steps = 0;
	}
	if (in_pause)
		event_worker_end();
}

static bool prefault_one(void)
{
	unsigned int naps = 0;

	if (!prefault_has_work())
		return false;
	while (os_should_nap(READ_ONCE(gang.wakers_cpu), &naps))
		os_sleep(OS_NAP_NS);
	spin_lock(&workers_prefault_lock);

	bool has_worked = prefault_next();

	spin_unlock(&workers_prefault_lock);
	return has_worked;
}

void workers_prefault(void)
{
	if (prefault_has_work())
		os_futex_wake_all(&gang.shift);
}

static void help(struct service *self)
{
	unsigned int worker = self - helpers;
	uint64_t idle_since = os_now_ns();

	do {
		uint32_t shift = load_acquire(gang.shift);

		if (shift % 2 && worker < READ_ONCE(gang.wanted))
			serve_shift(worker, shift);
		else if (worker != 1 || !prefault_one())
			os_futex_wait(&gang.shift, shift, IDLE_LIFETIME_NS);
		if (READ_ONCE(gang.shift) != shift)
			idle_since = os_now_ns();
	} while (os_now_ns() - idle_since < IDLE_LIFETIME_NS);
	service_rest(self);
}

void workers_init(unsigned int count)
{
	worker_count = count;
	/* Not static data, which every pause scans. Without memory no helper ever starts. */
	helpers = helpers ?: os_map(MAX_WORKERS * sizeof(*helpers));
	for (unsigned int worker = 1; helpers && worker < count; worker++) {
		helpers[worker].name = "pagegc-worker";
		helpers[worker].run = help;
	}
}

void workers_start(void)
{
	service_prepare(&post_pause);
	for (unsigned int worker = 1; helpers && worker < worker_count; worker++)
		if (!service_wake(&helpers[worker]))
			return;
}

void workers_wake(unsigned int count, bool in_pause)
{
	WRITE_ONCE(gang.wanted, count);
	WRITE_ONCE(gang.in_pause, in_pause);
	WRITE_ONCE(gang.wakers_cpu, sched_getcpu());
	store_release(gang.shift, gang.shift + 1);
	if (count > 1)
		os_futex_wake_all(&gang.shift);
}

unsigned int workers_awake(void)
{
	return READ_ONCE(gang.wanted);
}

void workers_dismiss(void)
{
	WRITE_ONCE(gang.shift, gang.shift + gang.shift % 2);
}

void workers_run(void (*job)(unsigned int worker, void *argument), void *argument)
{
	unsigned int steps = 0;

	/* Not even a helper that is late from the last shift may join, since jobs rely on this. */
	if (gang.wanted == 1) {
		job(0, argument);
		return;
	}
	gang.job = job;
	gang.argument = argument;
	__atomic_fetch_add(&gang.door, UINT64_C(1) << DOOR_JOB_SHIFT | DOOR_OPEN, __ATOMIC_RELEASE);
	job(0, argument);
	__atomic_fetch_and(&gang.door, ~DOOR_OPEN, __ATOMIC_RELAXED);
	while (load_acquire(gang.door) & DOOR_INSIDE)
		os_spin(&steps);
}

bool region_walk_alone(struct region_walk *walk)
{
	while (!background_should_yield()) {
		struct region *region = region_claim(&walk->next, walk->kinds);

		if (!region)
			return true;
		walk->visit(region);
	}
	return false;
}

static void walk_job(unsigned int worker, void *walk)
{
	(void)worker;
	region_walk_alone(walk);
}

bool workers_walk(struct region_walk *walk)
{
	if (walk->next)
		workers_run(walk_job, walk);
	if (!background_should_yield())
		walk->next = NULL;
	return !walk->next;
}

void workers_each_region(unsigned int kinds, void (*visit)(struct region *region))
{
	bool is_done = workers_walk(&(struct region_walk){ heap.regions, kinds, visit });

	ASSERT(is_done);
}

void workers_fork_child(void)
{
	memset(&gang, 0, sizeof(gang));
	spin_unlock(&workers_prefault_lock);
}
