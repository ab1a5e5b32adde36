// SPDX-License-Identifier: MIT
#include "thread/suspension.h"
#include "os/loader.h"
#include "os/os.h"
#include "os/signals.h"
#include "thread/stop.h"
#include "thread/stop_signal.h"

static unsigned int suspended; /* changes under the heap lock */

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

	uint64_t mask = admit_only_stops();

	loader_wake_waiters();
	/* A handler that finds `sits_out` set leaves a new request to this loop. */
	do {
		self->sits_out = true;
		sleep_while_suspended();
		self->sits_out = false;
	} while (self->is_suspended);
	os_mask_signals(SIG_SETMASK, mask);
}

/*
 * While the thread is held it is not busy, and the caller has the loader's lock. It sees the flag
 * on its way out, by the release and acquire of its state.
 */
bool suspension_request(struct mutator *mutator)
{
	WRITE_ONCE(suspended, suspended + !mutator->is_suspended);
	WRITE_ONCE(mutator->is_suspended, true);
	if (mutator == &this_mutator)
		return true;

	uint64_t mask = admit_only_stops();

	stop_one(mutator);

	bool is_sure = !READ_ONCE(mutator->deferrals);

	stop_release_one(mutator);
	os_mask_signals(SIG_SETMASK, mask);
	return is_sure;
}

void suspension_end(struct mutator *mutator)
{
	if (!mutator->is_suspended)
		return;
	WRITE_ONCE(suspended, suspended - 1);
	os_publish(&mutator->is_suspended, false);
}

bool suspensions_exist(void)
{
	return READ_ONCE(suspended);
}

void suspensions_fork_child(void)
{
	suspended = this_mutator.is_suspended = 0;
}
