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
/* For a thread that may have blocked all signals but the one that has since been given up. */
void stop_signal_send_former(pid_t process, pid_t thread);

/* Takes the signal back, or another, if the program has replaced the handler behind our back. */
void stop_signal_check(void);

/* Returns `mask` without the signals that no thread may block. */
uint64_t stop_signal_spare(uint64_t mask);
/* For the calling thread. Returns the signals that stay blocked. */
uint64_t stop_signal_unblock(void);

/*
 * The program is about to give the signal this handler, which may be SIG_DFL or SIG_IGN. If that
 * takes the stop signal, the library turns to another if it can.
 */
void stop_signal_note_handler(int number, sighandler_t handler);
/* Whether SIGPWR is the program's. */
bool stop_signal_was_given_up(void);

/*
 * The signals that the library may block to keep handlers from running: those that are not ignored.
 * The kernel drops an ignored signal only if its target has it unblocked. Otherwise it wakes
 * another thread, whose wait may then end early.
 */
uint64_t stop_signal_blockable(void);

/* Whether our handler is in front of the program's. Its sigaction then acts on the one behind. */
bool stop_signal_is_shared(int number);
/* `former` is not `action`. */
void stop_signal_exchange(int number, const struct sigaction *action, struct sigaction *former);
