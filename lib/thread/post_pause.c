// SPDX-License-Identifier: MIT
#include "thread/post_pause.h"
#include "os/os.h"
#include "thread/world.h"

#define IDLE_LIFETIME_NS (2 * NS_PER_SECOND)

/* The thread leaves IDLE only for ABSENT, by the same compare-and-swap as a claim: one wins. */
enum { ABSENT, STARTING, IDLE, CLAIMED, WORKING };

static struct {
	uint32_t state; /* a futex */
	bool is_wanted;
	void (*job)(void);
} cache_aligned errand;

static bool change_state(uint32_t from, uint32_t to)
{
	return __atomic_compare_exchange_n(&errand.state, &from, to, false, __ATOMIC_ACQ_REL,
					   __ATOMIC_RELAXED);
}

static void *run_tasks(void *unused)
{
	uint64_t idle_since = os_now_ns();

	pthread_setname_np(pthread_self(), "pagegc-errand");
	while (os_now_ns() - idle_since < IDLE_LIFETIME_NS || !change_state(IDLE, ABSENT)) {
		/* Acquire and release carry the pause's work to the job, and the job's onward. */
		uint32_t state = load_acquire(errand.state);

		if (state == WORKING) {
			errand.job();
			store_release(errand.state, IDLE);
			os_futex_wake_all(&errand.state);
			idle_since = os_now_ns();
		} else {
			os_futex_wait(&errand.state, state, IDLE_LIFETIME_NS);
		}
	}
	return unused;
}

void post_pause_expect(void)
{
	WRITE_ONCE(errand.is_wanted, true);
}

void post_pause_start_thread(void)
{
	pthread_t thread;

	if (!READ_ONCE(errand.is_wanted) || !change_state(ABSENT, STARTING))
		return;

	bool started = world_spawn_internal(&thread, run_tasks, NULL) == 0;

	if (started)
		pthread_detach(thread);
	store_release(errand.state, started ? IDLE : ABSENT);
}

bool post_pause_claim(void)
{
	WRITE_ONCE(errand.is_wanted, false);
	return change_state(IDLE, CLAIMED);
}

void post_pause_dispatch(void (*job)(void))
{
	errand.job = job;
	store_release(errand.state, WORKING);
	os_futex_wake_all(&errand.state);
}

void post_pause_dismiss(void)
{
	store_release(errand.state, IDLE);
}

void post_pause_await(void)
{
	while (load_acquire(errand.state) == WORKING)
		os_futex_wait(&errand.state, WORKING, OS_FOREVER);
}

void post_pause_fork_child(void)
{
	errand.state = ABSENT;
}
