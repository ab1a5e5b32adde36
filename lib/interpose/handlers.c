// SPDX-License-Identifier: MIT
/*
 * The calls that set signal handlers, so that none displaces ours, or runs in a pause on a thread
 * that is parked.
 *
 * The kernel keeps each action's flags and mask, and a trampoline for its handler. There are two,
 * so that a signal that races with sigaction never gives a handler a siginfo_t that is not filled
 * in.
 */
#include "interpose/interpose.h"
#include "barrier/page_watch.h"
#include "barrier/segv.h"
#include "os/signals.h"
#include "thread/doorbell.h"
#include "thread/stop.h"
#include "thread/stop_signal.h"

#include <dlfcn.h>

typedef int action_setter(int number, const struct sigaction *action, struct sigaction *former);
typedef sighandler_t handler_setter(int number, sighandler_t handler);

USES_LIBC(sigaction)

/* What one signal's trampolines call: [0] without SA_SIGINFO, and [1] with it. */
static struct handlers {
	sighandler_t by_siginfo[2];
} programs_handlers[NSIG];

static __thread bool was_called;

static handler_edge void run_handler(bool takes_siginfo, int number, siginfo_t *info, void *context)
{
	struct running_handler outer = doorbell_enter_handler(number, context);
	void *handler = load_acquire(programs_handlers[number].by_siginfo[takes_siginfo]);

	if (!takes_siginfo || number != SIGPWR || !signal_is_postponed(info))
		stop_run_handler(handler, number, info, context);
	doorbell_leave_handler(outer);
}

/* Even without SA_SIGINFO it has all three arguments. */
static handler_edge void on_signal(int number, siginfo_t *info, void *context)
{
	run_handler(false, number, info, context);
}

static handler_edge void on_signal_with_info(int number, siginfo_t *info, void *context)
{
	run_handler(true, number, info, context);
}

static void *const trampolines[] = { on_signal, on_signal_with_info };

/* Returns what to give the kernel in place of `handler`. `former` is for unwrap. */
static sighandler_t wrap(int number, sighandler_t handler, bool takes_siginfo,
			 struct handlers *former)
{
	*former = (struct handlers){ 0 };
	if (number <= 0 || number >= NSIG)
		return handler;

	sighandler_t *current = programs_handlers[number].by_siginfo;

	*former = (struct handlers){ { READ_ONCE(current[0]), READ_ONCE(current[1]) } };
	if (mutator_is_borrowed())
		return handler;
	stop_signal_note_handler(number, handler);
	/* A trampoline comes back from code that asked the kernel itself, and now restores. */
	if (!os_is_handler(handler) || handler == trampolines[0] || handler == trampolines[1])
		return handler;
	former->by_siginfo[takes_siginfo] =
		__atomic_exchange_n(&current[takes_siginfo], handler, __ATOMIC_ACQ_REL);
	return trampolines[takes_siginfo];
}

/* Returns what the program had asked for, where the kernel had `installed`. */
static sighandler_t unwrap(sighandler_t installed, const struct handlers *former)
{
	for (size_t i = 0; i < ARRAY_SIZE(trampolines); i++)
		if (installed == trampolines[i])
			return former->by_siginfo[i];
	return installed;
}

/* The child of vfork has actions of its own, but its parent's memory. */
static bool is_shared(int number)
{
	return (stop_signal_is_shared(number) || (number == SIGSEGV && segv_is_claimed())) &&
	       !mutator_is_borrowed();
}

static int change_action(int number, const struct sigaction *action, struct sigaction *former)
{
	struct sigaction wrapped = action ? *action : (struct sigaction){ .sa_handler = SIG_ERR };
	struct handlers handlers;

	was_called = true;
	wrapped.sa_handler =
		wrap(number, wrapped.sa_handler, wrapped.sa_flags & SA_SIGINFO, &handlers);
	wrapped.sa_mask = *SPARING(&wrapped.sa_mask);
	action = action ? &wrapped : NULL;
	if (!is_shared(number)) {
		if (LIBC(sigaction)(number, action, former) != 0)
			return -1;
	} else if (number == SIGSEGV) {
		segv_exchange(action, former);
	} else {
		stop_signal_exchange(number, action, former);
	}
	if (former)
		former->sa_handler = unwrap(former->sa_handler, &handlers);
	return 0;
}

EXPORT action_setter sigaction __attribute__((alias("change_action")));
EXPORT action_setter __sigaction __attribute__((alias("change_action")));

struct kernel_action {
	sighandler_t handler;
	unsigned long flags;
	void (*restorer)(void);
	uint64_t mask;
};

/* If this displaces the handler of the stop signal, the next stop mends that. */
long change_action_by_number(int number, const void *action, void *former, size_t mask_size)
{
	struct kernel_action wrapped = { .handler = SIG_ERR }, *old = former;
	struct handlers handlers;

	if (action)
		wrapped = *(const struct kernel_action *)action;
	wrapped.handler = wrap(number, wrapped.handler, wrapped.flags & SA_SIGINFO, &handlers);
	if (os_system_call(SYS_rt_sigaction, number, action ? (long)&wrapped : 0, (long)former,
			   (long)mask_size, 0, 0) != 0)
		return -1;
	if (old)
		old->handler = unwrap(old->handler, &handlers);
	return 0;
}

/* `flags` are those that `setter` gives an action. */
static sighandler_t change_handler(handler_setter *setter, int flags, int number,
				   sighandler_t handler)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = flags }, former;
	struct handlers handlers;

	if (is_shared(number) && handler != SIG_ERR && handler != SIG_HOLD)
		return change_action(number, &action, &former) == 0 ? former.sa_handler : SIG_ERR;
	return unwrap(setter(number, wrap(number, handler, false, &handlers)), &handlers);
}

#define SETTER(name, flags) \
	INTERPOSE(WEAK_EXPORT, name, (long)change_handler((void *)next, flags, a, (sighandler_t)b))

SETTER(signal, SA_RESTART)
SETTER(bsd_signal, SA_RESTART)
SETTER(ssignal, SA_RESTART)
SETTER(sigset, 0)
SETTER(sysv_signal, SA_RESETHAND | SA_NODEFER)
/* What signal is in strict ISO C. */
SETTER(__sysv_signal, SA_RESETHAND | SA_NODEFER)

/* If the program's calls go past us, a handler could run on a parked thread, so none may park. */
__attribute__((constructor)) static void try_interposing(void)
{
	/* Not RTLD_DEFAULT, which under RTLD_DEEPBIND begins with this library. */
	action_setter *programs = dlsym(dlopen(NULL, RTLD_LAZY), "sigaction");
	struct sigaction action;

	was_called = false;
	if (programs && programs(SIGUSR1, NULL, &action) == 0 && READ_ONCE(was_called)) {
		WRITE_ONCE(waits_are_enabled, true);
		page_watch_allow();
	}
}
