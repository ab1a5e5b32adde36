// SPDX-License-Identifier: MIT
#include "barrier/segv.h"

#include "os/os.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* In si_errno, which a fault leaves 0: we have passed this one on already. */
enum { PASSED_ON = 0x70676321 };

static bool *lock; /* on a page that a fork wipes, since its holder does not live on */
static bool (*serve_fault)(uintptr_t address);
static uint64_t changes;
/* The program's latest handler, and the one before, which the latest reaches by calling us. */
static struct sigaction displaced[2];

/* Past the C library, whose call the collector interposes to keep its stop signal unblocked. */
static uint64_t swap_signal_mask(uint64_t mask)
{
	uint64_t old = 0;

	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, &old, sizeof(mask));
	return old;
}

uint64_t segv_lock(void)
{
	uint64_t signals = swap_signal_mask(UINT64_MAX);

	for (unsigned int steps = 0; __atomic_exchange_n(lock, true, __ATOMIC_ACQUIRE);)
		os_spin(&steps);
	return signals;
}

void segv_unlock(uint64_t signals)
{
	store_release(*lock, false);
	swap_signal_mask(signals);
}

void segv_note_change(void)
{
	changes++;
}

static uint64_t first_word(const sigset_t *set)
{
	uint64_t word;

	memcpy(&word, set, sizeof(word));
	return word;
}

/* Does what the kernel would have done with the program's action. */
static void pass_on(const struct sigaction *action, siginfo_t *info, ucontext_t *context)
{
	bool sent = info->si_code <= 0;

	if (action->sa_handler == SIG_IGN && sent)
		return;
	if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN) {
		signal(SIGSEGV, SIG_DFL);
		/* A real fault happens again on return, and the core dump shows its place. */
		if (sent)
			raise(SIGSEGV);
		return;
	}
	swap_signal_mask(first_word(&context->uc_sigmask) | first_word(&action->sa_mask) |
			 (action->sa_flags & SA_NODEFER ? 0 : UINT64_C(1) << (SIGSEGV - 1)));
	info->si_errno = PASSED_ON;
	if (action->sa_flags & SA_SIGINFO)
		action->sa_sigaction(SIGSEGV, info, context);
	else
		action->sa_handler(SIGSEGV);
}

static void on_fault(int signal_number, siginfo_t *info, void *context)
{
	static __thread uint64_t changes_seen;
	int saved_errno = errno;
	bool returned = info->si_errno == PASSED_ON, retry = false;
	/* It blocks signals again, since a handler of the program's may be the caller. */
	uint64_t signals = segv_lock();
	struct sigaction next = displaced[returned];

	(void)signal_number;
	if (info->si_code == SEGV_ACCERR && !returned) {
		/* Another thread may have cured it first. If not, it comes back at once. */
		retry = serve_fault((uintptr_t)info->si_addr) || changes_seen != changes;
		changes_seen = changes;
	}
	if (!retry && (next.sa_flags & SA_RESETHAND))
		displaced[returned] = (struct sigaction){ .sa_handler = SIG_DFL };
	segv_unlock(signals);
	errno = saved_errno;
	if (!retry)
		pass_on(&next, info, context);
}

static void map_lock(void)
{
	bool *page = os_map(OS_PAGE_SIZE);

	if (page && madvise(page, OS_PAGE_SIZE, MADV_WIPEONFORK) == 0)
		lock = page;
	else
		os_unmap(page, OS_PAGE_SIZE);
}

int segv_claim(bool (*serve)(uintptr_t address))
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct sigaction ours = { .sa_sigaction = on_fault,
				  .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART };
	struct sigaction current;

	pthread_once(&once, map_lock);
	if (!lock)
		return fail(ENOMEM, "no memory for the fault handler's lock");
	if (sigaction(SIGSEGV, NULL, &current) == 0 && current.sa_sigaction == on_fault)
		return 0;
	memset(&ours.sa_mask, 0xff, sizeof(ours.sa_mask));

	uint64_t signals = segv_lock();
	int result = sigaction(SIGSEGV, &ours, &current);

	serve_fault = serve;
	if (!result && current.sa_sigaction != on_fault) {
		if (current.sa_sigaction != displaced[0].sa_sigaction)
			displaced[1] = displaced[0];
		displaced[0] = current;
	}
	segv_unlock(signals);
	return result ? fail(errno, "the SIGSEGV handler cannot be installed") : 0;
}
