// SPDX-License-Identifier: MIT
/* Outputs that stall, fill up or break, with io_uring and where it is refused. */
#include "support/text.h"
#include "support/events.h"

#include "event/log_queue.h"
#include "os/os.h"

#include <fcntl.h>
#include <liburing.h>
#include <pagegc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Their lines are more than the queue and a pipe hold. */
enum { FLOOD = 16000 };

static bool refuse_io_uring;

static void start(const char *settings)
{
	if (refuse_io_uring)
		refuse_system_call(SYS_io_uring_setup);
	start_events(settings);
}

static void both_ways(void (*body)(void), void (*check)(void))
{
	/* Only io_uring differs from kernel to kernel. */
	for (int refuse = 0; refuse <= !in_guest(); refuse++) {
		refuse_io_uring = refuse;
		unlink("gc.log");
		expect_success(NULL, body);
		if (check)
			check();
	}
}

static void report_pauses(int count)
{
	while (count--)
		report_young_pause();
}

static void await_drops(uint64_t count)
{
	while (dropped_lines() < count)
		sleep_ms(1);
}

/* Returns the end to read from. */
static int pipe_as_stdout(int flags)
{
	int ends[2];

	CHECK(pipe(ends) == 0 && dup2(ends[1], STDOUT_FILENO) == STDOUT_FILENO);
	CHECK(fcntl(STDOUT_FILENO, F_SETFL, flags) == 0);
	close(ends[1]);
	return ends[0];
}

static void flood_unread_pipe(void)
{
	pipe_as_stdout(0);
	start("log=stdout");
	report_pauses(FLOOD);
	CHECK(dropped_lines() > 0);
	/* Exit waits for the writer, but not for ever. */
	alarm(10);
	if (refuse_io_uring)
		pthread_exit(NULL);
}

static void a_program_finishes_though_nobody_reads(void **state)
{
	(void)state;
	skip_in_guest();
	both_ways(flood_unread_pipe, NULL);
}

static void assert_lines_or_drops(size_t total)
{
	const char *text = file_text("gc.log"), *notice = "[warning][gc,log] Lines dropped: ";
	size_t drops = 0;

	for (const char *found = text; (found = strstr(found + 1, notice));)
		drops += strtoul(found + strlen(notice), NULL, 10);
	assert_true(drops > 0);
	assert_int_equal(count_of("ms\n", text) + count_of("Using", text) + drops, total);
}

static int pipe_flags;

static void flood_then_read(void)
{
	int reading = pipe_as_stdout(pipe_flags);
	pid_t child = fork();

	if (!child) {
		start("log=stdout");
		report_pauses(FLOOD);
		write_text("gc.log", "");
		while (log_queue_length())
			sleep_ms(1);
		exit(fcntl(STDOUT_FILENO, F_GETFL) != (O_WRONLY | pipe_flags));
	}
	close(STDOUT_FILENO);
	while (access("gc.log", F_OK) != 0)
		sleep_ms(1);
	write_text("gc.log", text_until_end(reading));
	await_child(child);
}

static void check_flood(void)
{
	assert_lines_or_drops(1 + FLOOD);
}

static void every_line_is_written_or_reported_dropped(void **state)
{
	(void)state;
	pipe_flags = 0;
	both_ways(flood_then_read, check_flood);
	pipe_flags = O_NONBLOCK;
	both_ways(flood_then_read, check_flood);
}

static void log_to_full_disk(void)
{
	start("log=/dev/full");
	report_pauses(100);
	await_drops(101);
	CHECK(dropped_lines() == 101);
}

static void log_to_broken_pipe(void)
{
	close(pipe_as_stdout(0));
	start("log=stdout");
	report_pauses(100);
	await_drops(101);
}

static void write_errors_cost_only_lines(void **state)
{
	(void)state;
	both_ways(log_to_full_disk, NULL);
	both_ways(log_to_broken_pipe, NULL);
}

enum { FILE_LIMIT = 5000 };

static void outgrow_file_limit(void)
{
	struct rlimit original;

	start("log=gc.log");
	CHECK(getrlimit(RLIMIT_FSIZE, &original) == 0);
	CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ FILE_LIMIT, original.rlim_max }) == 0);
	report_pauses(200);
	while (count_of("\n", file_text("gc.log")) + dropped_lines() < 201)
		sleep_ms(1);
	CHECK(setrlimit(RLIMIT_FSIZE, &original) == 0);
	event_note("gc", "There is room again");
}

static void check_recovery(void)
{
	const char *text = file_text("gc.log");
	/* The limit may fall just before a newline: that line is whole, and counted as lost. */
	bool counted_twice = !strncmp(text + FILE_LIMIT - 2, "ms\n", 3);

	assert_true(text[FILE_LIMIT - 1] == '\n' || text[FILE_LIMIT] == '\n');
	assert_non_null(strstr(text, "There is room again\n"));
	assert_lines_or_drops(201 + counted_twice);
}

static void the_log_recovers_from_a_short_write(void **state)
{
	(void)state;
	both_ways(outgrow_file_limit, check_recovery);
}

static void read_fifo_late(void)
{
	char text[256] = "";
	ssize_t length = 0;

	start("log=fifo");
	report_young_pause();
	sleep_ms(20);

	int reading = open("fifo", O_RDONLY);

	while (!strstr(text, "Pause Young"))
		CHECK((length += read(reading, text + length, sizeof(text) - 1 - length)) > 0);
	CHECK(strstr(text, "Using Parallel"));
}

static void a_fifo_may_get_its_reader_later(void **state)
{
	(void)state;
	assert_int_equal(mkfifo("fifo", 0600), 0);
	both_ways(read_fifo_late, NULL);
}

static char *slow_line;
static bool is_halfway;

static void linger_over_line(int signal)
{
	(void)signal;
	store_release(is_halfway, true);
	sleep_ms(50);
	CHECK(mprotect(slow_line, OS_PAGE_SIZE, PROT_READ) == 0);
}

static void *put_slow_line(void *unused)
{
	log_queue_put(slow_line, strlen("slow\n"));
	return unused;
}

static void exit_behind_unfinished_line(void)
{
	pthread_t thread;

	start_events("log=gc.log");
	slow_line = memcpy(os_map(OS_PAGE_SIZE), "slow\n", sizeof("slow\n"));
	CHECK(mprotect(slow_line, OS_PAGE_SIZE, PROT_NONE) == 0);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = linger_over_line }, NULL);
	CHECK(pthread_create(&thread, NULL, put_slow_line, NULL) == 0);
	while (!load_acquire(is_halfway))
		sleep_ms(1);
	report_young_pause();
}

static void exit_waits_for_a_line_that_is_being_queued(void **state)
{
	(void)state;
	expect_success(NULL, exit_behind_unfinished_line);
	assert_lines(file_text("gc.log"),
		     (const char *[]){ ".*Using.*", "slow", ".*Pause Young.*", NULL });
}

static long refused_call;

static void refuse_after_start(void)
{
	start_events("log=gc.log");
	refuse_system_call(refused_call);
	report_pauses(100);
}

static void assert_log_survives_without(long call)
{
	refused_call = call;
	expect_success(NULL, refuse_after_start);
	assert_int_equal(count_of("\n", file_text("gc.log")), 101);
}

static void io_uring_may_be_refused_later(void **state)
{
	(void)state;
	assert_log_survives_without(SYS_io_uring_enter);
}

static void lines_go_through_io_uring(void **state)
{
	struct io_uring ring;

	(void)state;
	if (io_uring_queue_init(1, &ring, 0) != 0) {
		print_message("io_uring is refused here; the guests have it\n");
		skip();
	}
	io_uring_queue_exit(&ring);
	assert_log_survives_without(SYS_write);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(a_program_finishes_though_nobody_reads),
		scratch_test(every_line_is_written_or_reported_dropped),
		scratch_test(write_errors_cost_only_lines),
		scratch_test(the_log_recovers_from_a_short_write),
		scratch_test(a_fifo_may_get_its_reader_later),
		scratch_test(exit_waits_for_a_line_that_is_being_queued),
		scratch_test(io_uring_may_be_refused_later),
		scratch_test(lines_go_through_io_uring),
	};

	return run_suite(tests);
}
