// SPDX-License-Identifier: MIT
#include "api/finalizers.h"
#include "api/descriptor_pressure.h"
#include "api/objects.h"
#include "base/options.h"
#include "thread/service.h"

#include <stdlib.h>

/* A finalizer that takes longer may be waiting for the thread that waits for it. */
#define PATIENCE_NS (500 * NS_PER_MS)

/* All under the heap lock. */
static struct {
	struct pgc_queue *due;
	struct loader *unloaded; /* their callbacks are due */
} finalizers;

static void run_on_own_thread(struct service *self);

/* It ends when none is due, so an idle program has no such thread. */
static struct service thread = { "pagegc-final", run_on_own_thread, .stack = OS_FULL_STACK };

static bool has_due(void)
{
	struct pgc_queue *due = READ_ONCE(finalizers.due);

	return (due && READ_ONCE(due->first)) || READ_ONCE(finalizers.unloaded);
}

static bool are_pending(void)
{
	return has_due() || finalizers_are_running();
}

static bool prompt_thread(void)
{
	finalizers_poll();
	return service_is_busy(&thread);
}

static const struct finalizer_runner runner = { prompt_thread, are_pending };

static struct pgc_queue *due_queue(const char *call)
{
	struct pgc_queue *due = load_acquire(finalizers.due), *none = NULL;

	if (!due && (due = new_own_object(call, TYPE_QUEUE)) &&
	    !__atomic_compare_exchange_n(&finalizers.due, &none, due, false, __ATOMIC_ACQ_REL,
					 __ATOMIC_ACQUIRE))
		return none;
	return due;
}

pgc_finalizer *pgc_finalizer_new(void *object, void (*finalize)(void *object, void *data),
				 void *data)
{
	if (!finalize)
		return fail_null(EINVAL, "%s: the function is NULL", __func__);

	struct pgc_queue *due = due_queue(__func__);
	pgc_handle *handle = due ? pgc_handle_new(NULL) : NULL;
	struct pgc_ref *ref =
		!handle ? NULL :
			  reference_new(__func__, &(struct pgc_ref){ .queue = due,
								     .data = data,
								     .referent = (uintptr_t)object,
								     .finalize = finalize,
								     .handle = handle,
								     .kind = REF_FINAL });

	if (ref)
		SET_SLOT(*(void **)handle, ref);
	else
		pgc_handle_free(handle);
	if (ref && descriptors_are_low() && !is_in_finalizer())
		descriptors_relieve(&runner);
	/* Or it could be due before it is rooted. */
	PGC_KEEP_ALIVE(object);
	return (pgc_finalizer *)ref;
}

/* Under the heap lock. Empties the finalizer, and returns what it held. */
static struct pgc_ref take_finalizer(struct pgc_ref *ref)
{
	struct pgc_ref held = *ref;

	ref->data = ref->revived = ref->handle = NULL;
	ref->finalize = NULL;
	WRITE_ONCE(ref->referent, 0);
	return held;
}

bool pgc_finalizer_cancel(pgc_finalizer *finalizer)
{
	struct pgc_ref *ref = (struct pgc_ref *)finalizer;

	if (!is_own_object(__func__, ref, TYPE_REF))
		return false;
	if (ref->kind < REF_FINAL)
		return !fail(EINVAL, "%s: %p is a reference, not a finalizer", __func__,
			     (void *)ref);
	heap_lock();

	pgc_handle *handle = take_finalizer(ref).handle;

	heap_unlock();
	pgc_handle_free(handle);
	return handle;
}

static void free_dead_loaders(void)
{
	while (metaspace_has_dead()) {
		HOLD_HEAP_LOCK;
		struct loader *loader = metaspace_free_retired();

		if (loader && loader->unload) {
			loader->next = finalizers.unloaded;
			WRITE_ONCE(finalizers.unloaded, loader);
		} else {
			free(loader);
		}
	}
}

static void finalize_object(void *finalizer, void *data)
{
	const struct pgc_ref *held = finalizer;

	pgc_handle_free(held->handle);
	if (held->finalize)
		held->finalize(held->revived, data);
}

static void unload(void *loader, void *data)
{
	((struct loader *)loader)->unload(data);
	free(loader);
}

/* Under the heap lock, which it lets go of meanwhile. Its frame must not outlive the call. */
static no_inline bool run_one(void)
{
	struct pgc_ref *ref = finalizers.due ? references_dequeue(finalizers.due) : NULL;

	if (ref) {
		struct pgc_ref held = take_finalizer(ref);

		finalizer_call(finalize_object, &held, held.data, has_due);
		return held.finalize;
	}

	struct loader *loader = finalizers.unloaded;

	WRITE_ONCE(finalizers.unloaded, loader->next);
	finalizer_call(unload, loader, loader->data, has_due);
	return true;
}

size_t pgc_run_finalizers(void)
{
	size_t count = 0;

	if (attach_to_heap(__func__))
		return 0;
	free_dead_loaders();
	heap_lock();
	while (has_due() || (finalizers_are_running() && !is_in_finalizer()))
		if (has_due())
			count += run_one();
		else
			finalizers_await_progress(PATIENCE_NS);
	heap_unlock();
	return count;
}

static void run_on_own_thread(struct service *self)
{
	bool is_attached = pgc_thread_attach() == 0;

	heap_lock();
	while (is_attached && has_due())
		run_one();
	service_rest(self);
	heap_unlock();
	pgc_thread_detach();
}

void finalizers_poll(void)
{
	KEEP_ERRNO;

	free_dead_loaders();
	/* If no thread can be had, a later call tries again. */
	if (options.finalizer_thread && has_due())
		service_wake(&thread);
}

uint32_t finalizers_catch_up(void)
{
	if (service_is_busy(&thread) && !is_in_finalizer())
		finalizers_await(are_pending, PATIENCE_NS, OS_FOREVER);
	return finalizers_finished();
}
