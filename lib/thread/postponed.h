/* SPDX-License-Identifier: MIT */
/*
 * The system's libgc suspends threads in a handler of SIGPWR. One that it caught with its buffer
 * busy could not be stopped, while the thread that would release it could: so that signal waits.
 */
#pragma once
#include "base/base.h"

#include <signal.h>

/*
 * For the handler of SIGPWR. Returns true if the signal will come again shortly. When it does,
 * *info is made what it first was.
 */
bool signal_is_postponed(siginfo_t *info);
