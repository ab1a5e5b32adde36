// SPDX-License-Identifier: MIT
/*
 * On one CPU, a real-time thread waits for an ordinary one that is held in the middle of its work.
 * If it spins, RLIMIT_RTTIME kills it.
 */
#include "support/cycles.h"
#include "support/marks.h"
#include "support/steps.h"

#include "cycle/cycle.h"
#include "os/spinlock.h"
#include "thread/background.h"
#include "thread/workers.h"
#include "thread/world.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum { HOLDING = 1, WAITING };

#define MOST_RUN_US 300000

static bool try_real_time(void)
{
	return !setrlimit(RLIMIT_RTTIME, &(struct rlimit){ MOST_RUN_US, MOST_RUN_US }) &&
	       !sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 });
}

static void check_privilege(void)
{
	CHECK(try_real_time());
}

static void keep_to_one_cpu(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	CHECK(sched_setaffinity(0, sizeof(one), &one) == 0);
}

static pid_t waiter;
static bool has_finished;

static bool waiter_sleeps(void)
{
	char path[64], state;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", waiter);

	FILE *file = fopen(path, "r");

	CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1 && !fclose(file));
	return state == 'S';
}

/* The ordinary side. The kernel may lend it the CPU beside a spinner, which must not help. */
static void hold(void)
{
	reach_step(HOLDING);
	await_step(WAITING);
	do
		sleep_ms(5);
	while (!waiter_sleeps());
	WRITE_ONCE(has_finished, true);
}

static void outrank_holder(void)
{
	await_step(HOLDING);
	check_privilege();
	waiter = gettid();
	reach_step(WAITING);
}

static void *fill_buffer(void *unused)
{
	WRITE_ONCE(pgc_thread_buffer.busy, 1);
	hold();
	store_release(pgc_thread_buffer.busy, 0);
	return unused;
}

static void a_fork_waits_for_a_buffer(void)
{
	marks_init();
	spawn(fill_buffer, NULL);
	outrank_holder();

	pid_t child = fork();

	if (!child)
		_exit(!has_finished);
	await_child(child);
}

static void a_stop_waits_for_a_buffer(void)
{
	marks_init();
	spawn(fill_buffer, NULL);
	outrank_holder();
	while_stopped(count_buffers);
	CHECK(READ_ONCE(has_finished));
}

static void *hold_spinlock(void *lock)
{
	spin_lock(lock);
	hold();
	spin_unlock(lock);
	return NULL;
}

static void a_spinlock_waits_for_its_holder(void)
{
	static struct spinlock lock;

	spawn(hold_spinlock, &lock);
	outrank_holder();
	spin_lock(&lock);
	CHECK(has_finished);
}

static void split_roles(unsigned int worker, void *holder)
{
	if (worker == (uintptr_t)holder)
		hold();
	else
		outrank_holder();
}

static void run_job_held_by(uintptr_t worker)
{
	marks_init();
	workers_init(2);
	workers_start();
	workers_wake(2, false);
	workers_run(split_roles, (void *)worker);
	workers_dismiss();
	CHECK(READ_ONCE(has_finished));
}

static void a_job_waits_for_a_helper(void)
{
	run_job_held_by(1);
}

static void a_helper_waits_for_the_next_job(void)
{
	run_job_held_by(0);
}

/* As if it were preempted in background_exclude, between its request and the locks. */
static void *ask_slices_to_yield(void *unused)
{
	WRITE_ONCE(background_request.yield, true);
	hold();
	WRITE_ONCE(background_request.yield, false);
	return unused;
}

static void a_slice_waits_for_the_thread_that_ends_it(void)
{
	CHECK(pgc_init("heap-max=32m") == 0);

	struct link **pairs = new_old_pairs(10000);

	run_cycle_to(STEP_MARK);
	spawn(ask_slices_to_yield, NULL);
	outrank_holder();
	cycle_hold_at(STEP_NONE);
	cycle_complete();
	CHECK(READ_ONCE(has_finished) && !cycle_step());
	check_pair(pairs[9999], 9999);
}

static void (*body)(void);

static void run_body(void)
{
	keep_to_one_cpu();
	body();
}

static void run_on_one_cpu(void **state)
{
	if (run_child(NULL, check_privilege).status) {
		print_message("skipped: this needs the privilege to use SCHED_FIFO\n");
		skip();
	}
	body = (void (*)(void)) * state;
	expect_success(NULL, run_body);
}

#define REAL_TIME_TEST(body)                                      \
	{                                                         \
#body, run_on_one_cpu, NULL, NULL, (void *)(body) \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		REAL_TIME_TEST(a_fork_waits_for_a_buffer),
		REAL_TIME_TEST(a_stop_waits_for_a_buffer),
		REAL_TIME_TEST(a_spinlock_waits_for_its_holder),
		REAL_TIME_TEST(a_job_waits_for_a_helper),
		REAL_TIME_TEST(a_helper_waits_for_the_next_job),
		REAL_TIME_TEST(a_slice_waits_for_the_thread_that_ends_it),
	};

	return run_suite(tests);
}
