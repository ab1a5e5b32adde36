// SPDX-License-Identifier: MIT
/*
 * The waits of pthreads and C11 threads. A stop signal would not disturb them, but waking each
 * waiter in each pause is dear. So parking is optional here: a lock that looks free is taken
 * unparked, and a thread that then has to wait after all is signalled.
 */
#include "interpose/interpose.h"
#include "thread/mutator.h"
#include "thread/stop.h"

/* Bits of glibc's. They are only hints, but for those of a mutex. */
enum { MUTEX_IS_ROBUST = 16, MUTEX_HAS_CEILING = 64 };
enum { RWLOCK_IN_WRITE_PHASE = 1, RWLOCK_HAS_WRITER = 2 };
enum { ONCE_IN_PROGRESS = 1 };

/*
 * To change its priority a thread may call malloc, which may be the program's. A robust mutex is
 * linked by pointers to its holder's other ones.
 */
reads_any_memory static force_inline bool is_plain(long mutex)
{
	return !(READ_ONCE(((pthread_mutex_t *)mutex)->__data.__kind) &
		 (MUTEX_IS_ROBUST | MUTEX_HAS_CEILING));
}

reads_any_memory static force_inline bool is_taken(long mutex)
{
	struct __pthread_mutex_s *state = &((pthread_mutex_t *)mutex)->__data;

	return READ_ONCE(state->__lock) && READ_ONCE(state->__owner) != this_mutator.tid &&
	       is_plain(mutex);
}

reads_any_memory static force_inline bool bars_readers(long lock)
{
	return READ_ONCE(((pthread_rwlock_t *)lock)->__data.__readers) & RWLOCK_HAS_WRITER;
}

reads_any_memory static force_inline bool bars_writers(long lock)
{
	return READ_ONCE(((pthread_rwlock_t *)lock)->__data.__readers) > RWLOCK_IN_WRITE_PHASE;
}

reads_any_memory static force_inline bool is_in_progress(long once)
{
	return READ_ONCE(*(pthread_once_t *)once) & ONCE_IN_PROGRESS;
}

#define LOCK_TRANSFER ((struct transfer){ TRANSFER_LOCK, false, 0, 0 })

typedef long lock_function(long a, long b, long c);

static long lock_parked(wait_function *next, long a, long b, long c)
{
	return PARKED(LOCK_TRANSFER, a, b, c);
}

static __thread void (*initializer)(void);

/* If the thread that it waited for was cancelled, the caller runs the function after all. */
static void initialize_unparked(void)
{
	stop_unpark();
	initializer();
}

static long once_parked(wait_function *next, long once, long function, long unused)
{
	void (*outer)(void) = initializer;

	/* It is parked for another reason, or leads a pause. */
	if (READ_ONCE(this_mutator.context))
		return next(once, function, unused, 0, 0, 0, 0);
	initializer = (void (*)(void))function;

	long result = PARKED(LOCK_TRANSFER, once, (long)initialize_unparked);

	initializer = outer;
	return result;
}

/* The usual case is a test and a jump, with no frame. */
#define INTERPOSE_LOCK(name, would_wait, parked)                                              \
	USES_LIBC(name)                                                                       \
	static no_inline long slow_##name(long a, long b, long c)                             \
	{                                                                                     \
		wait_function *next = os_libc_symbol(&libc_##name, #name);                    \
                                                                                              \
		return would_wait(a) ? parked(next, a, b, c) : next(a, b, c, 0, 0, 0, 0);     \
	}                                                                                     \
	WEAK_EXPORT lock_function interposed_##name __asm__(#name);                           \
	long interposed_##name(long a, long b, long c)                                        \
	{                                                                                     \
		lock_function *next = READ_ONCE(libc_##name);                                 \
                                                                                              \
		return likely(next && !would_wait(a)) ? next(a, b, c) : slow_##name(a, b, c); \
	}

INTERPOSE_LOCK(pthread_mutex_lock, is_taken, lock_parked)
INTERPOSE_LOCK(pthread_mutex_timedlock, is_taken, lock_parked)
INTERPOSE_LOCK(pthread_mutex_clocklock, is_taken, lock_parked)
INTERPOSE_LOCK(mtx_lock, is_taken, lock_parked)
INTERPOSE_LOCK(mtx_timedlock, is_taken, lock_parked)
INTERPOSE_LOCK(pthread_rwlock_rdlock, bars_readers, lock_parked)
INTERPOSE_LOCK(pthread_rwlock_timedrdlock, bars_readers, lock_parked)
INTERPOSE_LOCK(pthread_rwlock_clockrdlock, bars_readers, lock_parked)
INTERPOSE_LOCK(pthread_rwlock_wrlock, bars_writers, lock_parked)
INTERPOSE_LOCK(pthread_rwlock_timedwrlock, bars_writers, lock_parked)
INTERPOSE_LOCK(pthread_rwlock_clockwrlock, bars_writers, lock_parked)
INTERPOSE_LOCK(pthread_once, is_in_progress, once_parked)
INTERPOSE_LOCK(call_once, is_in_progress, once_parked)

INTERPOSE(WEAK_EXPORT, pthread_barrier_wait, PARKED(NO_TRANSFER, a))

/* lib/exports.map leaves the callers of glibc's first condition variables to glibc. */
#define INTERPOSE_CONDITION(name)    \
	INTERPOSE(WEAK_EXPORT, name, \
		  is_plain(b) ? PARKED(NO_TRANSFER, a, b, c, d) : forward(next, a, b, c, d))

INTERPOSE_CONDITION(pthread_cond_wait)
INTERPOSE_CONDITION(pthread_cond_timedwait)
INTERPOSE_CONDITION(pthread_cond_clockwait)
INTERPOSE_CONDITION(cnd_wait)
INTERPOSE_CONDITION(cnd_timedwait)

/* A library that names no version would get those first ones here, and our waits. */
#define FORWARD_CONDITION(name) INTERPOSE(WEAK_EXPORT, name, forward(next, a, b, 0, 0))

FORWARD_CONDITION(pthread_cond_init)
FORWARD_CONDITION(pthread_cond_destroy)
FORWARD_CONDITION(pthread_cond_signal)
FORWARD_CONDITION(pthread_cond_broadcast)
