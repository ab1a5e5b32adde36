// SPDX-License-Identifier: MIT
/*
 * Handlers that are registered first run closest to the fork, and so take their locks last. Ours
 * must come before the program's, which may wait for a thread that allocates or ends, and after
 * those of a replacement for malloc, which is called under our locks.
 */
#include "os/loader.h"
#include "os/os.h"
#include "thread/doorbell.h"
#include "thread/service.h"
#include "thread/stop.h"
#include "thread/suspension.h"

#include <stdlib.h>

/* Both under the heap lock. */
static const struct fork_steps *heap_steps;
static int cancel_state;

void world_on_fork(const struct fork_steps *steps)
{
	HOLD_HEAP_LOCK;
	heap_steps = steps;
}

/*
 * A thread zeroes a new buffer after it has let go of the heap lock, and nobody would finish that
 * in the child. It cannot get another meanwhile, so seeing it idle once is enough.
 */
static void await_buffers(void)
{
	unsigned int steps = 0;

	for_each_mutator(mutator)
		while (mutator != &this_mutator && load_acquire(mutator->buffer->busy))
			os_spin(&steps);
}

static void before_fork(void)
{
	world_lock(true);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	await_buffers();
	if (heap_steps)
		heap_steps->prepare();
	ranges_lock();
}

static void after_fork_in_parent(void)
{
	ranges_unlock();
	if (heap_steps)
		heap_steps->parent();
	pthread_setcancelstate(cancel_state, NULL);
	heap_unlock();
	loader_unlock();
}

static void after_fork_in_child(void)
{
	/* First, since a new thread could reuse the memory of one that is still listed. */
	mutators_keep_only_caller();
	stop_fork_child();
	suspensions_fork_child();
	services_fork_child();
	doorbell_fork_child();
	if (mutator_hooks.fork_child)
		mutator_hooks.fork_child();
	ranges_unlock();
	loader_unlock_in_child();
	if (heap_steps)
		heap_steps->child();
	pthread_setcancelstate(cancel_state, NULL);
	heap_unlock_in_child();
}

/* Threads are tracked from load time, so a fork before pgc_init needs the handlers too. */
__attribute__((constructor(101))) static void register_once(void)
{
	static bool begun;

	/* No pthread_once, because the calls below come back here. */
	if (__atomic_exchange_n(&begun, true, __ATOMIC_RELAXED))
		return;

	/* An allocator registers its own on first use. */
	void *volatile block = malloc(1);

	free(block);
	loader_find_lock();
	if (pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) != 0)
		fatal("no memory for the handlers of fork");
}

void fork_register_before(void (*prepare)(void))
{
	if (loader_map_at(prepare) != loader_map_at(malloc))
		register_once();
}
