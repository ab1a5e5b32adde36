// SPDX-License-Identifier: MIT
/* Pauses pass by a thread in each kind of wait, and it leaves the wait only after them. */
#include "support/idlers.h"

#include <pagegc/runtime.h>

#include <linux/futex.h>
#include <sys/syscall.h>
#include <threads.h>

/* Each wait */

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static mtx_t c11_mutex;
static cnd_t c11_condition;
static pthread_t joined;
static uint32_t futex;
static const struct timespec never = { .tv_sec = INT32_MAX * 2L };

#define WITH_MUTEX(call) ((call) || pthread_mutex_unlock(&mutex))
#define WITH_RWLOCK(call) ((call) || pthread_rwlock_unlock(&rwlock))
#define WITH_C11(call) ((call) || mtx_unlock(&c11_mutex))

/* clang-format off */
/* Each with what makes it wait, and what ends that. All three give 0. */
#define WAITS(X)										\
	X(pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex),				\
	  WITH_MUTEX(pthread_mutex_lock(&mutex)))						\
	X(pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex),				\
	  WITH_MUTEX(pthread_mutex_timedlock(&mutex, &never)))					\
	X(pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex),				\
	  WITH_MUTEX(pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, &never)))			\
	X(pthread_rwlock_wrlock(&rwlock), pthread_rwlock_unlock(&rwlock),			\
	  WITH_RWLOCK(pthread_rwlock_rdlock(&rwlock)))						\
	X(pthread_rwlock_wrlock(&rwlock), pthread_rwlock_unlock(&rwlock),			\
	  WITH_RWLOCK(pthread_rwlock_timedrdlock(&rwlock, &never)))				\
	X(pthread_rwlock_wrlock(&rwlock), pthread_rwlock_unlock(&rwlock),			\
	  WITH_RWLOCK(pthread_rwlock_clockrdlock(&rwlock, CLOCK_MONOTONIC, &never)))		\
	X(pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock),			\
	  WITH_RWLOCK(pthread_rwlock_wrlock(&rwlock)))						\
	X(pthread_rwlock_wrlock(&rwlock), pthread_rwlock_unlock(&rwlock),			\
	  WITH_RWLOCK(pthread_rwlock_timedwrlock(&rwlock, &never)))				\
	X(pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock),			\
	  WITH_RWLOCK(pthread_rwlock_clockwrlock(&rwlock, CLOCK_MONOTONIC, &never)))		\
	X(0, signal_condition(),								\
	  pthread_mutex_lock(&mutex) || WITH_MUTEX(pthread_cond_wait(&condition, &mutex)))	\
	X(0, signal_condition(), pthread_mutex_lock(&mutex) ||					\
	  WITH_MUTEX(pthread_cond_timedwait(&condition, &mutex, &never)))			\
	X(0, signal_condition(), pthread_mutex_lock(&mutex) ||					\
	  WITH_MUTEX(pthread_cond_clockwait(&condition, &mutex, CLOCK_MONOTONIC, &never)))	\
	X(mtx_lock(&c11_mutex), mtx_unlock(&c11_mutex), WITH_C11(mtx_lock(&c11_mutex)))		\
	X(mtx_lock(&c11_mutex), mtx_unlock(&c11_mutex),						\
	  WITH_C11(mtx_timedlock(&c11_mutex, &never)))						\
	X(0, signal_c11(), mtx_lock(&c11_mutex) || WITH_C11(cnd_wait(&c11_condition, &c11_mutex)))	\
	X(0, signal_c11(), mtx_lock(&c11_mutex) ||						\
	  WITH_C11(cnd_timedwait(&c11_condition, &c11_mutex, &never)))				\
	X(0, pass_barrier(), pass_barrier())							\
	X(start_joined(), pass_barrier(), pthread_join(joined, NULL))				\
	X(start_joined(), pass_barrier(), pthread_timedjoin_np(joined, NULL, &never))		\
	X(start_joined(), pass_barrier(), thrd_join(joined, NULL))				\
	X(0, wake_futex(), wait_for_futex())							\
	X(0, pass_barrier(), pgc_blocking(pass_barrier_in_thread, NULL) != NULL)
/* clang-format on */

static int signal_condition(void)
{
	return pthread_mutex_lock(&mutex) || WITH_MUTEX(pthread_cond_signal(&condition));
}

static int signal_c11(void)
{
	return mtx_lock(&c11_mutex) || WITH_C11(cnd_signal(&c11_condition));
}

static int pass_barrier(void)
{
	int result = pthread_barrier_wait(&barrier);

	return result == PTHREAD_BARRIER_SERIAL_THREAD ? 0 : result;
}

static void *pass_barrier_in_thread(void *unused)
{
	CHECK(pass_barrier() == 0);
	return unused;
}

static int start_joined(void)
{
	return pthread_create(&joined, NULL, pass_barrier_in_thread, NULL);
}

static int wake_futex(void)
{
	WRITE_ONCE(futex, 1);
	return syscall(SYS_futex, &futex, FUTEX_WAKE_PRIVATE, 1) < 0;
}

static int wait_for_futex(void)
{
	return syscall(SYS_futex, &futex, FUTEX_WAIT_PRIVATE, 0, NULL) != 0 && errno != EAGAIN;
}

#define MAKE_WAIT(before, after, wait) \
	if (left-- == 0)               \
		CHECK((wait) == 0);

static void *make_wait(void *number)
{
	struct chain *chain = new_chain(7);
	intptr_t left = (intptr_t)number;

	announce();
	/* NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions): one wait is the point */
	WAITS(MAKE_WAIT)
	CHECK(is_running());
	check_chain(chain, 7);
	return NULL;
}

static no_inline pthread_t pass_waiter_by(intptr_t number)
{
	pthread_t thread = spawn_until_idle(make_wait, (void *)number);
	uint64_t reuses = idle_reuses();

	collect(pgc_collect);
	CHECK(is_idle() && !waiter->context->interrupted && idle_reuses() > reuses);
	return thread;
}

#define TRY_WAIT(before, after, wait)      \
	CHECK((before) == 0);              \
	thread = pass_waiter_by(number++); \
	CHECK((after) == 0);               \
	join(thread);

static void pauses_pass_by_each_wait(void)
{
	intptr_t number = 0;
	pthread_t thread;

	CHECK(pthread_barrier_init(&barrier, NULL, 2) == 0);
	CHECK(mtx_init(&c11_mutex, mtx_timed) == 0 && cnd_init(&c11_condition) == 0);
	WAITS(TRY_WAIT)
}

static pthread_once_t once = PTHREAD_ONCE_INIT;

static void initialize(void)
{
	CHECK(is_running());
	if (!progress++)
		await_byte();
	check_chain(new_chain(1), 1);
}

static void *initialize_once(void *unused)
{
	if (progress)
		announce();
	CHECK(pthread_once(&once, initialize) == 0 && is_running());
	return unused;
}

static void a_waiter_takes_over_from_a_cancelled_initializer(void)
{
	CHECK(pipe(ends) == 0);

	pthread_t first = spawn_until_idle(initialize_once, NULL);
	pthread_t second = spawn_until_idle(initialize_once, NULL);

	CHECK(pthread_cancel(first) == 0 && join(first) == PTHREAD_CANCELED);
	CHECK(!join(second) && progress == 2);
}

/* Each way out */

static void leave_condition(void *unused)
{
	CHECK(is_running() && pthread_mutex_unlock(&mutex) == 0);
	advance(unused);
}

static void *await_condition(void *unused)
{
	CHECK(pthread_mutex_lock(&mutex) == 0);
	pthread_cleanup_push(leave_condition, NULL);
	announce();
	CHECK(pthread_cond_wait(&condition, &mutex) == 0);
	pthread_cleanup_pop(true);
	return unused;
}

static void on_signal(int number)
{
	(void)number;
	/* NOLINTNEXTLINE(bugprone-signal-handler): a failure ends the process */
	CHECK(is_running());
	advance(NULL);
}

static pthread_t sleeper;
static enum { BY_RETURN, BY_HANDLER, BY_CANCELLATION, WAYS_OUT } way_out;

static void rouse(void)
{
	unsigned long before = READ_ONCE(progress);

	if (way_out == BY_RETURN)
		CHECK(signal_condition() == 0);
	else if (way_out == BY_HANDLER)
		CHECK(pthread_kill(sleeper, SIGUSR1) == 0);
	else
		CHECK(pthread_cancel(sleeper) == 0);
	sleep_ms(20);
	CHECK(READ_ONCE(progress) == before && is_idle());
}

static void an_idle_thread_that_wakes_in_a_pause_runs_after_it(void)
{
	/* The first cancellation loads the unwinder, which a pause would not let it. */
	pthread_cancel(sleeper = spawn_until_idle(await_condition, NULL));
	join(sleeper);
	signal(SIGUSR1, on_signal);
	for (way_out = 0; way_out < WAYS_OUT; way_out++) {
		progress = 0;
		sleeper = spawn_until_idle(await_condition, NULL);
		while_stopped(rouse);
		while (!READ_ONCE(progress))
			sched_yield();
		CHECK(signal_condition() == 0);
		CHECK(join(sleeper) == (way_out == BY_CANCELLATION ? PTHREAD_CANCELED : NULL));
	}
}

static void *take_mutex(void *unused)
{
	CHECK(!WITH_MUTEX(pthread_mutex_lock(&mutex)));
	return unused;
}

static void release_mutex(void)
{
	CHECK(pthread_mutex_unlock(&mutex) == 0);
	sleep_ms(20);
	CHECK(!READ_ONCE(mutex.__data.__owner));
}

/* Its holder links it to its other mutexes, which may be objects. */
static void a_robust_mutex_is_not_taken_in_a_pause(void)
{
	pthread_mutexattr_t robust;

	CHECK(pthread_mutexattr_init(&robust) == 0);
	CHECK(pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST) == 0);
	CHECK(pthread_mutex_init(&mutex, &robust) == 0 && pthread_mutex_lock(&mutex) == 0);

	pthread_t thread = spawn(take_mutex, NULL);

	while (!(READ_ONCE(mutex.__data.__lock) & FUTEX_WAITERS))
		sched_yield();
	while_stopped(release_mutex);
	join(thread);
}

#ifdef __x86_64__
/* Returns what has become of the lowest word of its own frame, which was -1. */
long call_below_word(void *a, void *b, void *function);
__asm__(".pushsection .text\n"
	"call_below_word: push $-1; call *%rdx; pop %rax; ret\n"
	".popsection");

static void a_call_that_does_not_park_spares_its_callers_frame(void)
{
	pthread_mutexattr_t ceiling;

	CHECK(pthread_mutexattr_init(&ceiling) == 0);
	CHECK(pthread_mutexattr_setprotocol(&ceiling, PTHREAD_PRIO_PROTECT) == 0);
	CHECK(pthread_mutexattr_settype(&ceiling, PTHREAD_MUTEX_ERRORCHECK) == 0);
	CHECK(pthread_mutex_init(&mutex, &ceiling) == 0);
	/* It fails at once, since the mutex is not held. */
	CHECK(call_below_word(&condition, &mutex, pthread_cond_wait) == -1);
	CHECK(call_below_word(&condition, NULL, pthread_cond_signal) == -1);
}
#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
		IDLE_TEST(pauses_pass_by_each_wait),
		IDLE_TEST(a_waiter_takes_over_from_a_cancelled_initializer),
		IDLE_TEST(an_idle_thread_that_wakes_in_a_pause_runs_after_it),
		IDLE_TEST(a_robust_mutex_is_not_taken_in_a_pause),
#ifdef __x86_64__
		IDLE_TEST(a_call_that_does_not_park_spares_its_callers_frame),
#endif
	};

	return run_suite(tests);
}
