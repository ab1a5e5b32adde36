// SPDX-License-Identifier: MIT
/* The calls that start and end threads, so that plain pthreads and C11 threads are attached. */
#include "os/libc.h"
#include "roots/handover.h"
#include "thread/world.h"

#include <errno.h>
#include <threads.h>

int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
		      void *library);

USES_LIBC(__register_atfork)
USES_LIBC(pthread_join)
USES_LIBC(pthread_tryjoin_np)
USES_LIBC(pthread_timedjoin_np)
USES_LIBC(pthread_clockjoin_np)
USES_LIBC(pthread_detach)
USES_LIBC(pthread_exit)

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
			  void *(*start)(void *), void *argument)
{
	return handover_create_thread(thread, attributes, start, argument);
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
#define CLAIM(name, thread) \
	__attribute__((cleanup(settle))) struct claim name = { handover_claim(thread), ECANCELED }

EXPORT int pthread_join(pthread_t thread, void **result)
{
	CLAIM(claim, thread);

	return claim.error = LIBC(pthread_join)(thread, result);
}

EXPORT int pthread_tryjoin_np(pthread_t thread, void **result)
{
	CLAIM(claim, thread);

	return claim.error = LIBC(pthread_tryjoin_np)(thread, result);
}

EXPORT int pthread_timedjoin_np(pthread_t thread, void **result, const struct timespec *deadline)
{
	CLAIM(claim, thread);

	return claim.error = LIBC(pthread_timedjoin_np)(thread, result, deadline);
}

EXPORT int pthread_clockjoin_np(pthread_t thread, void **result, clockid_t clock,
				const struct timespec *deadline)
{
	CLAIM(claim, thread);

	return claim.error = LIBC(pthread_clockjoin_np)(thread, result, clock, deadline);
}

EXPORT int pthread_detach(pthread_t thread)
{
	CLAIM(claim, thread);

	return claim.error = LIBC(pthread_detach)(thread);
}

/* glibc's C11 threads are pthreads, but reach them by inner names. */
static int c11_status(int error)
{
	if (error == ENOMEM)
		return thrd_nomem;
	return error ? thrd_error : thrd_success;
}

EXPORT int thrd_create(thrd_t *thread, thrd_start_t start, void *argument)
{
	return c11_status(handover_create_c11_thread(thread, start, argument));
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
