// SPDX-License-Identifier: MIT
/* How threads come and go, and blocking regions, with no heap above. */
#include "support/bystanders.h"
#include "support/marks.h"
#include "support/steps.h"

#include "os/spawn.h"
#include "thread/cursors.h"
#include "thread/world.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>
#include <unistd.h>

static pthread_t target;

static void *attach_and_detach(void *unused)
{
	reach_step(1);
	await_step(2);
	CHECK(pgc_thread_attach() == 0 && pgc_thread_attach() == 0 && attached_threads() == 2);
	CHECK(pgc_thread_detach() == 0 && pgc_thread_detach() == 0);
	reach_step(3);
	await_step(4);
	CHECK(world_attach() == 0 && attached_threads() == 2);
	return unused;
}

static void a_thread_that_slipped_past(void)
{
	marks_init();

	pthread_t thread = spawn_unseen(attach_and_detach, NULL);

	await_step(1);
	CHECK(attached_threads() == 1);
	reach_step(2);
	await_step(3);
	CHECK(attached_threads() == 1);
	reach_step(4);
	join(thread);
	CHECK(attached_threads() == 1);
}

static pthread_key_t key;

static void attach_in_destructor(void *rounds_to_wait)
{
	uintptr_t left = (uintptr_t)rounds_to_wait - 1;

	if (!left)
		CHECK(world_attach() == 0 && attached_threads() == 2);
	pthread_setspecific(key, (void *)left);
}

static void *set_key(void *value)
{
	pthread_setspecific(key, value);
	return NULL;
}

static void attaching_in_every_round_of_destructors(void)
{
	marks_init();
	CHECK(pthread_key_create(&key, attach_in_destructor) == 0);
	for (uintptr_t round = 1; round <= PTHREAD_DESTRUCTOR_ITERATIONS; round++) {
		join(spawn(set_key, (void *)round));
		join(spawn_unseen(set_key, (void *)round));
		CHECK(attached_threads() == 1);
	}
}

static int c11_thread(void *by_exit)
{
	if (by_exit)
		thrd_exit(-7);
	return attached_threads();
}

static void c11_threads(void)
{
	thrd_t thread;
	int result;

	marks_init();
	CHECK(thrd_create(&thread, c11_thread, NULL) == thrd_success);
	CHECK(thrd_join(thread, &result) == thrd_success && result == 2);
	CHECK(thrd_create(&thread, c11_thread, "exit") == thrd_success);
	CHECK(thrd_join(thread, &result) == thrd_success && result == -7);
	CHECK(thrd_create(&thread, c11_thread, NULL) == thrd_success);
	CHECK(thrd_detach(thread) == thrd_success);
}

static void *outlive_main(void *unused)
{
	pthread_t internal;

	marks_init();
	CHECK(os_spawn(&internal, nothing, &key, OS_SMALL_STACK) == 0 && join(internal) == &key);
	CHECK(os_spawn(&internal, wait_for_end, NULL, OS_SMALL_STACK) == 0);
	await_step(1);
	CHECK(attached_threads() == 2);
	reach_step(2);
	while (attached_threads() == 2)
		usleep(100);
	CHECK(is_found(0) && join(target) == mark(0));
	advance(NULL);
	return unused;
}

static void expect_progress(void)
{
	CHECK(progress);
}

/* The process ends with its last thread, although an internal one is left. */
static void main_neither_starts_the_library_nor_stays(void)
{
	atexit(expect_progress);
	target = pthread_self();
	spawn(outlive_main, NULL);
	await_step(2);
	pthread_exit(mark(0));
}

/* Blocking regions */

static void *try_forbidden_calls(void *result)
{
	CHECK(pgc_blocking(nothing, result) == result && cursors_are_hidden());
	CHECK(!pgc_bump(&(struct pgc_type_head){ .cell_size = PGC_GRANULE }));
	CHECK(world_attach() == -1 && strstr(pgc_error(), "pgc_blocking"));
	CHECK(pgc_thread_detach() == -1 && errno == EPERM);
	errno = EDOM;
	return result;
}

static void empty_buffer(struct pgc_buffer *buffer)
{
	buffer->top = buffer->end = 0;
}

static void empty_buffers(void)
{
	world_each_buffer(empty_buffer);
}

static void *collect(void *unused)
{
	while_stopped(empty_buffers);
	return unused;
}

static void *have_another_collect(void *unused)
{
	return join(spawn(collect, unused));
}

static void a_blocking_region_hides_the_buffer(void)
{
	marks_init();
	pgc_thread_buffer = (struct pgc_buffer){ .top = 4096, .end = 8192 };
	cursors_show(&pgc_thread_buffer);
	CHECK(pgc_blocking(try_forbidden_calls, &key) == &key && errno == EDOM);
	CHECK(pgc_thread_buffer.top == 4096 && pgc_thread_buffer.end == 8192);
	pgc_blocking(have_another_collect, NULL);
	CHECK(pgc_thread_buffer.top == 0 && pgc_thread_buffer.end == 0);
	CHECK(!pgc_blocking(NULL, NULL) && errno == EINVAL);
}

static void *end_here(void *by_exit)
{
	if (by_exit)
		pthread_exit(by_exit);
	for (;;)
		pause();
}

static void expect_to_run_again(void *unused)
{
	CHECK(world_attach() == 0);
	advance(unused);
}

static void *end_while_blocked(void *by_exit)
{
	pthread_cleanup_push(expect_to_run_again, NULL);
	pgc_blocking(end_here, by_exit);
	pthread_cleanup_pop(false);
	return NULL;
}

static void ending_in_a_blocking_region(void)
{
	marks_init();
	CHECK(join(spawn(end_while_blocked, &key)) == &key);
	target = spawn(end_while_blocked, NULL);
	CHECK(pthread_cancel(target) == 0 && join(target) == PTHREAD_CANCELED);
	CHECK(progress == 2 && attached_threads() == 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CHILD_TEST(a_thread_that_slipped_past),
		CHILD_TEST(attaching_in_every_round_of_destructors),
		CHILD_TEST(c11_threads),
		CHILD_TEST(main_neither_starts_the_library_nor_stays),
		CHILD_TEST(a_blocking_region_hides_the_buffer),
		CHILD_TEST(ending_in_a_blocking_region),
	};

	return run_suite(tests);
}
