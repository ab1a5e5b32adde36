// SPDX-License-Identifier: MIT
#include "thread/service.h"

#include "os/loader.h"
#include "os/os.h"
#include "thread/suspension.h"

/* The thread leaves IDLE for ABSENT by compare-and-swap, so either it wins or a waker does. */
enum state { ABSENT, IDLE, RESERVED, BUSY };

/* States are stored with this added. A fork raises it, and so makes every service ABSENT. */
static uint32_t origin;

static enum state state_in(uint32_t word)
{
	return left_of(word, origin);
}

static bool change_state(struct service *service, enum state from, enum state to)
{
	uint32_t word = READ_ONCE(service->state);

	return state_in(word) == from &&
	       compare_exchange(service->state, &word, origin + to, __ATOMIC_ACQ_REL);
}

static void *serve(void *argument)
{
	struct service *service = argument;
	uint64_t idle_since = os_now_ns();

	pthread_setname_np(pthread_self(), service->name);
	for (uint32_t word; state_in(word = load_acquire(service->state)) != ABSENT;) {
		if (state_in(word) == BUSY) {
			service->run(service);
			os_futex_wake_all(&service->state);
			idle_since = os_now_ns();
		} else if (state_in(word) == RESERVED ||
			   os_now_ns() - idle_since < service->idle_ns) {
			os_futex_wait(&service->state, word, service->idle_ns);
		} else if (change_state(service, IDLE, ABSENT)) {
			break;
		}
	}
	return NULL;
}

static bool spawn(struct service *service)
{
	/*
	 * pthread_create waits for any dlopen in progress, and that for the loader's lock. It also
	 * takes locks that a suspended thread may have.
	 */
	if (loader_is_held() || !suspensions_ban())
		return false;

	uintptr_t callers_sp = this_mutator.callers_sp;

	/* It also calls malloc, which may be the program's, with objects in its frames. */
	world_leave_frames(0);

	int error = os_spawn(NULL, serve, service, service->stack);

	world_leave_frames(callers_sp);
	suspensions_lift_ban();
	return !error;
}

bool service_is_busy(const struct service *service)
{
	return state_in(load_acquire(service->state)) == BUSY;
}

static bool set_busy(struct service *service)
{
	enum state before =
		state_in(__atomic_exchange_n(&service->state, origin + BUSY, __ATOMIC_ACQ_REL));

	if (before == IDLE || before == RESERVED)
		os_futex_wake_all(&service->state);
	if (before != ABSENT || spawn(service))
		return true;
	if (service->run_without_thread)
		service->run_without_thread();
	os_publish(&service->state, origin + ABSENT);
	return false;
}

bool service_wake(struct service *service)
{
	if (service_is_busy(service))
		return true;
	/* Other threads count on a busy service to run. */
	suspension_defer();

	bool has_thread = set_busy(service);

	suspension_allow();
	return has_thread;
}

void service_rest(struct service *service)
{
	store_release(service->state, origin + IDLE);
}

void service_await(struct service *service)
{
	os_await_change(&service->state, origin + BUSY, OS_FOREVER);
}

void service_prepare(struct service *service)
{
	if (READ_ONCE(service->is_expected) && change_state(service, ABSENT, RESERVED))
		store_release(service->state, origin + (spawn(service) ? IDLE : ABSENT));
}

bool service_reserve(struct service *service)
{
	WRITE_ONCE(service->is_expected, false);
	return change_state(service, IDLE, RESERVED);
}

void services_fork_child(void)
{
	origin += BUSY + 1;
}
