// SPDX-License-Identifier: MIT
/* Suspending one thread: javaxfc.h. */
#include "libgc/internal.h"
#include "os/loader.h"
#include "roots/handover.h"
#include "thread/suspension.h"

/* Under the heap lock. */
static struct mutator *find_attached(pthread_t thread)
{
	for_each_mutator(mutator)
		if (mutator->thread_pointer == thread)
			return mutator;
	return NULL;
}

/* Returns whether there is nothing left to do. */
static bool try_to_suspend(pthread_t thread, bool *has_asked)
{
	struct mutator *mutator = find_attached(thread);

	/* It stops first, or two threads could suspend each other. */
	if (this_mutator.is_suspended && !*has_asked)
		return false;
	if (!mutator && handover_is_starting(thread))
		return false;
	if (!mutator) {
		handover_set_suspended(thread, true);
		return true;
	}
	/* Somebody has resumed it since. */
	if (*has_asked && !mutator->is_suspended)
		return true;

	bool is_sure = suspension_request(mutator);

	*has_asked = mutator->is_suspended;
	return is_sure;
}

EXPORT void GC_suspend_thread(pthread_t thread)
{
	GC_init();
	for (bool has_asked = false;; os_sleep(OS_NAP_NS)) {
		/* So that it comes to a stop only when it has neither lock. */
		suspension_defer();
		world_lock(false);

		bool is_done = try_to_suspend(thread, &has_asked);

		heap_unlock();
		loader_unlock();
		suspension_allow();
		if (is_done)
			return;
	}
}

EXPORT void GC_resume_thread(pthread_t thread)
{
	HOLD_HEAP_LOCK;
	struct mutator *mutator = find_attached(thread);

	if (mutator)
		suspension_end(mutator);
	handover_set_suspended(thread, false);
}

EXPORT int GC_is_thread_suspended(pthread_t thread)
{
	HOLD_HEAP_LOCK;
	const struct mutator *mutator = find_attached(thread);

	return mutator ? (int)mutator->is_suspended : handover_is_suspended(thread);
}
