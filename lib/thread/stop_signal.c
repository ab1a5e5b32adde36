// SPDX-License-Identifier: MIT
#include "thread/stop_signal.h"

#include "base/options.h"
#include "os/libc.h"
#include "os/signals.h"
#include "thread/mutator.h"

#include <errno.h>
#include <string.h>

USES_LIBC(sigaction)

enum { DEFAULT_SIGNAL = SIGPWR };

static int installed;
static void (*our_handler)(int, siginfo_t *, void *);

int stop_signal(void)
{
	int number = READ_ONCE(installed);

	return number ? number : DEFAULT_SIGNAL;
}

bool stop_signal_is_installed(void)
{
	return READ_ONCE(installed);
}

uint64_t stop_signal_unblock(void)
{
	uint64_t bit = os_signal_bit(stop_signal());

	return os_mask_signals(SIG_UNBLOCK, bit) & ~bit;
}

static const char *why_unfit(int number)
{
	struct sigaction action;

	switch (number) {
	case SIGKILL:
	case SIGSTOP:
		return "it cannot be caught";
	case SIGSEGV:
	case SIGBUS:
	case SIGILL:
	case SIGFPE:
	case SIGTRAP:
	case SIGSYS:
	case SIGABRT:
		return "it reports faults";
	case SIGCONT:
	case SIGTSTP:
	case SIGTTIN:
	case SIGTTOU:
		return "job control discards it";
	default:
		break;
	}
	if (LIBC(sigaction)(number, NULL, &action) != 0)
		return "the C library reserves it";
	if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN &&
	    action.sa_sigaction != our_handler)
		return "the program has a handler for it";
	for_each_mutator(mutator)
		if (mutator != &this_mutator &&
		    READ_ONCE(mutator->early_mask) & os_signal_bit(number))
			return "a thread that started before pgc_init blocks it";
	return NULL;
}

static void unblock_in_handlers(int number)
{
	struct sigaction action;

	for (int other = 1; other < NSIG; other++)
		if (other != number && LIBC(sigaction)(other, NULL, &action) == 0 &&
		    sigismember(&action.sa_mask, number)) {
			sigdelset(&action.sa_mask, number);
			LIBC(sigaction)(other, &action, NULL);
		}
}

int stop_signal_install(void (*handler)(int, siginfo_t *, void *))
{
	static struct sigaction displaced;
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART };
	int number = options.stop_signal ? (int)options.stop_signal : DEFAULT_SIGNAL;
	const char *reason = why_unfit(number);

	if (reason)
		return fail(EINVAL, "option stop-signal cannot be %d (%s): %s", number,
			    strsignal(number), reason);
	/* By a pgc_init that failed later on. */
	if (installed)
		LIBC(sigaction)(installed, &displaced, NULL);

	/* Unlike sigfillset, this holds back glibc's signal that cancels a thread. */
	memset(&action.sa_mask, 0xff, sizeof(action.sa_mask));
	if (LIBC(sigaction)(number, &action, &displaced) != 0)
		return fail(errno, "cannot handle stop-signal %d: %m", number);
	our_handler = handler;
	WRITE_ONCE(installed, number);
	unblock_in_handlers(number);
	stop_signal_unblock();
	return 0;
}

void stop_signal_check(void)
{
	struct sigaction action;

	if (LIBC(sigaction)(installed, NULL, &action) == 0 && action.sa_sigaction != our_handler)
		fatal("the program replaced the handler of signal %d, which stops threads; choose another with the option stop-signal",
		      installed);
}
