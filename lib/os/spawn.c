// SPDX-License-Identifier: MIT
#include "os/spawn.h"

#include "os/libc.h"
#include "os/os.h"
#include "os/tls.h"

#include <dlfcn.h>
#include <signal.h>

USES_LIBC(pthread_create)
USES_LIBC(pthread_join)

/* The manual promises half of it to the program's functions that run on workers. */
#define SMALL_STACK (512 * KIB)

/* Not from malloc: a thread's first call of free would reserve an arena of 64 MiB for it. */
struct launch {
	void *(*start)(void *);
	void *argument;
};

/*
 * glibc ends the process when this count falls to 0. Our threads are left out of it, or a program
 * whose main thread calls pthread_exit would never end.
 */
static unsigned int *living_threads;
static size_t thread_locals_size;

__attribute__((constructor(101))) static void ask_the_loader(void)
{
	living_threads = dlsym(RTLD_DEFAULT, "__nptl_nthreads");
	thread_locals_size = tls_static_size();
}

static void count_threads(int change)
{
	if (living_threads)
		__atomic_add_fetch(living_threads, change, __ATOMIC_SEQ_CST);
}

static void *run(void *data)
{
	struct launch *launch = data;
	void *result = launch->start(launch->argument);

	os_unmap(launch, sizeof(*launch));
	count_threads(1);
	return result;
}

int os_spawn(pthread_t *thread, void *(*start)(void *), void *argument, enum os_stack stack)
{
	struct launch *launch = os_map(sizeof(*launch));
	pthread_attr_t attributes;
	pthread_t detached;
	sigset_t all;

	if (!launch)
		return ENOMEM;
	*launch = (struct launch){ start, argument };
	sigfillset(&all);
	/* Workers write to the heap, where barrier=mprotect makes them fault. */
	sigdelset(&all, SIGSEGV);
	pthread_attr_init(&attributes);
	if (!thread)
		pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	if (stack == OS_SMALL_STACK)
		pthread_attr_setstacksize(&attributes,
					  align_up(SMALL_STACK + thread_locals_size, OS_PAGE_SIZE));

	int error = pthread_attr_setsigmask_np(&attributes, &all);

	if (!error)
		error = LIBC(pthread_create)(thread ?: &detached, &attributes, run, launch);
	pthread_attr_destroy(&attributes);
	if (error)
		os_unmap(launch, sizeof(*launch));
	else
		count_threads(-1);
	return error;
}

void os_join(pthread_t thread)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	LIBC(pthread_join)(thread, NULL);
	pthread_setcancelstate(cancel_state, NULL);
}
