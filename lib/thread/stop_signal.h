/* SPDX-License-Identifier: MIT */
/* The signal that stops threads, and sharing it with the program. */
#pragma once
#include "base/base.h"

#include <signal.h>

/* The signal that no thread may block. Until one is installed, the default is kept free. */
int stop_signal(void);
bool stop_signal_is_installed(void);

/* Under the heap lock. Returns 0, or -1 through fail() with nothing changed. */
int stop_signal_install(void (*handler)(void *ucontext));

/* Returns 0, or -1 with errno. */
int stop_signal_send(pid_t process, pid_t thread);

/* Takes the signal back, or another, if the program has replaced the handler behind our back. */
void stop_signal_check(void);

/* Returns `mask` without the signals that no thread may block. */
uint64_t stop_signal_spare(uint64_t mask);
/* For the calling thread. Returns the signals that stay blocked. */
uint64_t stop_signal_unblock(void);

/* The program is about to handle this signal. If it can, the library turns to another. */
void stop_signal_yield(int number);

/* Whether our handler is in front of the program's. Its sigaction then acts on the one behind. */
bool stop_signal_is_shared(int number);
void stop_signal_exchange(int number, const struct sigaction *action, struct sigaction *former);
