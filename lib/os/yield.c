// SPDX-License-Identifier: MIT
#include "os/os.h"

#include <errno.h>

#define SHORTEST_SLEEP_NS (20 * NS_PER_US)

enum { MOST_YIELDS = 1 << 14, SLEEPS_PER_DOUBLING = 4, MOST_DOUBLINGS = 4 };

static bool is_real_time(void)
{
	int saved_errno = errno, policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;

	errno = saved_errno;
	return policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE;
}

/*
 * sched_yield lets no thread of a lower priority run, and under SCHED_DEADLINE gives up the whole
 * period. A priority that is inherited through a mutex does not show, so all sleep in the end.
 */
void os_yield(unsigned int round)
{
	/* Much of a short sleep may go on switching threads. */
	if (is_real_time())
		os_sleep(SHORTEST_SLEEP_NS
			 << min_size(round / SLEEPS_PER_DOUBLING, MOST_DOUBLINGS));
	else if (round >= MOST_YIELDS)
		os_sleep(SHORTEST_SLEEP_NS);
	else
		sched_yield();
}
