// SPDX-License-Identifier: MIT
#include "thread/doorbell.h"

#include "event/query.h"
#include "os/libc.h"
#include "os/loader.h"
#include "os/os.h"
#include "os/peek.h"
#include "os/signals.h"
#include "thread/resume.h"
#include "thread/stop.h"
#include "thread/stop_signal.h"

#include <gnu/libc-version.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

USES_LIBC(sigaction)

static void (*answer_ring)(uint64_t token);
static void *sign; /* the mapping that shows in /proc/PID/maps */
static uint64_t unanswered; /* a token, or 0 */
static bool is_answering;

/* It stays set if that one ends by siglongjmp. */
static __thread volatile struct running_handler innermost;

extern const char __start_pagegc_handler_edges[] __attribute__((visibility("hidden")));
extern const char __stop_pagegc_handler_edges[] __attribute__((visibility("hidden")));

/* A mapping outlasts a daemon's closing of all descriptors, survives fork, and ends at exec. */
static void put_up_sign(void)
{
	char name[32];

	KEEP_ERRNO;
	snprintf(name, sizeof(name), DOORBELL_NAME, QUERY_VERSION, stop_signal());

	int file = memfd_create(name, MFD_CLOEXEC);

	if (file < 0)
		return;

	void *mapping =
		mmap(sign, OS_PAGE_SIZE, PROT_NONE, MAP_PRIVATE | (sign ? MAP_FIXED : 0), file, 0);

	if (mapping != MAP_FAILED)
		sign = mapping;
	os_system_call(SYS_close, file, 0, 0, 0, 0, 0);
}

void doorbell_install(void (*answer)(uint64_t token))
{
	store_release(answer_ring, answer);
	put_up_sign();
}

void doorbell_move(void)
{
	if (load_acquire(answer_ring))
		put_up_sign();
}

void doorbell_poll(void)
{
	if (likely(!READ_ONCE(unanswered)) || loader_is_held() ||
	    __atomic_exchange_n(&is_answering, true, __ATOMIC_ACQUIRE))
		return;

	KEEP_ERRNO;
	uint64_t token = __atomic_exchange_n(&unanswered, 0, __ATOMIC_RELAXED);

	if (token)
		answer_ring(token);
	store_release(is_answering, false);
}

static bool is_glibc(uintptr_t address)
{
	const struct link_map *object = loader_map_at((void *)address);

	return object && (object == loader_map_at(gnu_get_libc_version()) ||
			  object == loader_map_at((void *)_r_debug.r_brk));
}

/* An arena's lock has padding where a mutex counts its users. */
static bool is_programs_lock(uintptr_t word)
{
	const struct transfer *wait = READ_ONCE(this_mutator.transfer);
	pthread_mutex_t mutex;

	return (wait && wait->form == TRANSFER_LOCK) ||
	       (!is_glibc(word) && os_peek(&mutex, word, sizeof(mutex)) == sizeof(mutex) &&
		mutex.__data.__nusers);
}

/*
 * glibc's malloc and loader sleep only for their own locks, and call no code but their own. Another
 * malloc may take a mutex or call any library, so then only the executable is sure to be outside
 * it.
 */
static bool is_outside_malloc(const struct context *context)
{
	uintptr_t lock = context_awaited_lock(context);

	if (context_was_asleep(context) && !lock)
		return true;
	if (os_is_in_libc((uintptr_t)malloc))
		return !is_glibc(context->pc) || (lock && is_programs_lock(lock));

	const struct link_map *code = loader_map_at((void *)context->pc);

	return code && !code->l_name[0] && code != loader_map_at(malloc);
}

/* A jump out of a handler unblocks its signal. If that never was blocked, only the stack tells. */
static bool may_be_in_handler(const struct context *context, const ucontext_t *interrupted)
{
	struct range edges = { (uintptr_t)__start_pagegc_handler_edges,
			       (uintptr_t)__stop_pagegc_handler_edges };
	struct running_handler handler = innermost;
	struct sigaction action;

	/* Of two pending signals, the second interrupts the first one's handler at its entry. */
	if (range_contains(edges, context->pc))
		return true;
	if (!handler.number)
		return false;
	return os_signals_of(&interrupted->uc_sigmask) & os_signal_bit(handler.number) ||
	       (context->sp < handler.frame &&
		LIBC(sigaction)(handler.number, NULL, &action) == 0 &&
		action.sa_flags & SA_NODEFER);
}

static bool may_start_thread(const struct context *context, const ucontext_t *interrupted)
{
	const struct mutator *self = &this_mutator;

	if (may_be_in_handler(context, interrupted))
		return false;
	/* A pause waits for a busy thread, and may have stopped one that holds a lock of malloc. */
	if (READ_ONCE(pgc_thread_buffer.busy) || stop_in_progress() || mutator_is_borrowed())
		return false;
	/* With a context, a running thread is on its way to lead a pause, or to park. */
	if (READ_ONCE(self->context) && READ_ONCE(self->state) == MUTATOR_RUNNING)
		return false;
	return is_outside_malloc(context);
}

/* It may wait for a lock whose holder waits for it to stop, or to change its credentials. */
static void answer_in_handler(int number, siginfo_t *info, void *ucontext)
{
	uint64_t mask =
		os_mask_signals(SIG_UNBLOCK, OS_URGENT_SIGNALS | os_signal_bit(stop_signal()));

	(void)number, (void)info, (void)ucontext;
	doorbell_poll();
	os_mask_signals(SIG_SETMASK, mask);
}

bool doorbell_hear(int number, siginfo_t *info, void *ucontext)
{
	if (info->si_code != SI_TIMER || info->si_timerid != DOORBELL_MARK)
		return false;

	KEEP_ERRNO;
	struct disturbance before = wait_disturbance;
	struct context context;

	context_from_signal(&context, ucontext);
	if (load_acquire(answer_ring)) {
		WRITE_ONCE(unanswered, (uintptr_t)info->si_ptr);
		if (may_start_thread(&context, ucontext))
			stop_run_handler(answer_in_handler, number, info, ucontext);
	}
	/* Last, since the program's malloc may have made waits of its own. */
	wait_note_ring(before, &context, kept_errno);
	return true;
}

handler_edge struct running_handler doorbell_enter_handler(int number, const void *ucontext)
{
	struct running_handler outer = innermost;

	innermost = (struct running_handler){ number, (uintptr_t)ucontext };
	return outer;
}

handler_edge void doorbell_leave_handler(struct running_handler what_enter_returned)
{
	innermost = what_enter_returned;
	WRITE_ONCE(wait_disturbance.kind, WAIT_SAW_HANDLER);
}

void doorbell_fork_child(void)
{
	unanswered = 0;
	is_answering = false;
}
