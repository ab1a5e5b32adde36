/* SPDX-License-Identifier: MIT */
/* The signal that stops threads, and keeping it ours. */
#pragma once
#include "base/base.h"

#include <signal.h>

/* The signal that no thread may block. Until one is installed, the default is kept free. */
int stop_signal(void);
bool stop_signal_is_installed(void);

/* Under the heap lock. Returns 0, or -1 through fail() with nothing changed. */
int stop_signal_install(void (*handler)(int, siginfo_t *, void *));

/* Aborts if the program has replaced the handler. */
void stop_signal_check(void);

/* For the calling thread. Returns the signals that stay blocked. */
uint64_t stop_signal_unblock(void);
