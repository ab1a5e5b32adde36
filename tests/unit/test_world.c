// SPDX-License-Identifier: MIT
/* Stopping threads, with no heap above. */
#include "support/bystanders.h"
#include "support/marks.h"
#include "support/steps.h"

#include "base/options.h"
#include "os/os.h"
#include "os/signals.h"
#include "roots/roots.h"
#include "thread/mutator.h"
#include "thread/cursors.h"
#include "thread/stop_signal.h"
#include "thread/world.h"

#include <errno.h>
#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4 };

static void expect_standstill(void)
{
	unsigned long before = READ_ONCE(progress);

	count_buffers();
	sched_yield();
	CHECK(READ_ONCE(progress) == before);
}

/* Passes through every state, and is busy for much of its time. */
static void *churn(void *unused)
{
	volatile struct pgc_buffer *buffer = &pgc_thread_buffer;

	for (unsigned int i = 1; !has_reached(END); i++) {
		errno = EDOM;
		buffer->busy = 1;
		advance(NULL);
		buffer->busy = 0;
		advance(NULL);
		CHECK(*(volatile int *)&errno == EDOM);
		if (i % 16 == 0)
			pgc_blocking(nothing, NULL);
		if (i % 1024 == 0)
			sched_yield();
		if (i % 8192 == 0)
			while_stopped(expect_standstill);
	}
	return unused;
}

static void stop_churning_threads(void)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		threads[i] = spawn(churn, NULL);
	for (uint64_t end = os_now_ns() + 300 * NS_PER_MS; os_now_ns() < end;)
		while_stopped(expect_standstill);
	/* Stops in a row leave the others time to run. */
	for (unsigned long goal = READ_ONCE(progress) + 1000; READ_ONCE(progress) < goal;)
		while_stopped(expect_standstill);
	reach_step(END);
	for (int i = 0; i < THREADS; i++)
		join(threads[i]);
	CHECK(attached_threads() == 1);
}

static void stopped_threads_stand_still(void)
{
	marks_init();
	stop_churning_threads();
}

static void a_real_time_stop_signal(void)
{
	marks_init();
	options.stop_signal = SIGRTMIN + 3;
	CHECK(roots_init() == 0);
	CHECK(signal(SIGPWR, SIG_IGN) == SIG_DFL);
	stop_churning_threads();
}

static pid_t sleeper_id;

static void *stay_busy(void *unused)
{
	volatile struct pgc_buffer *buffer = &pgc_thread_buffer;

	sleeper_id = gettid();
	cursors_show(&pgc_thread_buffer);
	buffer->busy = 1;
	reach_step(1);
	while (!cursors_are_hidden())
		sched_yield();
	advance(NULL);
	buffer->busy = 0;
	await_step(END);
	return unused;
}

static void stop_twice(void *unused)
{
	(void)unused;
	CHECK(world_stop() == sleeper_id && READ_ONCE(progress) == 1);
	world_resume();
	world_stop();
	expect_standstill();
	world_resume();
}

static void a_busy_thread_declines(void)
{
	marks_init();

	pthread_t thread = spawn(stay_busy, NULL);

	await_step(1);
	world_exclusive(stop_twice, NULL);
	reach_step(END);
	join(thread);
}

static pthread_t target;

static void advance_on_signal(int number)
{
	(void)number;
	advance(NULL);
}

static void *read_for_ever(void *unused)
{
	int ends[2];
	char byte;

	CHECK(pipe(ends) == 0);
	pthread_cleanup_push((void (*)(void *))(void (*)(void))advance, NULL);
	reach_step(1);
	CHECK(read(ends[0], &byte, 1) == 1);
	pthread_cleanup_pop(false);
	return unused;
}

static void disturb(void)
{
	CHECK(pthread_kill(target, SIGUSR1) == 0 && pthread_kill(target, SIGPWR) == 0);
	CHECK(raise(SIGUSR1) == 0 && pthread_cancel(target) == 0);
	usleep(20000);
	CHECK(READ_ONCE(progress) == 0);
}

static void handlers_and_cancellation_wait_for_the_resume(void)
{
	marks_init();
	signal(SIGUSR1, advance_on_signal);
	target = spawn(read_for_ever, NULL);
	await_step(1);
	CHECK(raise(SIGPWR) == 0 && pthread_kill(target, SIGPWR) == 0);
	usleep(10000);
	while_stopped(disturb);
	CHECK(join(target) == PTHREAD_CANCELED && progress >= 2);
}

/* The stop signal */

static void expect_refusal(int number, const char *reason)
{
	options.stop_signal = number;
	CHECK(world_init() == -1 && errno == EINVAL);
	CHECK(strstr(pgc_error(), "stop-signal") && strstr(pgc_error(), reason));
}

static void *block_all_and_wait(void *unused)
{
	sigset_t all;

	sigfillset(&all);
	CHECK(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
	return wait_for_end(unused);
}

static void unfit_stop_signals(void)
{
	signal(SIGUSR1, advance_on_signal);
	spawn(block_all_and_wait, NULL);
	await_step(1);
	expect_refusal(SIGKILL, "cannot be caught");
	expect_refusal(SIGSEGV, "faults");
	expect_refusal(SIGCONT, "job control");
	expect_refusal(32, "reserves");
	expect_refusal(33, "reserves");
	expect_refusal(SIGUSR1, "has a handler");
	expect_refusal(SIGUSR2, "blocks it");
	marks_init();
	CHECK(attached_threads() == 2);
}

static void *run_with_all_blocked(void *unused)
{
	sigset_t all;

	sigfillset(&all);
	CHECK(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
	for (reach_step(1); !has_reached(END);)
		;
	return unused;
}

static void *run_with_all_but_sigpwr_blocked(void *unused)
{
	os_mask_signals(SIG_SETMASK, ~os_signal_bit(SIGPWR));
	for (reach_step(1); !has_reached(END);)
		;
	return unused;
}

static void a_thread_blocks_the_signal_that_takes_over(void)
{
	marks_init();
	spawn(run_with_all_but_sigpwr_blocked, NULL);
	await_step(1);
	signal(SIGPWR, advance_on_signal);
	CHECK(attached_threads() == 2 && attached_threads() == 2 && progress == 0);
}

static void give_handler_to_stop_signal(__typeof__(sigaction) *set)
{
	unsigned long before = progress;
	int number = stop_signal();

	/* A thread that has not woken from the last stop needs no signal, so none is looked at. */
	for_each_mutator(mutator)
		while (READ_ONCE(mutator->state) != MUTATOR_RUNNING)
			sched_yield();
	CHECK(set(number, &(struct sigaction){ .sa_handler = advance_on_signal }, NULL) == 0);
	CHECK(attached_threads() == 2 && progress == before);
	CHECK(raise(number) == 0 && progress == before + 1);
}

static void take_stop_signals(__typeof__(sigaction) *set)
{
	marks_init();
	spawn(run_with_all_blocked, NULL);
	await_step(1);
	CHECK(signal(SIGPWR, SIG_IGN) == SIG_DFL && signal(SIGPWR, SIG_DFL) == SIG_IGN);
	CHECK(attached_threads() == 2 && stop_signal() == SIGPWR);
	give_handler_to_stop_signal(set);
	CHECK(stop_signal() == SIGRTMAX - 3);
	give_handler_to_stop_signal(set);
}

static void the_program_takes_the_stop_signals(void)
{
	take_stop_signals(sigaction);
}

static void it_does_so_behind_our_back(void)
{
	take_stop_signals(sigaction_unseen);
}

/* Locks and fork */

static int stop_from_callback(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)object;
	(void)size;
	(void)unused;
	return attached_threads();
}

static void *stop_under_loader_lock(void *unused)
{
	while (!has_reached(END))
		CHECK(dl_iterate_phdr(stop_from_callback, NULL) > 0);
	return unused;
}

static void *stop_once(void *unused)
{
	CHECK(attached_threads() == 2);
	return unused;
}

static void expect_lone_child(bool initialised)
{
	pid_t child = fork();

	if (!child) {
		if (!initialised)
			marks_init();
		CHECK(attached_threads() == 1);
		join(spawn(stop_once, NULL));
		_exit(0);
	}
	await_child(child);
}

static void *fork_often(void *unused)
{
	for (int i = 0; i < (in_guest() ? 3 : 10); i++)
		expect_lone_child(true);
	return unused;
}

static void forks_among_stops(void)
{
	spawn(wait_for_end, NULL);
	await_step(1);
	expect_lone_child(false);
	marks_init();

	pthread_t threads[] = { spawn(churn, NULL), spawn(churn, NULL) };

	target = spawn(stop_under_loader_lock, NULL);
	fork_often(NULL);
	join(spawn(fork_often, NULL));
	for (int i = 0; i < 100; i++)
		attached_threads();
	reach_step(END);
	join(threads[0]);
	join(threads[1]);
	join(target);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CHILD_TEST(stopped_threads_stand_still),
		CHILD_TEST(a_real_time_stop_signal),
		CHILD_TEST(a_busy_thread_declines),
		CHILD_TEST(handlers_and_cancellation_wait_for_the_resume),
		CHILD_TEST(unfit_stop_signals),
		CHILD_TEST(the_program_takes_the_stop_signals),
		CHILD_TEST(a_thread_blocks_the_signal_that_takes_over),
		CHILD_TEST(it_does_so_behind_our_back),
		CHILD_TEST(forks_among_stops),
	};

	return run_suite(tests);
}
