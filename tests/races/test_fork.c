// SPDX-License-Identifier: MIT
/* fork and exec, while other threads are at their most awkward. */
#include "support/chain.h"
#include "support/marks.h"
#include "support/plugin.h"
#include "support/steps.h"

#include "os/signals.h"
#include "thread/service.h"
#include "thread/world.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

static void *fork_and_collect(void *unused)
{
	struct chain *chain = new_chain(1);
	pid_t child = fork();

	if (!child) {
		collect_and_overwrite();
		check_chain(chain, 1);
		_exit(0);
	}
	await_child(child);
	return unused;
}

static int linger(struct dl_phdr_info *object, size_t size, void *unused)
{
	static struct service worker = { "worker", .run = service_rest };

	(void)object;
	(void)size;
	(void)unused;
	CHECK(!service_wake(&worker) && !service_is_busy(&worker));
	reach_step(1);
	usleep(20000);
	return 1;
}

static void *hold_loader_lock(void *unused)
{
	dl_iterate_phdr(linger, NULL);
	return unused;
}

static int fork_in_callback(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)object;
	(void)size;
	fork_and_collect(unused);
	return 1;
}

static void a_fork_while_the_loader_is_locked(void)
{
	pthread_t holder = spawn(hold_loader_lock, NULL);

	await_step(1);
	fork_and_collect(NULL);
	join(holder);
	dl_iterate_phdr(fork_in_callback, NULL);
}

static void fork_or_load(unsigned int index)
{
	if (index)
		CHECK(dlclose(load_plugin("large").handle) == 0);
	else
		fork_and_collect(NULL);
}

static void forks_among_dlopen_and_dlclose(void)
{
	collect_during(fork_or_load, 2, 30);
}

static int slow_library[2];

/* dlopen reads the file under its lock of thread-locals. */
static void *load_slowly(void *unused)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", slow_library[0]);
	await_step(1);
	CHECK(!dlopen(path, RTLD_NOW));
	return unused;
}

static void *fork_after_the_load(void *unused)
{
	await_step(2);

	pid_t child = fork();

	if (!child)
		_exit(!has_reached(3));
	await_child(child);
	return unused;
}

/* A child that has half of a library's thread-locals aborts when it starts a worker. */
static void a_fork_waits_for_dlopen(void)
{
	CHECK(pipe(slow_library) == 0);

	pthread_t loader = spawn(load_slowly, NULL), forker = spawn(fork_after_the_load, NULL);
	struct pollfd first_byte = { slow_library[0], POLLIN, 0 };

	CHECK(write(slow_library[1], "", 1) == 1);
	for (reach_step(1); poll(&first_byte, 1, 0) == 1;)
		sleep_ms(1);
	reach_step(2);
	sleep_ms(200);
	reach_step(3);
	close(slow_library[1]);
	join(loader);
	join(forker);
}

static void *just_fork(void *child)
{
	*(pid_t *)child = fork();
	return NULL;
}

static void a_fork_in_a_blocking_region(void)
{
	struct chain *chain = new_chain(2);
	pid_t child;

	pgc_blocking(just_fork, &child);
	join(spawn(fork_and_collect, NULL));
	collect_and_overwrite();
	check_chain(chain, 2);
	if (!child)
		_exit(0);
	await_child(child);
}

static pthread_t pool;

static void *serve_until_told(void *unused)
{
	await_step(1);
	collect_and_overwrite();
	return unused;
}

/* As numerical libraries do with their threads. */
static void end_pool(void)
{
	if (!pool)
		return;
	reach_step(1);
	join(pool);
}

static void restart_pool(void)
{
	if (pool)
		join(spawn(serve_until_told, new_chain(3)));
}

static void register_handlers(void)
{
	pthread_atfork(end_pool, restart_pool, restart_pool);
}

/* Before every constructor, as for a library that is initialised ahead of ours. */
__attribute__((section(".preinit_array"), used)) static void (*early)(void) = register_handlers;

static void earlier_handlers_use_threads_and_the_heap(void)
{
	pool = spawn(serve_until_told, NULL);
	fork_and_collect(NULL);
}

static void *fill_buffer_slowly(void *filled)
{
	WRITE_ONCE(pgc_thread_buffer.busy, 1);
	reach_step(1);
	usleep(20000);
	*(bool *)filled = true;
	store_release(pgc_thread_buffer.busy, 0);
	return NULL;
}

static void a_fork_waits_for_a_half_made_buffer(void)
{
	bool filled = false;

	marks_init();

	pthread_t thread = spawn(fill_buffer_slowly, &filled);

	await_step(1);

	pid_t child = fork();

	if (!child)
		_exit(!filled);
	await_child(child);
	join(thread);
}

static void *stop_world(void *unused)
{
	/* pthread_create takes a lock that the stop would hold while it waits for the creator. */
	await_step(1);
	attached_threads();
	return unused;
}

static bool stop_is_pending(void)
{
	sigset_t pending;

	return sigpending(&pending) == 0 && sigismember(&pending, SIGPWR);
}

/* The signal is blocked so that it is pending, like one that arrives while execve runs. */
static void exec_with_a_stop_on_its_way(void)
{
	marks_init();
	os_mask_signals(SIG_BLOCK, os_signal_bit(SIGPWR));
	spawn(stop_world, NULL);
	reach_step(1);
	while (!stop_is_pending())
		sched_yield();
	execl("/proc/self/exe", "test_fork", "after-exec", NULL);
	CHECK(!"the new program starts");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		HEAP_TEST(a_fork_while_the_loader_is_locked),
		HEAP_TEST(forks_among_dlopen_and_dlclose),
		CHILD_TEST(a_fork_waits_for_dlopen),
		HEAP_TEST(a_fork_in_a_blocking_region),
		HEAP_TEST(earlier_handlers_use_threads_and_the_heap),
		CHILD_TEST(a_fork_waits_for_a_half_made_buffer),
		CHILD_TEST(exec_with_a_stop_on_its_way),
	};

	/* The library has unblocked the signal by now, and it would have been fatal. */
	if (argc == 2 && !strcmp(argv[1], "after-exec"))
		return stop_is_pending();
	return run_suite(tests);
}
