// SPDX-License-Identifier: MIT
/*
 * SIGPWR stops threads until the program wants it, and a real-time signal from then on. That one is
 * second choice because it cannot be sent while the user's queue of signals is full.
 */
#include "thread/stop_signal.h"

#include "base/options.h"
#include "event/debugger.h"
#include "os/libc.h"
#include "os/signals.h"
#include "thread/doorbell.h"
#include "thread/mutator.h"
#include "thread/waits.h"

#include <string.h>

USES_LIBC(sigaction)

/* Valgrind takes the highest signal, and the JVM the third highest. */
enum { DEFAULT_SIGNAL = SIGPWR, RESERVE_SIGNAL = __SIGRTMAX - 3 };

static int current = DEFAULT_SIGNAL;
static bool is_chosen; /* by the option */
static void (*stop_handler)(void *ucontext);
static uint64_t shared, ignored;
PUBLISH_VARIABLE("stop_signals", shared);

/* The program's actions. A signal that races with sigaction may mix the fields of two. */
static struct {
	sighandler_t handler;
	uint64_t mask;
	int flags;
} behind[NSIG];

int stop_signal(void)
{
	return load_acquire(current);
}

bool stop_signal_is_installed(void)
{
	return load_acquire(stop_handler);
}

bool stop_signal_is_shared(int number)
{
	return number > 0 && number < NSIG && READ_ONCE(shared) & os_signal_bit(number);
}

int stop_signal_send(pid_t process, pid_t thread)
{
	return os_signal_thread(process, thread, stop_signal(), &current);
}

bool stop_signal_was_given_up(void)
{
	return stop_signal() != DEFAULT_SIGNAL;
}

void stop_signal_send_former(pid_t process, pid_t thread)
{
	if (stop_signal_was_given_up() && stop_signal_is_shared(DEFAULT_SIGNAL))
		os_signal_thread(process, thread, DEFAULT_SIGNAL, &current);
}

uint64_t stop_signal_blockable(void)
{
	return ~READ_ONCE(ignored);
}

uint64_t stop_signal_spare(uint64_t mask)
{
	uint64_t bit = os_signal_bit(stop_signal());

	/* Whoever blocks both is blocking all signals, which no other thread could undo. */
	if (mask & bit & os_signal_bit(DEFAULT_SIGNAL) && !READ_ONCE(is_chosen))
		mask &= ~os_signal_bit(RESERVE_SIGNAL);
	return mask & ~bit;
}

uint64_t stop_signal_unblock(void)
{
	uint64_t bit = os_signal_bit(stop_signal());
	uint64_t former = os_mask_signals(SIG_UNBLOCK, bit), spared = stop_signal_spare(former);

	if (spared != (former & ~bit))
		os_mask_signals(SIG_SETMASK, spared);
	return spared;
}

static struct sigaction programs_action(int number)
{
	struct sigaction action = { .sa_handler = READ_ONCE(behind[number].handler),
				    .sa_flags = READ_ONCE(behind[number].flags) };

	os_set_signals(&action.sa_mask, READ_ONCE(behind[number].mask));
	return action;
}

static void keep_behind(int number, const struct sigaction *action)
{
	WRITE_ONCE(behind[number].mask, os_signals_of(&action->sa_mask));
	WRITE_ONCE(behind[number].flags, action->sa_flags);
	WRITE_ONCE(behind[number].handler, action->sa_handler);
}

static no_inline handler_edge void pass_on(int number, siginfo_t *info, void *ucontext)
{
	struct sigaction action = programs_action(number);

	if (!os_is_handler(action.sa_handler))
		return;
	if (action.sa_flags & SA_RESETHAND)
		WRITE_ONCE(behind[number].handler, SIG_DFL);

	struct running_handler outer = doorbell_enter_handler(number, ucontext);

	os_pass_signal_on(&action, number, info, ucontext, stop_signal_spare);
	doorbell_leave_handler(outer);
}

static handler_edge void on_shared_signal(int number, siginfo_t *info, void *ucontext)
{
	sigset_t *mask = &((ucontext_t *)ucontext)->uc_sigmask;

	/* Whoever sent it, since the kernel merges ours with one that is pending. */
	load_acquire(stop_handler)(ucontext);
	if (doorbell_hear(number, info, ucontext))
		return;
	if (info->si_code != SI_TIMER || info->si_value.sival_ptr != &current)
		pass_on(number, info, ucontext);
	else if (number != stop_signal())
		os_set_signals(mask, stop_signal_spare(os_signals_of(mask)));
}

/* A signal that was given up stays shared, since one of ours may be on its way. */
static void put_in_front(int number)
{
	int programs = READ_ONCE(behind[number].flags) & (SA_RESTART | SA_ONSTACK);
	bool is_given_up = number == DEFAULT_SIGNAL && stop_signal_was_given_up();
	struct sigaction ours = { .sa_sigaction = on_shared_signal,
				  .sa_flags = SA_SIGINFO | (is_given_up ? programs : SA_RESTART) };

	/* Unlike sigfillset, this holds back glibc's signal that cancels a thread. */
	os_set_signals(&ours.sa_mask, stop_signal_blockable() | os_signal_bit(stop_signal()));
	LIBC(sigaction)(number, &ours, NULL);
}

/* Returns whether the kernel has another action than ours. */
static bool is_displaced(int number, struct sigaction *action)
{
	return LIBC(sigaction)(number, NULL, action) == 0 &&
	       action->sa_sigaction != on_shared_signal;
}

static void take(int number)
{
	struct sigaction action;

	if (!is_displaced(number, &action))
		return;
	keep_behind(number, &action);
	__atomic_and_fetch(&ignored, ~os_signal_bit(number), __ATOMIC_RELAXED);
	__atomic_or_fetch(&shared, os_signal_bit(number), __ATOMIC_RELAXED);
	TELL_DEBUGGER(signals);
	put_in_front(number);
}

void stop_signal_exchange(int number, const struct sigaction *action, struct sigaction *former)
{
	if (former)
		*former = programs_action(number);
	if (action) {
		keep_behind(number, action);
		put_in_front(number);
	}
}

static void yield(int number)
{
	if (number != DEFAULT_SIGNAL || READ_ONCE(is_chosen))
		return;
	if (stop_signal_is_installed())
		take(RESERVE_SIGNAL);
	if (__atomic_exchange_n(&current, RESERVE_SIGNAL, __ATOMIC_RELEASE) != RESERVE_SIGNAL)
		doorbell_move();
}

/* Returns whether that is news. Only the interposers can keep this true, so it needs them. */
static bool note_ignored(int number, sighandler_t handler)
{
	bool is_harmless =
		number == SIGCHLD || number == SIGCONT || number == SIGURG || number == SIGWINCH;
	uint64_t bit = os_signal_bit(number);

	if (READ_ONCE(waits_are_enabled) &&
	    (handler == SIG_IGN || (handler == SIG_DFL && is_harmless)))
		return !(__atomic_fetch_or(&ignored, bit, __ATOMIC_RELAXED) & bit);
	return __atomic_fetch_and(&ignored, ~bit, __ATOMIC_RELAXED) & bit;
}

void stop_signal_note_handler(int number, sighandler_t handler)
{
	if (handler == SIG_ERR || handler == SIG_HOLD)
		return;
	if (os_is_handler(handler))
		yield(number);
	if (!stop_signal_is_shared(number) && note_ignored(number, handler) &&
	    stop_signal_is_shared(stop_signal()))
		put_in_front(stop_signal());
}

static bool has_handler(int number)
{
	struct sigaction action;

	return is_displaced(number, &action) && os_is_handler(action.sa_handler);
}

void stop_signal_check(void)
{
	struct sigaction action;

	if (!is_displaced(stop_signal(), &action))
		return;
	if (os_is_handler(action.sa_handler))
		yield(stop_signal());
	take(stop_signal());
}

static const char *why_unfit(int number)
{
	struct sigaction action;

	if (number == SIGKILL || number == SIGSTOP)
		return "it cannot be caught";
	if (number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
	    number == SIGTRAP || number == SIGSYS || number == SIGABRT)
		return "it reports faults";
	if (number == SIGCONT || number == SIGTSTP || number == SIGTTIN || number == SIGTTOU)
		return "job control discards it";
	if (LIBC(sigaction)(number, NULL, &action) != 0)
		return "the C library reserves it";
	if (options.stop_signal && has_handler(number))
		return "the program has a handler for it";
	for_each_mutator(mutator)
		if (mutator != &this_mutator &&
		    READ_ONCE(mutator->early_mask) & os_signal_bit(number))
			return "a thread that started before pgc_init blocks it";
	return NULL;
}

/* Notes what is ignored, and lets no handler block the stop signal. */
static void survey_actions(void)
{
	struct sigaction action;

	for (int number = 1; number < NSIG; number++) {
		if (!is_displaced(number, &action))
			continue;

		uint64_t mask = os_signals_of(&action.sa_mask);

		note_ignored(number, action.sa_handler);
		if (stop_signal_spare(mask) != mask) {
			os_set_signals(&action.sa_mask, stop_signal_spare(mask));
			LIBC(sigaction)(number, &action, NULL);
		}
	}
}

/* For a pgc_init that failed later on, and so has sent none. */
static void give_back(int number)
{
	struct sigaction action = programs_action(number);

	if (__atomic_fetch_and(&shared, ~os_signal_bit(number), __ATOMIC_RELAXED) &
	    os_signal_bit(number))
		LIBC(sigaction)(number, &action, NULL);
}

int stop_signal_install(void (*handler)(void *ucontext))
{
	for (int number = 1; number < NSIG; number++)
		if (number != stop_signal())
			give_back(number);

	int former = stop_signal(), number = (int)options.stop_signal;

	if (!number)
		number = former == RESERVE_SIGNAL || has_handler(DEFAULT_SIGNAL) ? RESERVE_SIGNAL :
										   DEFAULT_SIGNAL;

	const char *reason = why_unfit(number);

	if (reason)
		return fail(EINVAL, "option stop-signal cannot be %d (%s): %s", number,
			    strsignal(number), reason);
	WRITE_ONCE(is_chosen, options.stop_signal != 0);
	store_release(current, number);
	store_release(stop_handler, handler);
	if (former != number)
		give_back(former);
	survey_actions();
	take(number);
	stop_signal_unblock();
	return 0;
}
