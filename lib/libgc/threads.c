// SPDX-License-Identifier: MIT
/* Registering threads, their stacks, blocking regions, and the wrappers of pthread calls. */
#include "libgc/internal.h"
#include "os/peek.h"
#include "roots/handover.h"
#include "roots/scan.h"
#include "space/cells/cache.h"
#include "thread/stop.h"
#include "thread/workers.h"

#include <dlfcn.h>
#include <signal.h>

struct GC_stack_base {
	void *end;
};

typedef void (*GC_on_thread_event_proc)(int event, void *thread);
typedef void (*GC_sp_corrector_proc)(void **sp, void *thread);

char *GC_stackbottom;
int GC_parallel;

/* Only the caller of GC_init is registered unasked. Another thread may well block every signal. */
bool attaches_at_load = false;

static GC_on_thread_event_proc on_thread_event;
static GC_sp_corrector_proc sp_corrector;
/* It is attached only because it allocates, or because it is running its key destructors. */
static __thread bool is_unregistered;

SETTING(GC_on_thread_event_proc, on_thread_event, on_thread_event)
GETTER(int, GC_get_parallel, READ_ONCE(GC_parallel))
SETTING(GC_sp_corrector_proc, sp_corrector, sp_corrector)

static bool is_attached(void)
{
	return READ_ONCE(this_mutator.state) != MUTATOR_DETACHED;
}

static void attach(void)
{
	if (world_attach() != 0)
		abort_client("%s", last_failure());
}

void enter_heap(void)
{
	if (cell_cache) {
		cell_cache_show();
		/* A stop that was declined need not wait for a second signal. */
		stop_if_asked();
		return;
	}
	GC_init();
	is_unregistered |= !is_attached();
	attach();
	heap_lock();
	bool has_cache = cell_cache_adopt();

	heap_unlock();
	if (!has_cache)
		abort_client("no memory for a thread's allocation cache");
}

void note_main_stack(void)
{
	for_each_mutator(mutator)
		if (mutator->is_main)
			mutator->declared_end = (uintptr_t)GC_stackbottom;
}

/* Where libgc would take the thread's stack to end. */
static uintptr_t stack_bottom(const struct mutator *mutator)
{
	uintptr_t declared = mutator->is_main ? (uintptr_t)GC_stackbottom : mutator->declared_end;

	return declared ? declared : mutator->stack.end;
}

/* A correction can only add to what is scanned in any case. */
void correct_stack_pointers(struct root_visitor *visitor)
{
	GC_sp_corrector_proc correct = GC_get_sp_corrector();

	if (!correct)
		return;
	for_each_mutator(mutator) {
		const uintptr_t found = mutator->context->sp;
		void *sp = (void *)found;

		correct(&sp, (void *)mutator->thread_pointer);

		struct range frames = { (uintptr_t)sp, stack_bottom(mutator) };

		/* All of its own stack is scanned while a thread is on another. */
		if (frames.start == found || frames.start >= frames.end ||
		    (range_contains(mutator->stack, frames.start) && !mutator->is_main &&
		     !range_contains(mutator->stack, found)))
			continue;
		scan_words_warily(os_mapped_tail(frames), visitor);
	}
}

void notify_thread_events(int event)
{
	GC_on_thread_event_proc listener = GC_get_on_thread_event();

	for_each_mutator(mutator)
		if (listener && mutator != &this_mutator && !READ_ONCE(mutator->blocking))
			listener(event, (void *)mutator->thread_pointer);
}

/* Helpers start when a pause needs them. */
EXPORT void GC_start_mark_threads(void)
{
	GC_init();
	WRITE_ONCE(GC_parallel, (int)workers_count() - 1);
}

ALIAS(GC_allow_register_threads, GC_start_mark_threads);

int GC_thread_is_registered(void)
{
	return is_attached() && !is_unregistered;
}

/* The whole of a thread's own stack is scanned, wherever it says that this ends. */
EXPORT int GC_register_my_thread(const struct GC_stack_base *base)
{
	GC_init();
	if (GC_thread_is_registered())
		return GC_DUPLICATE;
	is_unregistered = false;
	WRITE_ONCE(this_mutator.declared_end, (uintptr_t)base->end);
	attach();
	return GC_SUCCESS;
}

EXPORT int GC_unregister_my_thread(void)
{
	if (mutator_detach() != 0)
		abort_client("%s: %s", __func__, last_failure());
	return GC_SUCCESS;
}

EXPORT int GC_get_stack_base(struct GC_stack_base *base)
{
	pthread_attr_t attributes;
	size_t size;

	if (this_mutator.stack.end) {
		base->end = (void *)this_mutator.stack.end;
		return GC_SUCCESS;
	}
	if (pthread_getattr_np(pthread_self(), &attributes) != 0)
		return GC_UNIMPLEMENTED;
	pthread_attr_getstack(&attributes, &base->end, &size);
	pthread_attr_destroy(&attributes);
	base->end = (char *)base->end + size;
	return GC_SUCCESS;
}

EXPORT void *GC_get_my_stackbottom(struct GC_stack_base *base)
{
	base->end = (void *)stack_bottom(&this_mutator);
	return &this_mutator;
}

EXPORT void GC_set_stackbottom(void *handle, const struct GC_stack_base *base)
{
	struct mutator *mutator = handle ? handle : &this_mutator;

	if (mutator->is_main || !has_started)
		GC_stackbottom = base->end;
	WRITE_ONCE(mutator->declared_end, (uintptr_t)base->end);
}

EXPORT void GC_register_altstack(void *stack, GC_word size, void *signal_stack, GC_word signal_size)
{
	struct range range = { (uintptr_t)signal_stack, (uintptr_t)signal_stack + signal_size };

	(void)stack;
	(void)size;
	HOLD_HEAP_LOCK;
	this_mutator.signal_stack = range;
	mutator_note_stack(range);
}

EXPORT void *GC_call_with_stack_base(void *(*function)(struct GC_stack_base *, void *), void *data)
{
	struct GC_stack_base base = { &base };

	return function(&base, data);
}

FORWARD(void *, GC_do_blocking, (GC_fn_type function, void *data), pgc_blocking(function, data))

static void block_again(void *outer)
{
	cursors_hide();
	this_mutator.blocking = true;
	stop_park(outer, NULL);
}

void *GC_call_with_gc_active(GC_fn_type function, void *data)
{
	if (!this_mutator.blocking)
		return function(data);

	void *outer = (void *)this_mutator.context, *result;

	stop_unpark();
	this_mutator.blocking = false;
	pthread_cleanup_push(block_again, outer);
	result = function(data);
	pthread_cleanup_pop(true);
	return result;
}

/* Nothing is scanned, so the loader's lock and the caller's registers are not needed. */
EXPORT void GC_stop_world_external(void)
{
	static const struct context none;

	enter_heap();
	heap_lock();
	this_mutator.context = &none;
	world_stop();
}

EXPORT void GC_start_world_external(void)
{
	world_resume();
	this_mutator.context = NULL;
	heap_unlock();
}

static void unregister_at_end(void **unused)
{
	(void)unused;
	is_unregistered = true;
}

static void *run_thread(void *(*start)(void *), void *argument)
{
	__attribute__((cleanup(unregister_at_end), unused)) void *scope = NULL;

	return start(argument);
}

/* Unlike libgc's, it need not wait for the thread: the argument is a root until that runs. */
EXPORT int GC_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
			     void *(*start)(void *), void *argument)
{
	GC_start_mark_threads();
	return handover_create_thread(thread, attributes,
				      (struct thread_body){ .start = start, .wrapper = run_thread },
				      argument);
}

/* Within this library, the plain names are the interposers of lib/interpose/. */

FORWARD(int, GC_pthread_join, (pthread_t thread, void **result), pthread_join(thread, result))
FORWARD(int, GC_pthread_detach, (pthread_t thread), pthread_detach(thread))
FORWARD(int, GC_pthread_cancel, (pthread_t thread), pthread_cancel(thread))
FORWARD(void, GC_pthread_exit, (void *result), pthread_exit(result))
FORWARD(int, GC_pthread_sigmask, (int how, const sigset_t *set, sigset_t *former),
	pthread_sigmask(how, set, former))
/* Pauses hold the loader's lock, so they need not be held off. */
FORWARD(void *, GC_dlopen, (const char *path, int mode), dlopen(path, mode))
