/* SPDX-License-Identifier: MIT */
/* The program's signal handlers. One that interrupts a parked thread must not run in a pause. */
#pragma once
#include "base/base.h"

#include <signal.h>

/* What one signal's trampolines call: [0] without SA_SIGINFO, and [1] with it. */
struct handlers {
	sighandler_t by_siginfo[2];
};

/*
 * Returns what to give the kernel in place of `handler`, which may be one of the constants.
 * `former` is for handler_unwrap. Both are async-signal-safe, and take any number.
 */
sighandler_t handler_wrap(int number, sighandler_t handler, bool takes_siginfo,
			  struct handlers *former);
/* Returns what the program had asked for, where the kernel had `installed`. */
sighandler_t handler_unwrap(sighandler_t installed, const struct handlers *former);
