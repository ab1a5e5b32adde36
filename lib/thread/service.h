/* SPDX-License-Identifier: MIT */
/*
 * Work for a thread of the library that is started when it is wanted, ends when it has been idle
 * for a while, and is gone in the child of a fork. The thread is as os_spawn makes it.
 */
#pragma once
#include "base/base.h"
#include "os/spawn.h"

struct service {
	const char *name; /* of the thread */
	/*
	 * Works until nothing is left, and calls service_rest. No wake is lost if it finds that out
	 * and rests under the lock that guards the work.
	 */
	void (*run)(struct service *service);
	void (*run_without_thread)(void); /* optional: on the waker, if no thread can be had */
	uint64_t idle_ns;
	enum os_stack stack;
	bool is_expected; /* a pause is coming that will reserve it */
	uint32_t state;
};

/*
 * Makes it busy, unless it is. Returns false if no thread can be had, as under the loader's lock; a
 * later call tries again. Unless the service is reserved, the caller does not hold the heap lock.
 */
bool service_wake(struct service *service);
void service_rest(struct service *service);
bool service_is_busy(const struct service *service);
/* Returns once it is not busy, and has acquired its work. */
void service_await(struct service *service);

/* A pause cannot start a thread, so this starts an idle one if the service is expected. */
void service_prepare(struct service *service);
/* In a pause: returns whether it has an idle thread. If so, wake it or let it rest. */
bool service_reserve(struct service *service);

void services_fork_child(void);
