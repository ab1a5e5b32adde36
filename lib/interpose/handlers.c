// SPDX-License-Identifier: MIT
/* The calls that set signal handlers, so that each gets a trampoline and none displaces ours. */
#include "interpose/interpose.h"
#include "barrier/segv.h"
#include "os/system_call.h"
#include "thread/handlers.h"
#include "thread/mutator.h"
#include "thread/stop_signal.h"

#include <dlfcn.h>

typedef int action_setter(int number, const struct sigaction *action, struct sigaction *former);
typedef sighandler_t handler_setter(int number, sighandler_t handler);

USES_LIBC(sigaction)

static __thread bool was_called;

/* The child of vfork has actions of its own, but its parent's memory. */
static bool is_shared(int number)
{
	return (stop_signal_is_shared(number) || (number == SIGSEGV && segv_is_claimed())) &&
	       !mutator_is_borrowed();
}

static int exchange(int number, const struct sigaction *action, struct sigaction *former)
{
	if (!is_shared(number))
		return LIBC(sigaction)(number, action, former);
	if (number == SIGSEGV)
		segv_exchange(action, former);
	else
		stop_signal_exchange(number, action, former);
	return 0;
}

static sighandler_t adopt(int number, sighandler_t handler, bool takes_siginfo,
			  struct handlers *former)
{
	if (!mutator_is_borrowed())
		stop_signal_note_handler(number, handler);
	return handler_wrap(number, handler, takes_siginfo, former);
}

static int change_action(int number, const struct sigaction *action, struct sigaction *former)
{
	struct sigaction wrapped = action ? *action : (struct sigaction){ .sa_handler = SIG_ERR };
	struct handlers handlers;

	was_called = true;
	wrapped.sa_handler =
		adopt(number, wrapped.sa_handler, wrapped.sa_flags & SA_SIGINFO, &handlers);
	wrapped.sa_mask = *SPARING(&wrapped.sa_mask);
	if (exchange(number, action ? &wrapped : NULL, former) != 0)
		return -1;
	if (former)
		former->sa_handler = handler_unwrap(former->sa_handler, &handlers);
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
	wrapped.handler = adopt(number, wrapped.handler, wrapped.flags & SA_SIGINFO, &handlers);
	if (os_system_call(SYS_rt_sigaction, number, action ? (long)&wrapped : 0, (long)former,
			   (long)mask_size, 0, 0) != 0)
		return -1;
	if (old)
		old->handler = handler_unwrap(old->handler, &handlers);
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
	return handler_unwrap(setter(number, adopt(number, handler, false, &handlers)), &handlers);
}

#define INTERPOSE(name, flags)                                                            \
	USES_LIBC(name)                                                                   \
	EXPORT __attribute__((weak)) handler_setter interposed_##name __asm__(#name);     \
	sighandler_t interposed_##name(int number, sighandler_t handler)                  \
	{                                                                                 \
		return change_handler(os_libc_symbol(&libc_##name, #name), flags, number, \
				      handler);                                           \
	}

INTERPOSE(signal, SA_RESTART)
INTERPOSE(bsd_signal, SA_RESTART)
INTERPOSE(ssignal, SA_RESTART)
INTERPOSE(sigset, 0)
INTERPOSE(sysv_signal, SA_RESETHAND | SA_NODEFER)
/* What signal is in strict ISO C. */
INTERPOSE(__sysv_signal, SA_RESETHAND | SA_NODEFER)

/* If the program's calls go past us, a handler could run on a parked thread, so none may park. */
__attribute__((constructor)) static void try_interposing(void)
{
	/* Not RTLD_DEFAULT, which under RTLD_DEEPBIND begins with this library. */
	action_setter *programs = dlsym(dlopen(NULL, RTLD_LAZY), "sigaction");
	struct sigaction action;

	was_called = false;
	if (programs && programs(SIGUSR1, NULL, &action) == 0 && READ_ONCE(was_called))
		WRITE_ONCE(waits_are_enabled, true);
}
