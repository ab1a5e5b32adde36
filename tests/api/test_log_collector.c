// SPDX-License-Identifier: MIT
/* The log and the counters of a real heap, with several threads allocating. */
#include "support/population.h"
#include "support/command.h"
#include "support/events.h"

#include <fcntl.h>
#include <pagegc.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SMALL_HEAP "heap-max=16m,young-size=256k,"

enum { THREADS = 2, KEPT = 100, PAUSES = 20 };

static pthread_t threads[THREADS];
/* The threads end by themselves, so that their lines fit the queue however the CPUs are shared. */
static uint64_t enough_pauses;

static void *allocate_on_and_on(void *unused)
{
	size_t **kept = pgc_new_pointers(KEPT);

	CHECK(kept);
	for (size_t i = 0; i % KEPT || heap_stats().pauses < enough_pauses; i++) {
		size_t *number = pgc_new_bytes(512);

		CHECK(number && (i < KEPT || *kept[i % KEPT] == i - KEPT));
		*number = i;
		kept[i % KEPT] = number;
	}
	return unused;
}

static void start_allocating(void)
{
	enough_pauses = heap_stats().pauses + PAUSES;
	for (size_t i = 0; i < THREADS; i++)
		CHECK(pthread_create(&threads[i], NULL, allocate_on_and_on, NULL) == 0);
}

static void finish_allocating(void)
{
	for (size_t i = 0; i < THREADS; i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
}

static void allocate_through_pauses(void)
{
	start_allocating();
	finish_allocating();
}

/* Leaves what `pagegc stat` says in a file named for the process. */
static void collect_and_sample(void)
{
	char path[32];

	allocate_through_pauses();
	pgc_collect();
	snprintf(path, sizeof(path), "%d.json", getpid());
	write_text(path, command_output(0, "'" BUILD_DIR "/pagegc' stat --json %d", getpid()));
}

static size_t figure_in(const char *path, const char *key)
{
	const char *found = strstr(file_text(path), key);

	assert_non_null(found);
	return strtoul(found + strlen(key), NULL, 10);
}

/* A child's figures and numbers go on from those of its parent, whose pauses it does not log. */
static void assert_log_agrees_with_sample(const char *collector, pid_t process, bool is_child)
{
	char sample[32], log[32], last[64];

	snprintf(sample, sizeof(sample), "%d.json", process);
	snprintf(log, sizeof(log), "%d.log", process);

	size_t pauses = figure_in(sample, "\"pauses\":");
	size_t young = figure_in(sample, "\"young_collections\":");
	size_t first = figure_in(log, "[gc] GC(");
	const char *text = file_text(log);

	assert_every_line(text, "\\[[0-9]+\\.[0-9]{3}s]\\[(info|debug|trace)]\\[gc[a-z,]*] .+");
	assert_int_equal(first > 0, is_child);
	assert_int_equal(first + count_of("[gc] GC(", text), pauses);
	assert_int_equal(first + count_of("[gc,cpu]", text), pauses);
	if (!is_child)
		assert_int_equal(count_of(") Pause Young", text), 2 * young);
	snprintf(last, sizeof(last), "[gc] GC(%zu) Pause Full (", pauses - 1);
	assert_holds(text, last);
	assert_holds(text, ") Eden: ");
	assert_holds(text, ") Metaspace: ");
	if (strstr(collector, "sticky")) {
		assert_holds(text, ") Mark Young ");
		assert_holds(text, strstr(collector, "always") ? ") Concurrent Sweep Young " :
								 ") Sweep Young ");
		assert_holds(text, ") Old: ");
	} else {
		assert_holds(text, ") Evacuate ");
		assert_holds(text, ") - age   1: ");
	}
	assert_holds(text, ", last thread: ");
}

static bool is_spinning;

static void *spin(void *unused)
{
	WRITE_ONCE(is_spinning, true);
	while (READ_ONCE(is_spinning))
		;
	return unused;
}

/* The log names only a thread that had to be stopped, and one that waits for a lock is parked. */
static void stop_a_running_thread(void)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, spin, NULL) == 0);
	while (!READ_ONCE(is_spinning))
		sched_yield();
	pgc_collect_young();
	WRITE_ONCE(is_spinning, false);
	CHECK(pthread_join(thread, NULL) == 0);
}

static void fork_while_collecting(void)
{
	char ids[32];

	start_allocating();
	while (!heap_stats().pauses)
		sched_yield();

	pid_t child = fork();

	if (!child) {
		stop_a_running_thread();
		collect_and_sample();
		exit(0);
	}
	finish_allocating();
	await_child(child);
	stop_a_running_thread();
	collect_and_sample();
	snprintf(ids, sizeof(ids), "parent %d child %d", getpid(), child);
	write_text("ids", ids);
}

static void log_and_counters_agree_across_fork(void **state)
{
	char settings[256];

	(void)state;
	for (const char *const *collector = each_collector; *collector; collector++) {
		snprintf(settings, sizeof(settings),
			 SMALL_HEAP "log=%%p.log,log-detail=all,%s,marking-trigger=100",
			 *collector);
		expect_success(settings, fork_while_collecting);
		assert_log_agrees_with_sample(*collector, figure_in("ids", "parent "), false);
		assert_log_agrees_with_sample(*collector, figure_in("ids", "child "), true);
	}
}

static void finish_with_unread_pipe(void)
{
	int ends[2];

	CHECK(pipe(ends) == 0 && dup2(ends[1], STDOUT_FILENO) == STDOUT_FILENO);
	CHECK(pgc_init(SMALL_HEAP "log=stdout,log-detail=all") == 0);
	/* Filling the queue with pauses alone would be slow under emulation. */
	while (dropped_lines() < 1000)
		event_note("gc", "%1000s", "filler");
	for (uint64_t before = dropped_lines(); dropped_lines() < before + PAUSES;)
		allocate_through_pauses();
}

static void a_program_finishes_while_nobody_reads_its_log(void **state)
{
	(void)state;
	if (in_guest())
		expect_success(NULL, finish_with_unread_pipe);
	else
		expect_success_with_each_in_environment(finish_with_unread_pipe);
}

/* As under Docker's default profile. */
static void run_in_sandbox(void)
{
	refuse_system_call(SYS_io_uring_setup);
	refuse_system_call(SYS_userfaultfd);
	CHECK(pgc_init(SMALL_HEAP "log=gc.log") == 0);
	allocate_through_pauses();
	fprintf(stderr, "%d", (int)heap_stats().pauses);
}

static void the_log_is_whole_without_io_uring(void **state)
{
	struct outcome outcome = run_child(NULL, run_in_sandbox);

	(void)state;
	if (outcome.status)
		fail_msg("%s", outcome.output);
	assert_int_equal(count_of("M) ", file_text("gc.log")), strtol(outcome.output, NULL, 10));
}

static void fill_disk(void)
{
	CHECK(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
	CHECK(mkdir("disk", 0700) == 0 && mount("disk", "disk", "tmpfs", 0, "size=1m") == 0);
	CHECK(posix_fallocate(creat("disk/ballast", 0600), 0, MIB - 8 * KIB) == 0);
	CHECK(pgc_init(SMALL_HEAP "log=disk/gc.log,log-detail=all") == 0);
	while (!dropped_lines())
		allocate_through_pauses();
	CHECK(truncate("disk/ballast", 0) == 0);
	pgc_collect();
	while (!strstr(file_text("disk/gc.log"), "[warning][gc,log] Lines dropped: "))
		sleep_ms(1);
}

static void a_full_disk_costs_lines_until_it_has_room(void **state)
{
	(void)state;
	need_guest("mounts a small file system");
	expect_success(NULL, fill_disk);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(log_and_counters_agree_across_fork),
		scratch_test(a_program_finishes_while_nobody_reads_its_log),
		scratch_test(the_log_is_whole_without_io_uring),
		scratch_test(a_full_disk_costs_lines_until_it_has_room),
	};

	return run_suite(tests);
}
