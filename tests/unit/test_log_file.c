// SPDX-License-Identifier: MIT
/* Where the log goes: paths, rotation, forks, and what programs do to descriptors. */
#include "support/text.h"
#include "support/events.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <pagegc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *settings;

static void one_pause(void)
{
	start_events(settings);
	report_young_pause();
}

static struct outcome run_with(const char *with, void (*body)(void))
{
	settings = with;

	struct outcome outcome = run_child(NULL, body);

	if (outcome.status)
		fail_msg("With \"%s\": status %#x\n%s", with, outcome.status, outcome.output);
	return outcome;
}

static size_t count_files(const char *pattern)
{
	glob_t found = { 0 };
	size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;

	globfree(&found);
	return count;
}

static size_t pauses_in(const char *path)
{
	return count_of("Pause Young", file_text(path));
}

static void await_pauses(const char *path, size_t count)
{
	while (pauses_in(path) < count)
		sleep_ms(1);
}

static void pause_with_stdout_on_file(void)
{
	CHECK(freopen("out", "w", stdout));
	one_pause();
}

static void words_name_no_files(void **state)
{
	(void)state;
	assert_non_null(strstr(run_with("log= STDERR ", one_pause).output, "Pause Young"));
	assert_string_equal(run_with("log=stderr,log=Off", one_pause).output, "");
	assert_string_equal(run_with("", one_pause).output, "");
	assert_int_equal(count_files("*"), 0);
	run_with("log=stdout", pause_with_stdout_on_file);
	assert_int_equal(pauses_in("out"), 1);
}

static void bad_paths_then_good(void)
{
	CHECK(try_events("log=missing/gc.log") == -1 && errno == ENOENT);
	CHECK(!strcmp(pgc_error(),
		      "option log: cannot open \"missing/gc.log\": No such file or directory"));
	CHECK(try_events("log=.") == -1 && errno == EISDIR);
	/* pgc_init can also fail after the log has started. */
	start_events("log=first.log");
	start_events("log=second.log");
	report_young_pause();
}

static void a_bad_path_is_named_and_can_be_corrected(void **state)
{
	(void)state;
	run_with("", bad_paths_then_good);
	assert_int_equal(count_of("\n", file_text("first.log")), 1);
	assert_int_equal(count_of("\n", file_text("second.log")), 2);
}

static void an_existing_file_is_kept(void **state)
{
	(void)state;
	write_text("gc.log", "yesterday\n");
	run_with("log=gc.log", one_pause);
	run_with("log=gc.log", one_pause);
	assert_memory_equal(file_text("gc.log"), "yesterday\n[", 11);
	assert_int_equal(pauses_in("gc.log"), 2);
}

enum { MANY = 1000 };

static void many_pauses_elsewhere(void)
{
	start_events(settings);
	CHECK(chdir("/") == 0);
	for (int i = 0; i < MANY; i++)
		report_young_pause();
}

static void rotation_keeps_the_newest_lines_in_order(void **state)
{
	static const char *const oldest_first[] = { "gc.log.3", "gc.log.2", "gc.log.1", "gc.log" };
	long next = 0;

	(void)state;
	run_with("log=gc.log,log-file-size=8k,log-files=3", many_pauses_elsewhere);
	assert_int_equal(count_files("*"), 4);
	for (size_t i = 0; i < ARRAY_SIZE(oldest_first); i++) {
		const char *text = file_text(oldest_first[i]);

		assert_in_range(strlen(text), 1, 8 * KIB);
		assert_every_line(text, "\\[.*ms");
		for (; (text = strstr(text + 1, "GC(")); next++) {
			next = next ? next : strtol(text + 3, NULL, 10);
			assert_int_equal(strtol(text + 3, NULL, 10), next);
		}
	}
	assert_int_equal(next, MANY);
}

static void rotation_can_be_off_and_spares_links(void **state)
{
	(void)state;
	skip_in_guest();
	run_with("log=gc.log,log-file-size=4k,log-files=0", many_pauses_elsewhere);
	assert_int_equal(symlink("gc.log", "link"), 0);
	run_with("log=link,log-file-size=4k", many_pauses_elsewhere);
	assert_int_equal(count_files("*"), 2);
	assert_int_equal(pauses_in("gc.log"), 2 * MANY);
}

static void pause_around_rename(void)
{
	one_pause();
	await_pauses("gc.log", 1);
	CHECK(rename("gc.log", "moved") == 0);
	report_young_pause();
}

static void the_path_is_followed_after_logrotate(void **state)
{
	(void)state;
	run_with("log=gc.log", pause_around_rename);
	assert_int_equal(pauses_in("moved"), 1);
	assert_int_equal(pauses_in("gc.log"), 1);
}

static void fork_and_pause(int pauses)
{
	pid_t child = fork();

	if (!child) {
		for (int i = 0; i < pauses; i++)
			report_young_pause();
		exit(0);
	}
	await_child(child);
	fprintf(stderr, "%d ", child);
}

static void family(void)
{
	fprintf(stderr, "%d ", getpid());
	one_pause();
	fork_and_pause(3);
	fork_and_pause(0);
	report_young_pause();
}

static void each_process_logs_its_own_pauses(void **state)
{
	struct outcome outcome = run_with("log=100%%-%p.log", family);
	char *ids = outcome.output, path[64];

	(void)state;
	assert_int_equal(count_files("*"), 2);
	for (size_t pauses = 2; pauses <= 3; pauses++) {
		snprintf(path, sizeof(path), "100%%-%ld.log", strtol(ids, &ids, 10));
		assert_int_equal(pauses_in(path), pauses);
	}
	run_with("log=shared.log", family);
	assert_int_equal(pauses_in("shared.log"), 5);
}

static void close_everything(void)
{
	one_pause();
	await_pauses("gc.log", 1);
	closefrom(STDERR_FILENO + 1);
	for (int i = 0; i < 32; i++)
		CHECK(open("data", O_WRONLY | O_CREAT | O_APPEND, 0600) >= 0);
	report_young_pause();
	fork_and_pause(1);
	await_pauses("gc.log", 3);
	for (int i = 0; i < 32; i++)
		CHECK(write(STDERR_FILENO + 1 + i, "x", 1) == 1);
}

static void start_without_stdout(void)
{
	close(STDOUT_FILENO);
	one_pause();
	CHECK(fcntl(STDOUT_FILENO, F_GETFD) == -1);
}

static void descriptors_of_the_program_are_left_alone(void **state)
{
	(void)state;
	run_with("log=gc.log", close_everything);
	assert_int_equal(strlen(file_text("data")), 32);
	run_with("log=gc.log", start_without_stdout);
}

static void share_stderr(void)
{
	CHECK(dup2(open("both", O_WRONLY | O_CREAT, 0600), STDERR_FILENO) == STDERR_FILENO);

	int flags = fcntl(STDERR_FILENO, F_GETFL);

	start_events(settings);
	for (int i = 0; i < 5 * MANY; i++) {
		report_young_pause();
		CHECK(write(STDERR_FILENO, "own\n", 4) == 4);
	}
	CHECK(fcntl(STDERR_FILENO, F_GETFL) == flags);
}

static void stderr_is_shared_with_the_program(void **state)
{
	(void)state;
	run_with("log=stderr", share_stderr);
	assert_int_equal(pauses_in("both"), 5 * MANY);
	assert_int_equal(count_of("own\n", file_text("both")), 5 * MANY);
}

static void *pause_later(void *unused)
{
	sleep_ms(100);
	report_young_pause();
	printf("buffered");
	return unused;
}

static void end_main_thread(void)
{
	pthread_t thread;

	pause_with_stdout_on_file();
	CHECK(pthread_create(&thread, NULL, pause_later, NULL) == 0);
	pthread_exit(NULL);
}

static void the_process_ends_with_its_last_thread(void **state)
{
	(void)state;
	run_with("log=gc.log", end_main_thread);
	assert_int_equal(pauses_in("gc.log"), 2);
	assert_string_equal(file_text("out"), "buffered");
}

static long wakeups_of_other_threads(void)
{
	struct rusage all, own;

	getrusage(RUSAGE_SELF, &all);
	getrusage(RUSAGE_THREAD, &own);
	return all.ru_nvcsw - own.ru_nvcsw;
}

static void fall_idle(void)
{
	long before;

	one_pause();
	await_pauses("gc.log", 1);
	/* The writer needs a moment to fall asleep, and a busy machine may make that long. */
	for (int tries = 0; tries < 10; tries++) {
		before = wakeups_of_other_threads();
		sleep_ms(300);
		if (wakeups_of_other_threads() == before)
			return;
	}
	CHECK(!"the writer sleeps");
}

static void an_idle_log_sleeps(void **state)
{
	(void)state;
	skip_in_guest();
	run_with("log=gc.log", fall_idle);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(words_name_no_files),
		scratch_test(a_bad_path_is_named_and_can_be_corrected),
		scratch_test(an_existing_file_is_kept),
		scratch_test(rotation_keeps_the_newest_lines_in_order),
		scratch_test(rotation_can_be_off_and_spares_links),
		scratch_test(the_path_is_followed_after_logrotate),
		scratch_test(each_process_logs_its_own_pauses),
		scratch_test(descriptors_of_the_program_are_left_alone),
		scratch_test(stderr_is_shared_with_the_program),
		scratch_test(the_process_ends_with_its_last_thread),
		scratch_test(an_idle_log_sleeps),
	};

	return run_suite(tests);
}
