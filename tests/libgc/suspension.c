// SPDX-License-Identifier: MIT
/* Suspending one thread: javaxfc.h. */
#include "libgc/cases.h"

#include <gc/javaxfc.h>
#include <link.h>
#include <malloc.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>

enum { WORKERS = 3, ROUNDS = 90 };

static counter steps[WORKERS], stage, has_ended, signals;
static struct batch *_Atomic held;
static int channel[2];

/* Long enough for a thread that is not suspended to show it. */
static void expect_still(const counter *watched)
{
	size_t before = *watched;

	usleep(20000);
	CHECK(*watched == before);
}

static void *hold_and_spin(void *unused)
{
	void *on_stack[BATCH];

	held = new_batch(.slots = on_stack);
	while (!has_ended)
		steps[0]++;
	GC_reachable_here(on_stack);
	return unused;
}

static void count_signal(int number)
{
	(void)number;
	signals++;
}

static pthread_t start_and_suspend(void *(*body)(void *))
{
	pthread_t thread = start_thread(body, NULL);

	wait_until_reaches(&steps[0], 1);
	CHECK(!GC_is_thread_suspended(thread));
	GC_suspend_thread(thread);
	CHECK(GC_is_thread_suspended(thread));
	return thread;
}

static void resume_and_join(pthread_t thread)
{
	has_ended = true;
	GC_resume_thread(thread);
	CHECK(!GC_is_thread_suspended(thread));
	join_thread(thread);
}

CASE(a_suspended_thread_stands_still_and_keeps_its_objects)
{
	pthread_t thread = start_and_suspend(hold_and_spin);
	size_t before = steps[0];

	/* Suspensions are not counted. */
	GC_suspend_thread(thread);
	expect_kept(held);
	GC_stop_world_external();
	GC_start_world_external();
	expect_still(&steps[0]);
	CHECK(steps[0] == before);
	GC_resume_thread(thread);
	wait_until_reaches(&steps[0], before + 1);
	resume_and_join(thread);
}

CASE(a_suspended_thread_runs_no_handler)
{
	CHECK(signal(SIGUSR1, count_signal) != SIG_ERR);

	pthread_t thread = start_and_suspend(hold_and_spin);

	CHECK(pthread_kill(thread, SIGUSR1) == 0);
	expect_still(&signals);
	CHECK(!signals);
	GC_resume_thread(thread);
	wait_until_reaches(&signals, 1);
	resume_and_join(thread);
}

static void *read_channel(void *unused)
{
	char byte;

	steps[0]++;
	CHECK(read(channel[0], &byte, 1) == 1);
	return unused;
}

static void *hold_and_read(void *blocks)
{
	void *on_stack[BATCH];

	held = new_batch(.slots = on_stack);
	blocks ? GC_do_blocking(read_channel, NULL) : read_channel(NULL);
	stage++;
	GC_reachable_here(on_stack);
	return NULL;
}

static void suspend_in_read(bool blocks, bool is_idle)
{
	stage = steps[0] = 0;
	CHECK(pipe(channel) == 0);

	pthread_t thread = start_thread(hold_and_read, blocks ? &blocks : NULL);

	wait_until_reaches(&steps[0], 1);
	usleep(5000);
	for (int i = 0; is_idle && i < 4; i++)
		collect();
	GC_suspend_thread(thread);
	CHECK(write(channel[1], "", 1) == 1);
	expect_kept(held);
	expect_still(&stage);
	CHECK(!stage);
	resume_and_join(thread);
	CHECK(stage);
}

CASE(a_suspended_thread_does_not_return_from_a_wait)
{
	suspend_in_read(false, false);
	suspend_in_read(false, true);
}

CASE(a_suspended_thread_does_not_leave_a_blocking_region)
{
	suspend_in_read(true, false);
	suspend_in_read(true, true);
}

static sem_t token;

static void *take_token(void *unused)
{
	steps[0]++;
	CHECK(sem_wait(&token) == 0);
	return unused;
}

/* So a thread that holds a lock as it suspends another can take that lock again. */
CASE(a_suspended_thread_takes_nothing_that_it_was_waiting_for)
{
	CHECK(sem_init(&token, 0, 0) == 0);
	for (int collections = 0; collections <= 4; collections += 4) {
		steps[0] = 0;

		pthread_t thread = start_thread(take_token, NULL);

		wait_until_reaches(&steps[0], 1);
		usleep(5000);
		for (int i = 0; i < collections; i++)
			collect();
		GC_suspend_thread(thread);
		CHECK(sem_post(&token) == 0);
		collect();
		usleep(20000);
		CHECK(sem_trywait(&token) == 0 && sem_post(&token) == 0);
		resume_and_join(thread);
	}
}

static void *poll_channel(void *unused)
{
	steps[0]++;
	usleep(1000);
	CHECK(poll(&(struct pollfd){ .fd = channel[0], .events = POLLIN }, 1, -1) == 1);
	return unused;
}

CASE(a_wait_goes_on_after_a_suspension, .only_pagegc = true)
{
	CHECK(pipe(channel) == 0);

	pthread_t thread = start_and_suspend(poll_channel);

	for (int round = 0; round < ROUNDS; round++) {
		GC_resume_thread(thread);
		usleep(round * 4);
		GC_suspend_thread(thread);
	}
	CHECK(write(channel[1], "", 1) == 1);
	resume_and_join(thread);
}

static void *suspend_self(void *unused)
{
	GC_suspend_thread(pthread_self());
	stage++;
	return unused;
}

CASE(a_thread_may_suspend_itself)
{
	pthread_t thread = start_thread(suspend_self, NULL);

	while (!GC_is_thread_suspended(thread))
		usleep(200);
	collect();
	expect_still(&stage);
	CHECK(!stage);
	resume_and_join(thread);
}

static void *end_at_once(void *unused)
{
	steps[0]++;
	return unused;
}

CASE(a_thread_may_be_suspended_as_it_ends_and_afterwards)
{
	for (int round = 0; round < ROUNDS; round++) {
		pthread_t thread = start_thread(end_at_once, NULL);

		if (round % 2)
			usleep(round * 4);
		CHECK(!GC_is_thread_suspended(thread));
		GC_suspend_thread(thread);
		CHECK(GC_is_thread_suspended(thread));
		resume_and_join(thread);
	}
}

static void *count_steps(void *unused)
{
	while (!has_ended)
		steps[0]++;
	return unused;
}

CASE(a_thread_may_be_suspended_as_soon_as_it_is_created)
{
	for (int round = 0; round < 8; round++) {
		has_ended = false;

		pthread_t thread = start_thread(count_steps, NULL);

		GC_suspend_thread(thread);
		expect_still(&steps[0]);
		resume_and_join(thread);
	}
}

CASE(an_unregistered_thread_is_not_suspended)
{
	pthread_t thread;

	GC_INIT();
	CHECK(pthread_create(&thread, NULL, count_steps, NULL) == 0);
	GC_suspend_thread(thread);
	CHECK(!GC_is_thread_suspended(thread));
	wait_until_reaches(&steps[0], steps[0] + 1);
	has_ended = true;
	CHECK(pthread_join(thread, NULL) == 0);
}

CASE(a_child_has_no_suspended_threads)
{
	GC_set_handle_fork(true);

	pthread_t thread = start_and_suspend(hold_and_spin);
	pid_t child = fork();

	if (!child) {
		CHECK(!GC_is_thread_suspended(thread) && !GC_is_thread_suspended(pthread_self()));
		collect_by_allocating();
		join_thread(start_thread(do_nothing, NULL));
		_exit(0);
	}
	wait_for_success(child);
	expect_still(&steps[0]);
	resume_and_join(thread);
}

static void *step(void *own)
{
	++*(counter *)own;
	return NULL;
}

static int step_in_loader(struct dl_phdr_info *library, size_t size, void *own)
{
	(void)library, (void)size;
	return step(own) != NULL;
}

static void *use_the_collector(void *own)
{
	void **list = NULL;

	for (size_t turn = 0; !has_ended; turn++) {
		void **link = GC_malloc(turn % 3 ? 32 : 20 * KIB);

		CHECK(!list || list[1] == list);
		link[0] = turn % 512 ? list : NULL;
		list = link[1] = link;
		GC_free(GC_malloc_uncollectable(16));
		GC_call_with_alloc_lock(step, own);
		if (own == &steps[0] && turn % 8 == 0)
			GC_gcollect();
		if (own == &steps[1] && stage)
			dl_iterate_phdr(step_in_loader, own);
		if (own == &steps[2] && turn % 64 == 0)
			GC_start_incremental_collection();
		/* Locks are not fair. */
		if (turn % 16 == 0)
			usleep(100);
	}
	return NULL;
}

static void suspend_in_turn(void)
{
	pthread_t threads[WORKERS];

	for (size_t i = 0; i < WORKERS; i++)
		threads[i] = start_thread(use_the_collector, &steps[i]);
	for (size_t round = 0; round < ROUNDS; round++) {
		size_t chosen = round % WORKERS, other = (round + 1) % WORKERS;

		GC_suspend_thread(threads[chosen]);

		size_t before = steps[chosen];

		if (round % 4 == 0)
			GC_gcollect();
		wait_until_reaches(&steps[other], steps[other] + 2);
		CHECK(steps[chosen] == before);
		GC_resume_thread(threads[chosen]);
	}
	has_ended = true;
	for (size_t i = 0; i < WORKERS; i++)
		join_thread(threads[i]);
}

/* On libgc it may be suspended just as it is woken for the lock, and all others then wait. */
CASE(threads_may_be_suspended_inside_the_collector, .only_pagegc = true)
{
	suspend_in_turn();
}

/* On libgc the next collection would wait for the loader's lock. */
CASE(threads_are_not_suspended_inside_the_loader, .only_pagegc = true)
{
	GC_enable_incremental();
	stage = 1;
	suspend_in_turn();
}

/* malloc_stats prints under the lock of an arena. */
static ssize_t print_slowly(void *unused, const char *text, size_t size)
{
	(void)unused, (void)text;
	if (stage++ == 0)
		usleep(100000);
	return (ssize_t)size;
}

static void *hold_malloc_lock(void *unused)
{
	malloc_stats();
	wait_until_reaches(&has_ended, 1);
	return unused;
}

/* The first collection starts a worker, for which the C library allocates. */
static void *collect_when_told(void *unused)
{
	steps[0]++;
	wait_until_reaches(&stage, 1);
	GC_gcollect();
	wait_until_reaches(&has_ended, 1);
	return unused;
}

CASE(the_collector_waits_for_no_lock_of_a_suspended_thread, .options = "stress=0,workers=2")
{
	CHECK(mallopt(M_ARENA_MAX, 1));
	CHECK((stderr = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = print_slowly })));
	CHECK(setvbuf(stderr, NULL, _IONBF, 0) == 0);

	pthread_t collecting = start_thread(collect_when_told, NULL);

	wait_until_reaches(&steps[0], 1);

	pthread_t holding = start_thread(hold_malloc_lock, NULL);

	wait_until_reaches(&stage, 1);
	usleep(20000);
	GC_suspend_thread(holding);
	GC_suspend_thread(collecting);
	GC_resume_thread(holding);
	resume_and_join(collecting);
	join_thread(holding);
}

static pthread_t rivals[2];

static void *suspend_rival(void *index)
{
	pthread_t *rival = &rivals[!index];

	wait_until_reaches(&stage, 1);
	for (int round = 0; round < 10 * ROUNDS; round++) {
		GC_suspend_thread(*rival);
		GC_resume_thread(*rival);
	}
	has_ended++;
	wait_until_reaches(&has_ended, 2);
	return NULL;
}

CASE(two_threads_may_try_to_suspend_each_other, .only_pagegc = true)
{
	rivals[0] = start_thread(suspend_rival, NULL);
	rivals[1] = start_thread(suspend_rival, rivals);
	stage = 1;
	wait_until_reaches(&has_ended, 2);
	join_thread(rivals[0]);
	join_thread(rivals[1]);
}
