// SPDX-License-Identifier: MIT
#include "api/finalizers.h"
#include "api/descriptor_pressure.h"
#include "api/init.h"
#include "api/objects.h"
#include "api/references.h"
#include "base/options.h"
#include "os/os.h"
#include "thread/world.h"

#include <errno.h>
#include <stdlib.h>

/* A finalizer that takes longer may be waiting for the thread that waits for it. */
#define PATIENCE_NS (500 * NS_PER_MS)

/* All under the heap lock. */
static struct {
	struct pgc_queue *due;
	struct loader *unloaded; /* their callbacks are due */
	unsigned int running;
	uint32_t finished; /* a futex */
	unsigned int waiters;
	bool has_thread;
} finalizers;

static __thread unsigned int running_here;

static bool has_due(void)
{
	struct pgc_queue *due = READ_ONCE(finalizers.due);

	return (due && READ_ONCE(due->first)) || READ_ONCE(finalizers.unloaded);
}

static bool are_pending(void)
{
	return has_due() || finalizers.running;
}

static bool prompt_thread(void)
{
	finalizers_poll();
	return READ_ONCE(finalizers.has_thread);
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
	if (!finalize) {
		fail(EINVAL, "%s: the function is NULL", __func__);
		return NULL;
	}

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
	if (ref && descriptors_are_low() && !running_here)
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
	if (ref->kind < REF_FINAL) {
		fail(EINVAL, "%s: %p is a reference, not a finalizer", __func__, (void *)ref);
		return false;
	}
	heap_lock();

	pgc_handle *handle = take_finalizer(ref).handle;

	heap_unlock();
	pgc_handle_free(handle);
	return handle;
}

static void free_dead_loaders(void)
{
	while (metaspace_has_dead()) {
		heap_lock();

		struct loader *loader = metaspace_free_retired();

		if (loader && loader->unload) {
			loader->next = finalizers.unloaded;
			WRITE_ONCE(finalizers.unloaded, loader);
		} else {
			free(loader);
		}
		heap_unlock();
	}
}

void finalizers_note_finished(bool is_last)
{
	WRITE_ONCE(finalizers.finished, finalizers.finished + 1);
	if (finalizers.waiters && is_last)
		os_futex_wake_all(&finalizers.finished);
}

/* Under the heap lock, which it lets go of meanwhile. Its frame must not outlive the call. */
static no_inline bool run_one(void)
{
	struct pgc_ref *ref = finalizers.due ? queue_pop(finalizers.due) : NULL;
	struct pgc_ref held = ref ? take_finalizer(ref) : (struct pgc_ref){ 0 };
	struct loader *loader = ref ? NULL : finalizers.unloaded;

	if (loader)
		WRITE_ONCE(finalizers.unloaded, loader->next);
	finalizers.running++;
	running_here++;
	heap_unlock();

	pgc_handle_free(held.handle);
	if (held.finalize)
		held.finalize(held.revived, held.data);
	if (loader)
		loader->unload(loader->data);
	free(loader);

	heap_lock();
	running_here--;
	finalizers.running--;
	finalizers_note_finished(!has_due());
	return held.finalize || loader;
}

/* Under the heap lock, which it lets go of meanwhile. Returns whether any finished. */
static bool await_progress(uint64_t timeout_ns)
{
	uint32_t finished = finalizers.finished;
	uint64_t start = os_now_ns(), left = timeout_ns;

	finalizers.waiters++;
	heap_unlock();
	for (; left && READ_ONCE(finalizers.finished) == finished;
	     left = left_of(timeout_ns, os_now_ns() - start))
		os_futex_wait(&finalizers.finished, finished, left);
	heap_lock();
	finalizers.waiters--;
	return finalizers.finished != finished;
}

size_t pgc_run_finalizers(void)
{
	size_t count = 0;

	if (require_heap(__func__) || world_attach())
		return 0;
	free_dead_loaders();
	heap_lock();
	while (has_due() || (finalizers.running && !running_here))
		if (has_due())
			count += run_one();
		else
			await_progress(PATIENCE_NS);
	heap_unlock();
	return count;
}

/* It ends when none is due, so an idle program has no such thread. */
static void *run_on_own_thread(void *unused)
{
	bool is_attached = pgc_thread_attach() == 0;

	pthread_detach(pthread_self());
	pthread_setname_np(pthread_self(), "pagegc-final");
	heap_lock();
	while (is_attached && has_due())
		run_one();
	WRITE_ONCE(finalizers.has_thread, false);
	heap_unlock();
	pgc_thread_detach();
	return unused;
}

void finalizers_poll(void)
{
	int saved_errno = errno;
	pthread_t thread;

	free_dead_loaders();
	/* If no thread can be had, a later call tries again. */
	if (options.finalizer_thread && has_due() && !READ_ONCE(finalizers.has_thread) &&
	    !__atomic_exchange_n(&finalizers.has_thread, true, __ATOMIC_RELAXED) &&
	    world_spawn_with_full_stack(&thread, run_on_own_thread, NULL))
		WRITE_ONCE(finalizers.has_thread, false);
	errno = saved_errno;
}

uint32_t finalizers_finished(void)
{
	return READ_ONCE(finalizers.finished);
}

bool finalizers_await(bool (*is_any_left)(void), uint64_t patience_ns, uint64_t deadline)
{
	bool is_getting_on = true;

	heap_lock();
	while (is_getting_on && is_any_left() && os_now_ns() < deadline)
		is_getting_on = await_progress(patience_ns);
	heap_unlock();
	return is_getting_on;
}

uint32_t finalizers_catch_up(void)
{
	if (READ_ONCE(finalizers.has_thread) && !running_here)
		finalizers_await(are_pending, PATIENCE_NS, OS_FOREVER);
	return finalizers_finished();
}

void finalizers_fork_child(void)
{
	finalizers.running = running_here;
	finalizers.waiters = 0;
	finalizers.has_thread = false;
	descriptors_fork_child();
}
