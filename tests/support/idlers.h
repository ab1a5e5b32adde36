/* SPDX-License-Identifier: MIT */
/* What the suites of idle threads share. */
#pragma once
#include "support/bystanders.h"
#include "support/chain.h"
#include "support/marks.h"

#include <pagegc.h>

#include "roots/idle.h"
#include "thread/mutator.h"

#include <unistd.h>

enum { SETTLING_PAUSES = 3 };

static struct mutator *waiter;
static int ends[2];

/* What has died is then overwritten. */
static __attribute__((unused)) no_inline void collect(void (*collection)(void))
{
	scrub_stack();
	collection();
	for (int i = 0; i < 1000; i++)
		new_chain(-1);
}

static inline void settle(void)
{
	for (int i = 0; i < SETTLING_PAUSES; i++)
		collect(pgc_collect_young);
}

static inline bool is_idle(void)
{
	return READ_ONCE(waiter->state) == MUTATOR_IDLE;
}

static inline bool is_running(void)
{
	return !this_mutator.context && this_mutator.active_link;
}

static inline void announce(void)
{
	store_release(waiter, &this_mutator);
}

static inline void await_parking(void)
{
	while (!load_acquire(waiter) || (READ_ONCE(waiter->state) != MUTATOR_PARKED && !is_idle()))
		sched_yield();
}

static inline pthread_t spawn_until_parked(void *(*start)(void *), void *argument)
{
	waiter = NULL;

	pthread_t thread = spawn(start, argument);

	await_parking();
	return thread;
}

static inline pthread_t spawn_until_idle(void *(*start)(void *), void *argument)
{
	pthread_t thread = spawn_until_parked(start, argument);

	/* The call may still write to its caller's frame on the way in. */
	for (int tries = 0; !is_idle() || tries == 0; tries++) {
		CHECK(tries < 100);
		settle();
	}
	return thread;
}

static inline void await_byte(void)
{
	announce();
	CHECK(read(ends[0], &(char){ 0 }, 1) == 1 && is_running());
}

static inline void send_byte(void)
{
	CHECK(write(ends[1], "", 1) == 1);
}

/* Without verify=1, which reads every root anew. */
static inline void run_on_each_collector(void **body)
{
	expect_roots_kept_on_each_collector("heap-max=128m", (void (*)(void)) * body);
}

#define IDLE_TEST(body)                                                  \
	{                                                                \
#body, run_on_each_collector, NULL, NULL, (void *)(body) \
	}
