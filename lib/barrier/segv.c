// SPDX-License-Identifier: MIT
#include "barrier/segv.h"

#include "barrier/backend.h"
#include "event/debugger.h"
#include "event/event.h"
#include "os/libc.h"
#include "os/signals.h"
#include "os/spinlock.h"

#include <string.h>
#include <sys/mman.h>

USES_LIBC(sigaction)

enum { MAX_DISPLACED = 8 };

/* Added to the number of handlers that a signal has been through, in si_errno. A fault has 0. */
enum { PASSED_ON = 0x70676300 };

static const struct sigaction default_action = { .sa_handler = SIG_DFL };

static struct spinlock *lock; /* on a page that a fork wipes, since its holder does not live on */
static bool is_claimed;
static pgc_barrier *barriers;
PUBLISH_VARIABLE("barriers_with_faults", barriers);
static uint64_t changes;
/*
 * The program's handler comes first. One that was installed past the interposers took ours for
 * its predecessor, so when it calls us, it means the next of these.
 */
static struct sigaction displaced[MAX_DISPLACED];

uint64_t segv_lock(void)
{
	uint64_t signals = os_mask_signals(SIG_SETMASK, UINT64_MAX);

	spin_lock(lock);
	return signals;
}

void segv_unlock(uint64_t signals)
{
	spin_unlock(lock);
	os_mask_signals(SIG_SETMASK, signals);
}

void segv_note_change(void)
{
	changes++;
}

/* Does what the kernel would have done with the program's action. */
static void pass_on(const struct sigaction *action, siginfo_t *info, ucontext_t *context)
{
	bool sent = info->si_code <= 0;

	if (os_is_handler(action->sa_handler)) {
		TELL_DEBUGGER(handled_fault);
		os_pass_signal_on(action, SIGSEGV, info, context, NULL);
	} else if (action->sa_handler != SIG_IGN || !sent) {
		TELL_DEBUGGER(fatal_fault);
		LIBC(sigaction)(SIGSEGV, &default_action, NULL);
		/* A real fault happens again on return, and the core dump shows its place. */
		if (sent)
			raise(SIGSEGV);
	}
}

static bool serve_fault(const siginfo_t *info, ucontext_t *frame)
{
	for (pgc_barrier *barrier = barriers; barrier; barrier = barrier->next_with_faults)
		if (barrier->backend->fault(barrier, info, frame))
			return true;
	return false;
}

static void on_fault(int signal_number, siginfo_t *info, void *context)
{
	static __thread uint64_t changes_seen;
	int saved_errno = errno;
	unsigned int depth = (info->si_errno & ~0xff) == PASSED_ON ? info->si_errno & 0xff : 0;
	bool retry = false;
	/* It blocks signals again, since a handler of the program's may be the caller. */
	uint64_t signals = segv_lock();
	struct sigaction next = depth < MAX_DISPLACED ? displaced[depth] : default_action;

	(void)signal_number;
	if (!depth)
		retry = serve_fault(info, context);
	if (info->si_code == SEGV_ACCERR && !depth) {
		/* Another thread may have cured it first. If not, it comes back at once. */
		retry |= changes_seen != changes;
		changes_seen = changes;
	}
	if (!retry && (next.sa_flags & SA_RESETHAND))
		displaced[depth] = default_action;
	segv_unlock(signals);
	errno = saved_errno;
	if (!retry) {
		info->si_errno = PASSED_ON + depth + 1;
		pass_on(&next, info, context);
	} else {
		event_fault_served(info->si_addr);
	}
}

/* Not through pthread_once: a call that fails must leave the next one free to try. */
static bool map_lock(void)
{
	struct spinlock *page = os_map(OS_PAGE_SIZE), *none = NULL;

	if (!page || madvise(page, OS_PAGE_SIZE, MADV_WIPEONFORK) != 0 ||
	    !compare_exchange(lock, &none, page, __ATOMIC_RELEASE))
		os_unmap(page, OS_PAGE_SIZE);
	return load_acquire(lock);
}

/*
 * Under the lock. The stop signal stays blocked in our handler, which is why this goes past the
 * interposer: a thread must be stopped with the registers of the code that faulted, since the
 * search for hidden pointers looks at those.
 */
static int take_front(void)
{
	struct sigaction ours = { .sa_sigaction = on_fault,
				  .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART };
	struct sigaction current;

	memset(&ours.sa_mask, 0xff, sizeof(ours.sa_mask));
	if (LIBC(sigaction)(SIGSEGV, &ours, &current))
		return -1;
	if (current.sa_sigaction == on_fault)
		return 0;
	if (current.sa_sigaction != displaced[0].sa_sigaction)
		memmove(displaced + 1, displaced, sizeof(displaced) - sizeof(displaced[0]));
	displaced[0] = current;
	return 0;
}

int segv_claim(void)
{
	if (!load_acquire(lock) && !map_lock())
		return fail(ENOMEM, "no memory for the fault handler's lock");

	HOLD_SEGV_LOCK;

	if (take_front())
		return fail(errno, "the SIGSEGV handler cannot be installed");
	store_release(is_claimed, true);
	return 0;
}

bool segv_is_claimed(void)
{
	return load_acquire(is_claimed);
}

void segv_add(pgc_barrier *barrier)
{
	uint64_t signals = segv_lock();

	barrier->next_with_faults = barriers;
	barriers = barrier;
	/* A mask survives exec, and threads inherit it. */
	segv_unlock(signals & ~os_signal_bit(SIGSEGV));
	TELL_DEBUGGER(signals);
}

void segv_remove(pgc_barrier *barrier)
{
	pgc_barrier **link = &barriers;
	uint64_t signals = segv_lock();

	while (*link != barrier)
		link = &(*link)->next_with_faults;
	*link = barrier->next_with_faults;
	segv_unlock(signals);
	TELL_DEBUGGER(signals);
}

void segv_exchange(const struct sigaction *action, struct sigaction *former)
{
	/* The caller's memory is used outside the lock only: it may be protected. */
	struct sigaction wanted = action ? *action : default_action;
	uint64_t signals = segv_lock();

	take_front();

	struct sigaction old = displaced[0];

	if (action)
		displaced[0] = wanted;
	segv_unlock(signals);
	if (former)
		*former = old;
}
