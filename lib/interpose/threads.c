// SPDX-License-Identifier: MIT
/* The calls that start and end threads, so that plain pthreads and C11 threads are attached. */
#include "interpose/interpose.h"
#include "roots/handover.h"
#include "thread/world.h"

#include <stdlib.h>
#include <threads.h>

int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
		      void *library);

USES_LIBC(__register_atfork)
USES_LIBC(pthread_exit)

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
			  void *(*start)(void *), void *argument)
{
	return handover_create_thread(thread, attributes, (struct thread_body){ .start = start },
				      argument);
}

EXPORT void pthread_exit(void *result)
{
	handover_exit(result);
	LIBC(pthread_exit)(result);
	__builtin_unreachable();
}

struct claim {
	struct handover *handover;
	int error;
};

static void settle(struct claim *claim)
{
	if (claim->error)
		handover_put_back(claim->handover);
	else
		handover_release(claim->handover);
}

/* Built with -fexceptions, so that a join that is cancelled settles its claim too. */
static int let_go(wait_function *next, pthread_t thread, void **place, long c, long d)
{
	__attribute__((cleanup(settle))) struct claim claim = { handover_claim(thread), ECANCELED };
	void *result = NULL;
	/* `place` may be a slot, to which a parked thread must not write. */
	const long b = place ? (long)&result : 0;

	/* The call may free memory, and a parked thread must run nothing of the program's. */
	claim.error = (int)(os_is_in_libc((uintptr_t)free) ? PARKED(NO_TRANSFER, thread, b, c, d) :
							     next(thread, b, c, d, 0, 0, 0));
	if (!claim.error && place)
		*place = result;
	return claim.error;
}

INTERPOSE(EXPORT, pthread_join, let_go(next, a, (void **)b, 0, 0))
INTERPOSE(EXPORT, pthread_tryjoin_np, let_go(next, a, (void **)b, 0, 0))
INTERPOSE(EXPORT, pthread_timedjoin_np, let_go(next, a, (void **)b, c, 0))
INTERPOSE(EXPORT, pthread_clockjoin_np, let_go(next, a, (void **)b, c, d))
INTERPOSE(EXPORT, pthread_detach, let_go(next, a, NULL, 0, 0))

/* glibc's C11 threads are pthreads, but reach them by inner names. */
static int c11_status(int error)
{
	if (error == ENOMEM)
		return thrd_nomem;
	return error ? thrd_error : thrd_success;
}

EXPORT int thrd_create(thrd_t *thread, thrd_start_t start, void *argument)
{
	return c11_status(handover_create_thread(
		thread, NULL, (struct thread_body){ .c11_start = start }, argument));
}

EXPORT int thrd_join(thrd_t thread, int *result)
{
	void *value;
	int error = pthread_join(thread, &value);

	if (!error && result)
		*result = (int)(intptr_t)value;
	return c11_status(error);
}

EXPORT int thrd_detach(thrd_t thread)
{
	return c11_status(pthread_detach(thread));
}

/* What pthread_atfork calls. A library's constructor may do so before ours has run. */
EXPORT int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
			     void *library)
{
	fork_register_before(prepare);
	return LIBC(__register_atfork)(prepare, parent, child, library);
}
