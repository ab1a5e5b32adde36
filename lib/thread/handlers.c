// SPDX-License-Identifier: MIT
/*
 * The kernel keeps each action's flags and mask, and a trampoline for its handler. There are two,
 * so that a signal that races with sigaction never gives a handler a siginfo_t that is not filled
 * in.
 */
#include "thread/handlers.h"

#include "os/signals.h"
#include "thread/postponed.h"
#include "thread/stop.h"

typedef void full_handler(int number, siginfo_t *info, void *context);

static struct handlers handlers[NSIG];

/* The handler may never return, or return on another thread, or to another place. */
static no_inline void run_unparked(full_handler *handler, int number, siginfo_t *info,
				   void *context)
{
	struct parking parking = stop_interrupt_parking();
	struct context before, after;

	context_from_signal(&before, context);
	handler(number, info, context);
	context_from_signal(&after, context);
	if (after.pc == before.pc && after.sp == before.sp)
		stop_resume_parking(&parking);
}

/* The kernel passes all three arguments whatever the flags, and some handlers rely on that. */
static force_inline void run(bool takes_siginfo, int number, siginfo_t *info, void *context)
{
	full_handler *handler = (void *)load_acquire(handlers[number].by_siginfo[takes_siginfo]);

	if (takes_siginfo && number == SIGPWR && signal_is_postponed(info))
		return;
	if (READ_ONCE(this_mutator.context) && !stop_is_led_by_caller())
		run_unparked(handler, number, info, context);
	else
		handler(number, info, context);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
	run(false, number, info, context);
}

static void on_signal_with_info(int number, siginfo_t *info, void *context)
{
	run(true, number, info, context);
}

static void *const trampolines[] = { on_signal, on_signal_with_info };

sighandler_t handler_wrap(int number, sighandler_t handler, bool takes_siginfo,
			  struct handlers *former)
{
	*former = (struct handlers){ 0 };
	if (number <= 0 || number >= NSIG)
		return handler;

	sighandler_t *current = handlers[number].by_siginfo;

	*former = (struct handlers){ { READ_ONCE(current[0]), READ_ONCE(current[1]) } };
	/* A trampoline comes back from code that asked the kernel itself, and now restores. */
	if (!os_is_handler(handler) || handler == trampolines[0] || handler == trampolines[1] ||
	    mutator_is_borrowed())
		return handler;
	former->by_siginfo[takes_siginfo] =
		__atomic_exchange_n(&current[takes_siginfo], handler, __ATOMIC_ACQ_REL);
	return trampolines[takes_siginfo];
}

sighandler_t handler_unwrap(sighandler_t installed, const struct handlers *former)
{
	for (size_t i = 0; i < ARRAY_SIZE(trampolines); i++)
		if (installed == trampolines[i])
			return former->by_siginfo[i];
	return installed;
}
