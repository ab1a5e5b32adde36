// SPDX-License-Identifier: MIT
#include "thread/suspension.h"
#include "os/loader.h"
#include "os/os.h"
#include "os/signals.h"
#include "thread/resume.h"
#include "thread/stop.h"
#include "thread/stop_signal.h"

/* Each side raises its count and then reads the other's, so at least one of them gives way. */
static unsigned int suspended; /* changes under the heap lock */
static unsigned int bans;

static bool raise_unless(unsigned int *count, const unsigned int *other)
{
	if (READ_ONCE(*other))
		return false;
	__atomic_add_fetch(count, 1, __ATOMIC_SEQ_CST);
	if (!__atomic_load_n(other, __ATOMIC_SEQ_CST))
		return true;
	__atomic_sub_fetch(count, 1, __ATOMIC_RELAXED);
	return false;
}

/* No handler of the program's runs then, and the thread is not cancelled. */
static uint64_t admit_only_stops(void)
{
	return os_mask_signals(SIG_SETMASK,
			       stop_signal_spare(stop_signal_blockable() & ~OS_URGENT_SIGNALS));
}

static void sleep_while_suspended(void)
{
	/* With a context it is parked, or about to park or to run, when a signal can stop it. */
	const bool parks = !READ_ONCE(this_mutator.context);
	struct context context;

	if (parks) {
		context_capture(&context);
		stop_park(&context, NULL);
	}
	os_await_change(&this_mutator.is_suspended, true, OS_FOREVER);
	if (parks)
		stop_unpark();
}

void suspension_sit_out(void)
{
	volatile struct mutator *self = &this_mutator;
	KEEP_ERRNO;

	if (self->deferrals || self->sits_out || READ_ONCE(pgc_thread_buffer.busy) ||
	    loader_is_held())
		return;

	/* A ring that cuts this sleep must not repeat the wait that a handler has interrupted. */
	struct disturbance disturbance = wait_disturbance;
	uint64_t mask = admit_only_stops();

	loader_wake_waiters();
	/* A handler or a requester that finds `sits_out` set leaves a new request to this loop. */
	do {
		self->sits_out = true;
		sleep_while_suspended();
		self->sits_out = false;
		/* A requester sets the flag and then reads `sits_out`: one of us sees the other. */
		__atomic_thread_fence(__ATOMIC_SEQ_CST);
	} while (self->is_suspended);
	/* First, since a handler of the program's that is pending must still end that wait. */
	wait_disturbance = disturbance;
	os_mask_signals(SIG_SETMASK, mask);
}

void suspension_interrupt_wait(void *ucontext)
{
	if (!READ_ONCE(this_mutator.context))
		return;

	struct context context;

	context_from_signal(&context, ucontext);
	wait_note_ring(wait_disturbance, &context, errno);
	suspension_check();
}

/*
 * While the thread is held it is not busy, and the caller has the loader's lock. It sees the flag
 * on its way out, by the release and acquire of its state.
 */
bool suspension_request(struct mutator *mutator)
{
	if (!mutator->is_suspended && !raise_unless(&suspended, &bans))
		return false;
	__atomic_store_n(&mutator->is_suspended, true, __ATOMIC_SEQ_CST);
	if (mutator == &this_mutator)
		return true;

	uint64_t mask = admit_only_stops();
	bool was_parked = !stop_one(mutator), defers = READ_ONCE(mutator->deferrals);
	/* A wait that went on could take a semaphore, a file's lock or data, and sleep with it. */
	bool waits = was_parked && !READ_ONCE(mutator->blocking) &&
		     !__atomic_load_n(&mutator->sits_out, __ATOMIC_SEQ_CST);

	stop_release_one(mutator);
	if (waits && !defers)
		stop_interrupt(mutator);
	os_mask_signals(SIG_SETMASK, mask);
	return !waits && !defers;
}

void suspension_end(struct mutator *mutator)
{
	if (!mutator->is_suspended)
		return;
	WRITE_ONCE(suspended, suspended - 1);
	os_publish(&mutator->is_suspended, false);
}

bool suspensions_ban(void)
{
	return raise_unless(&bans, &suspended);
}

void suspensions_lift_ban(void)
{
	__atomic_sub_fetch(&bans, 1, __ATOMIC_RELEASE);
}

void suspensions_fork_child(void)
{
	bans = suspended = this_mutator.is_suspended = 0;
}
