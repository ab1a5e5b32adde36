// SPDX-License-Identifier: MIT
#include "os/os.h"
#include "os/system_call.h"

#include <limits.h>
#include <linux/futex.h>

#define SHORTEST_SLEEP_NS (20 * NS_PER_US)

enum { MOST_YIELDS = 1 << 14, SLEEPS_PER_DOUBLING = 4, MOST_DOUBLINGS = 4 };

static bool is_real_time(void)
{
	KEEP_ERRNO;
	int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;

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

void os_futex_wait(const uint32_t *word, uint32_t value, uint64_t timeout_ns)
{
	struct timespec timeout = { timeout_ns / NS_PER_SECOND, timeout_ns % NS_PER_SECOND };

	KEEP_ERRNO;
	/* Past the interposer, which would park a thread that is in the middle of a fault. */
	os_system_call(SYS_futex, (long)word, FUTEX_WAIT_PRIVATE, value,
		       timeout_ns == OS_FOREVER ? 0 : (long)&timeout, 0, 0);
}

void os_futex_wake_all(uint32_t *word)
{
	os_system_call(SYS_futex, (long)word, FUTEX_WAKE_PRIVATE, INT_MAX, 0, 0, 0);
}

bool os_await_change(const uint32_t *word, uint32_t value, uint64_t deadline)
{
	while (load_acquire(*word) == value) {
		uint64_t left =
			deadline == OS_FOREVER ? OS_FOREVER : left_of(deadline, os_now_ns());

		if (!left)
			return false;
		os_futex_wait(word, value, left);
	}
	return true;
}

void os_publish(uint32_t *word, uint32_t value)
{
	store_release(*word, value);
	os_futex_wake_all(word);
}

bool os_wait_for_memory(int error, unsigned int *tries)
{
	if ((error != ENOMEM && error != EAGAIN) || ++*tries > 10000)
		return false;
	os_sleep(NS_PER_MS);
	return true;
}

void os_sleep(uint64_t ns)
{
	os_futex_wait(&(uint32_t){ 0 }, 0, ns);
}
