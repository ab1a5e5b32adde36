// SPDX-License-Identifier: MIT
#include "thread/waits.h"

#include "barrier/barrier.h"
#include "os/libc.h"
#include "os/os.h"
#include "os/system_call.h"
#include "thread/resume.h"
#include "thread/stop.h"

#include <unwind.h>

bool waits_are_enabled;

static force_inline long call(const struct wait *wait)
{
	const long *is = wait->arguments;

	WRITE_ONCE(wait_disturbance.kind, WAIT_IS_ON);

	long result = wait->function(is[0], is[1], is[2], is[3], is[4], is[5], is[6]);

	/* A ring that cuts a later sleep of the library's must not have this call repeated. */
	if (READ_ONCE(wait_disturbance.kind) == WAIT_IS_ON)
		WRITE_ONCE(wait_disturbance.kind, WAIT_IS_OVER);
	return result;
}

/* The arguments are roots, because the caller's frame holds them. */
__attribute__((used)) long park_and_call(const struct wait *wait)
{
	uint64_t stops = stop_count(), harvests = load_acquire(barrier_harvests);
	struct context context;

	context_capture(&context);
	stop_park(&context, &wait->transfer);

	long result = call(wait);

	stop_unpark();
	if (unlikely(stop_count() != stops || READ_ONCE(barrier_harvests) != harvests))
		transfer_redirty(&wait->transfer, result);
	return result;
}

/* Before any cleanup of the program's runs. */
__attribute__((used)) _Unwind_Reason_Code unpark_when_unwound(int version, _Unwind_Action actions)
{
	(void)version;
	if (actions & _UA_CLEANUP_PHASE)
		stop_unpark();
	return _URC_CONTINUE_UNWIND;
}

long guarded_park_and_call(const struct wait *wait);
OS_DEFINE_GUARDED(guarded_park_and_call, park_and_call, unpark_when_unwound);

/* With a context, a thread is parked already or leads a pause. A busy one must not be held. */
static bool may_park(void)
{
	const struct mutator *self = &this_mutator;

	return READ_ONCE(self->state) != MUTATOR_DETACHED && !READ_ONCE(self->context) &&
	       !READ_ONCE(pgc_thread_buffer.busy) && READ_ONCE(waits_are_enabled) &&
	       !mutator_is_borrowed();
}

/* No pause passes a running thread by, but a harvest does. */
long wait_unparked(const struct wait *wait)
{
	const uint64_t harvests = load_acquire(barrier_harvests);
	const long result = call(wait);

	/* A child of vfork cannot share the watches' lock. */
	if (unlikely(READ_ONCE(barrier_harvests) != harvests) && !mutator_is_borrowed())
		transfer_redirty(&wait->transfer, result);
	return result;
}

static long wait_once(const struct wait *wait)
{
	return may_park() ? guarded_park_and_call(wait) : wait_unparked(wait);
}

static force_inline long wait_to_the_end(wait_attempt *attempt, const struct wait *wait)
{
	uint64_t began_ns = wait_has_time_limit(wait) ? os_now_ns() : 0;
	long result = attempt(wait);

	return unlikely(wait_was_rung()) ? wait_resume(attempt, wait, result, began_ns) : result;
}

long wait_parked(const struct wait *wait)
{
	return wait_to_the_end(wait_once, wait);
}

long wait_in_libc(const struct wait *wait)
{
	return os_is_in_libc((uintptr_t)wait->function) ? wait_parked(wait) :
							  wait_to_the_end(wait_unparked, wait);
}
