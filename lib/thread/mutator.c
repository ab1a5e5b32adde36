// SPDX-License-Identifier: MIT
/* Attaching and detaching threads. */
#include "thread/mutator.h"
#include "os/signals.h"
#include "thread/cursors.h"
#include "thread/stop.h"
#include "thread/stop_signal.h"
#include "thread/suspension.h"

#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

char empty_cursors[CELL_BINS * CELL_CURSOR_SIZE] cache_aligned;
EXPORT __thread struct pgc_buffer pgc_thread_buffer = { .cursors = empty_cursors };
__thread struct mutator this_mutator;
struct mutator *mutators;
struct mutator_hooks mutator_hooks;
__attribute__((weak)) bool attaches_at_load = true;

extern void *__libc_stack_end;

static pthread_key_t exit_key;
static bool has_exit_key;

static void forget(struct mutator *mutator)
{
	ranges_lock();
	if (READ_ONCE(mutator_hooks.forget))
		mutator_hooks.forget(mutator);
	ranges_unlock();
}

void mutators_keep_only_caller(void)
{
	for_each_mutator(mutator)
		if (mutator != &this_mutator)
			forget(mutator);
	mutators = this_mutator.state == MUTATOR_DETACHED ? NULL : &this_mutator;
	this_mutator.next = this_mutator.previous = NULL;
	this_mutator.tid = gettid();
	this_mutator.lender = 0;
	this_mutator.is_lent_for_good = false;
}

void mutator_lend(bool is_for_good)
{
	if (!mutator_is_borrowed())
		WRITE_ONCE(this_mutator.lender, gettid());
	this_mutator.is_lent_for_good |= is_for_good;
}

bool mutator_is_borrowed(void)
{
	pid_t lender = READ_ONCE(this_mutator.lender);

	if (likely(!lender))
		return false;
	if (lender != gettid())
		return true;
	if (!this_mutator.is_lent_for_good)
		WRITE_ONCE(this_mutator.lender, 0);
	return false;
}

int refuse_in_scanner(void)
{
	if (unlikely(this_mutator.in_scanner))
		return fail(EPERM,
			    "a root scanner may call only pgc_scan_range and pgc_scan_value");
	return 0;
}

int mutator_detach(void)
{
	struct mutator *self = &this_mutator;

	if (refuse_in_scanner())
		return -1;
	if (self->blocking)
		return fail(EPERM, "a thread cannot detach inside pgc_blocking");
	if (READ_ONCE(self->state) == MUTATOR_DETACHED)
		return 0;
	HOLD_HEAP_LOCK;
	pgc_thread_buffer = (struct pgc_buffer){ .cursors = empty_cursors };
	if (mutator_hooks.detach)
		mutator_hooks.detach();
	if (mutator_hooks.return_handles)
		mutator_hooks.return_handles();
	forget(self);
	suspension_end(self);
	stop_set_active(false);
	*(self->previous ? &self->previous->next : &mutators) = self->next;
	if (self->next)
		self->next->previous = self->previous;
	WRITE_ONCE(self->state, MUTATOR_DETACHED);
	return 0;
}

static void on_thread_exit(void *mutator)
{
	bool (*hold_keys)(unsigned int) = READ_ONCE(mutator_hooks.hold_keys);
	unsigned int round = ++this_mutator.destructor_rounds;
	bool stays = round < PTHREAD_DESTRUCTOR_ITERATIONS && this_mutator.sees_every_round;

	if (stays || (hold_keys && hold_keys(round)))
		pthread_setspecific(exit_key, mutator);
	if (!stays && mutator_detach() != 0)
		fatal("%s", last_failure());
}

/*
 * glibc runs each round of destructors in the order of their keys. With the highest key ours comes
 * last, so no other destructor runs after the detach, or attaches a thread for good.
 */
static void create_exit_key(void)
{
	pthread_key_t keys[PTHREAD_KEYS_MAX];
	size_t count = 0;

	while (count < ARRAY_SIZE(keys) && pthread_key_create(&keys[count], on_thread_exit) == 0)
		count++;
	if (!count)
		return;
	exit_key = keys[--count];
	has_exit_key = true;
	while (count)
		pthread_key_delete(keys[--count]);
}

/* Returns 0 or an error number. */
static int find_stack(struct mutator *self)
{
	uintptr_t main_top = (uintptr_t)__libc_stack_end;
	struct rlimit limit;

	/* pthread_getattr_np would need /proc. After a fork, any thread may have this id. */
	if (self->tid == getpid() && getrlimit(RLIMIT_STACK, &limit) == 0) {
		struct range stack = { main_top - min_size(limit.rlim_cur, 8 * MIB), main_top };

		self->is_main = range_contains(stack, (uintptr_t)&limit);
		if (self->is_main) {
			self->stack = stack;
			return 0;
		}
	}

	pthread_attr_t attributes;
	int error = pthread_getattr_np(pthread_self(), &attributes);
	void *start;
	size_t size;

	if (error)
		return error;
	pthread_attr_getstack(&attributes, &start, &size);
	pthread_attr_destroy(&attributes);
	self->stack = (struct range){ (uintptr_t)start, (uintptr_t)start + size };
	self->is_main = range_contains(self->stack, main_top);
	return 0;
}

static no_inline int attach(uint64_t held_signals)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct mutator *self = &this_mutator;

	pthread_once(&once, create_exit_key);

	int error = has_exit_key ? pthread_setspecific(exit_key, self) : EAGAIN;

	self->tid = gettid();
	/* A library's thread may attach for each callback, and the search takes system calls. */
	if (error || (!self->stack.end && (error = find_stack(self))))
		return fail(error, "cannot attach this thread: %s", strerror(error));
	self->thread_pointer = (uintptr_t)__builtin_thread_pointer();
	self->buffer = &pgc_thread_buffer;

	HOLD_HEAP_LOCK;
	self->early_mask = stop_signal_unblock() & ~held_signals;
	self->previous = NULL;
	self->next = mutators;
	if (mutators)
		mutators->previous = self;
	mutators = self;
	stop_set_active(true);
	WRITE_ONCE(self->state, MUTATOR_RUNNING);
	return 0;
}

int world_attach(void)
{
	if (refuse_in_scanner())
		return -1;
	if (unlikely(this_mutator.blocking))
		return fail(EPERM, "a function run by pgc_blocking may not allocate or collect");
	return likely(READ_ONCE(this_mutator.state) != MUTATOR_DETACHED) ? 0 : attach(0);
}

int mutator_attach_at_start(uint64_t held_signals)
{
	this_mutator.sees_every_round = true;
	if (READ_ONCE(this_mutator.state) == MUTATOR_DETACHED && attach(held_signals) != 0)
		return -1;
	os_mask_signals(SIG_UNBLOCK, held_signals);
	return 0;
}

/* The main thread may never call the library, and still hold pointers. */
__attribute__((constructor)) static void attach_loading_thread(void)
{
	if (attaches_at_load)
		mutator_attach_at_start(0);
}

void mutator_note_stack(struct range stack)
{
	struct range *inner = &this_mutator.inner_stacks, own = this_mutator.stack;

	if (this_mutator.is_main)
		own.start = min_size(own.start, (uintptr_t)__builtin_frame_address(0));
	if (!range_contains(own, stack.start) || stack.end <= stack.start)
		return;
	inner->start = inner->start ? min_size(inner->start, stack.start) : stack.start;
	inner->end = max_size(inner->end, stack.end);
}
