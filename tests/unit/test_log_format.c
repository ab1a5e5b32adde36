// SPDX-License-Identifier: MIT
/* What the log says, at each level of detail. */
#include "support/text.h"
#include "support/events.h"

#include "event/log.h"
#include "event/log_queue.h"

#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <pagegc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LINE(level, tags) "\\[[0-9]+\\.[0-9]{3}s]\\[" level "]\\[" tags "] "
#define INFO(tags) LINE("info", tags)
#define DEBUG(tags) LINE("debug", tags)
#define TIME "[0-9]+\\.[0-9]{3}ms"
#define SIZES " 205M->136M\\(256M\\) " TIME
#define YOUNG "GC\\(0\\) Pause Young \\(Allocation Failure\\)"

static const char *settings;

/* The log, from the line after the one that holds `part`. */
static const char *log_after(const char *part, const char *with, void (*body)(void))
{
	settings = with;
	unlink("gc.log");
	expect_success(NULL, body);

	const char *found = strstr(file_text("gc.log"), part);

	assert_non_null(found);
	return strchr(found, '\n') + 1;
}

static void report_everything(void)
{
	static const size_t ages[AGE_COUNT] = { [1] = 4096, [3] = 100 };

	event_pause_begin(PAUSE_YOUNG, "Pause Young", "Allocation Failure");
	event_world_stopped(4321, &usage_before);
	event_note("gc,barrier", "Dirty pages: %d", 7);
	event_workers(2);
	event_phase_begin("Evacuate");
	event_phase_begin("Scan Cards");
	event_worker_begin();
	sleep_ms(3);
	event_worker_end();
	event_phase_end();
	event_phase_end();
	event_phase_begin("Resize");
	event_phase_end();
	event_ages(7, 15, 5 * MIB, ages);
	event_resuming(&usage_after);
	event_pause_end();
}

static void one_pause(void)
{
	start_events(settings);
	event_note("gc,init", "Barrier: %s", "uffd");
	report_everything();
}

static void basic_is_a_line_a_pause(void **state)
{
	(void)state;
	log_after("", "log=gc.log", one_pause);
	assert_lines(file_text("gc.log"),
		     (const char *[]){ INFO("gc") "Using Parallel", INFO("gc,init") "Barrier: uffd",
				       INFO("gc") YOUNG SIZES, NULL });
}

#define ID "GC\\(0\\) "
#define START_LINES                                                                        \
	INFO("gc,start")                                                                   \
	YOUNG, INFO("gc,barrier") ID "Dirty pages: 7",                                     \
		INFO("gc,safepoint") ID "Reaching safepoint: " TIME ", last thread: 4321", \
		INFO("gc,task") ID "Using 2 workers of 4"
#define PHASE_LINES                                                      \
	DEBUG("gc,phases")                                               \
	ID "Evacuate " TIME, DEBUG("gc,phases") ID "  Scan Cards " TIME, \
		DEBUG("gc,phases") ID "Resize " TIME
#define END_LINES                                                                      \
	DEBUG("gc,heap")                                                               \
	ID "Eden: 81920K\\(81920K\\)->0K\\(81920K\\)",                                 \
		DEBUG("gc,heap") ID "S0: 5120K\\(10240K\\)->0K\\(10240K\\)",           \
		DEBUG("gc,heap") ID "S1: 0K\\(10240K\\)->6144K\\(10240K\\)",           \
		DEBUG("gc,heap") ID "Old: 122880K\\(159744K\\)->133120K\\(159744K\\)", \
		DEBUG("gc,metaspace") ID "Metaspace: 16K\\(64K\\)->16K\\(64K\\)",      \
		INFO("gc") YOUNG SIZES,                                                \
		INFO("gc,cpu") ID "User=[0-9]+\\.[0-9]{2}s Sys=[0-9.]{4,}s Real=[0-9.]{4,}s"

/* Patterns are joined from pieces on purpose. */
/* NOLINTBEGIN(bugprone-suspicious-missing-comma) */
static void more_detail_shows_more(void **state)
{
	static const char *const phases[] = { START_LINES, PHASE_LINES, END_LINES, NULL };
	static const char *const all[] = {
		START_LINES,
		DEBUG("gc,task") ID "Worker tasks: 1, longest: " TIME ", sum: " TIME,
		PHASE_LINES,
		DEBUG("gc,age") ID
		"Desired survivor size 5242880 bytes, new threshold 7 \\(max threshold 15\\)",
		LINE("trace", "gc,age") ID "Age table with threshold 7 \\(max threshold 15\\)",
		LINE("trace", "gc,age") ID "- age   1:       4096 bytes,       4096 total",
		LINE("trace", "gc,age") ID "- age   3:        100 bytes,       4196 total",
		END_LINES,
		NULL
	};

	(void)state;
	skip_in_guest();
	assert_lines(log_after("Barrier:", "log=gc.log,log-detail=phases", one_pause), phases);
	assert_lines(log_after("Barrier:", "log=gc.log,log-detail=ALL", one_pause), all);
}

static void concurrent_cycle(void)
{
	start_events(settings);
	event_cycle_begin("Concurrent Mark Cycle");
	event_concurrent_begin("Concurrent Mark");
	event_stall_may_begin();
	report_young_pause();
	event_stall_end();
	event_barrier_waited(4242, &settings, 1500 * NS_PER_US);
	event_stall_may_begin();
	event_assisted(400 * NS_PER_US);
	event_stall_end();
	event_concurrent_end();
	report_pause(PAUSE_OF_CONCURRENT_CYCLE, "Pause Remark", NULL);
	event_cycle_end();
	event_stall_may_begin();
	report_pause(PAUSE_FULL, "Pause Full", "pgc_collect()");
	event_stall_end();
}

static void a_cycle_shares_its_number_with_its_pauses(void **state)
{
	static const char *const basic[] = {
		INFO("gc") "GC\\(0\\) Concurrent Mark Cycle",
		INFO("gc") "GC\\(1\\) Pause Young \\(Allocation Failure\\)" SIZES,
		INFO("gc") "Allocation Stall \\([0-9]+\\) " TIME,
		INFO("gc") "GC\\(0\\) Pause Remark" SIZES,
		INFO("gc") "GC\\(0\\) Concurrent Mark Cycle " TIME,
		INFO("gc") "GC\\(2\\) Pause Full \\(pgc_collect\\(\\)\\)" SIZES,
		NULL
	};

	(void)state;
	skip_in_guest();
	assert_lines(log_after("Using", "log=gc.log", concurrent_cycle), basic);

	const char *all = log_after("Using", "log=gc.log,log-detail=all", concurrent_cycle);

	assert_int_equal(count_of("[gc,phases,start] GC(0) Concurrent Mark\n", all), 1);
	assert_int_equal(count_of("[gc,phases] GC(0) Concurrent Mark ", all), 1);
	assert_int_equal(count_of("[gc,barrier] GC(0) Read Barrier Wait (4242) 1.500ms", all), 1);
	assert_int_equal(count_of("[gc,alloc] Assist (", all), 1);
	assert_int_equal(count_of("Allocation Stall (", all), 1);
}
/* NOLINTEND(bugprone-suspicious-missing-comma) */

static void timed_pause(void)
{
	struct pgc_stats stats;

	start_events("log=gc.log");
	report_everything();
	CHECK(pgc_get_stats(&stats) == 0 && stats.pause_max_ns >= 3 * NS_PER_MS);
	event_note("gc", "%.3f", (double)(stats.pause_max_ns - stats.pause_max_ns % 1000) / 1e6);
}

static void log_and_counters_give_one_length(void **state)
{
	(void)state;

	const char *text = log_after("Using", NULL, timed_pause);

	assert_true(strtod(strstr(text, "(256M)") + 6, NULL) == strtod(strrchr(text, ' '), NULL));
}

static void odd_notes(void)
{
	start_events("log=gc.log");
	event_note("gc", "a\n[0.000s][info][gc] \033[2J%cb", 0);
	event_note("gc", "%5000d", 1);
}

static void a_note_is_one_line(void **state)
{
	(void)state;

	const char *text = log_after("Using", NULL, odd_notes);

	assert_int_equal(count_of("\n", text), 2);
	assert_non_null(strstr(text, "] a?[0.000s][info][gc] ?[2J?b\n"));
	assert_int_equal(strlen(strchr(text, '\n') + 1), LOG_LINE_SIZE);
}

static void note_in_locale(void)
{
	char here[PATH_MAX], own[16];

	CHECK(setenv("LOCPATH", getcwd(here, sizeof(here)), 1) == 0);
	CHECK(setlocale(LC_NUMERIC, "comma"));
	start_events("log=gc.log");
	event_note("gc", "%.1f", 1.5);
	report_young_pause();
	snprintf(own, sizeof(own), "%.1f", 1.5);
	CHECK(!strcmp(own, "1,5"));
}

static void numbers_ignore_the_locale(void **state)
{
	(void)state;
	skip_in_guest();
	write_text("map", "<code_set_name> ANSI_X3.4-1968\n<escape_char> /\nCHARMAP\n"
			  "<U0000>..<U007F> /x00\nEND CHARMAP\n");
	write_text("source", "LC_NUMERIC\ndecimal_point \"<U002C>\"\nthousands_sep \"\"\n"
			     "grouping -1\nEND LC_NUMERIC\n");
	/* It complains of the categories that are left out. */
	assert_int_not_equal(system("localedef -c -f ./map -i ./source ./comma 2>/dev/null"), -1);
	assert_lines(log_after("Using", NULL, note_in_locale),
		     (const char *[]){ INFO("gc") "1\\.5", INFO("gc") YOUNG SIZES, NULL });
}

void *__libc_malloc(size_t size);
static __thread size_t mallocs;

/* Exported, so that it sees the calls that glibc makes. */
EXPORT void *malloc(size_t size)
{
	mallocs++;
	return __libc_malloc(size);
}

static void *keep_stdio_locked(void *unused)
{
	flockfile(stdout);
	flockfile(stderr);
	return unused;
}

static void pause_without_libc(void)
{
	pthread_t thread;

	start_events("log=stderr,log-detail=all");
	CHECK(pthread_create(&thread, NULL, keep_stdio_locked, NULL) == 0);
	CHECK(pthread_join(thread, NULL) == 0);

	size_t before = mallocs;

	errno = EDOM;
	event_note("gc", "%.3f %s", 0.25, "text");
	report_everything();
	CHECK(mallocs == before && errno == EDOM);
	fclose(fopen("/dev/null", "r"));
	CHECK(mallocs > before);
	_exit(0);
}

static void a_pause_needs_neither_malloc_nor_stdio(void **state)
{
	(void)state;
	expect_success(NULL, pause_without_libc);
}

enum { NOTERS = 3, STOPS = 100, NOTES_A_STOP = 200 };
static unsigned int stopped, stop_number, finished;
static unsigned long notes[NOTERS];

static void stay_stopped(int signal)
{
	unsigned int number = load_acquire(stop_number);

	(void)signal;
	__atomic_fetch_add(&stopped, 1, __ATOMIC_RELEASE);
	while (load_acquire(stop_number) == number)
		sleep_ms(0);
}

static void *note_on_and_on(void *counter)
{
	unsigned long *count = counter;

	while (!load_acquire(finished)) {
		if (*count > load_acquire(stop_number) * NOTES_A_STOP)
			sleep_ms(0);
		else
			event_note("gc", "note %td %lu", count - notes, (*count)++);
	}
	return NULL;
}

static void pause_among_notes(void)
{
	pthread_t threads[NOTERS];
	unsigned long total = 0;

	start_events("log=gc.log");
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = stay_stopped }, NULL);
	for (size_t i = 0; i < NOTERS; i++)
		CHECK(pthread_create(&threads[i], NULL, note_on_and_on, &notes[i]) == 0);
	for (unsigned int stop = 1; stop <= STOPS; stop++) {
		for (size_t i = 0; i < NOTERS; i++)
			pthread_kill(threads[i], SIGUSR1);
		while (load_acquire(stopped) < stop * NOTERS)
			sleep_ms(0);
		report_young_pause();
		store_release(stop_number, stop);
		sleep_ms(0);
	}
	store_release(finished, 1);
	for (size_t i = 0; i < NOTERS; i++) {
		pthread_join(threads[i], NULL);
		total += notes[i];
	}
	while (log_queue_length())
		sleep_ms(1);
	event_note("gc", "kept %lu", 1 + STOPS + total - dropped_lines());
}

static void threads_may_be_stopped_inside_a_note(void **state)
{
	long last[NOTERS] = { -1, -1, -1 };

	(void)state;
	skip_in_guest();
	log_after("Using", NULL, pause_among_notes);

	const char *text = file_text("gc.log");

	assert_every_line(text, LINE("[a-z]+", "[a-z,]+") "(Using Parallel|note [0-2] [0-9]+|"
							  "GC.*ms|kept [0-9]+|Lines dropped: .*)");
	assert_int_equal(strtol(strstr(text, "kept ") + 5, NULL, 10), count_of("[info]", text) - 1);
	for (const char *note = text; (note = strstr(note + 1, "note "));) {
		long number = strtol(note + 7, NULL, 10);

		assert_true(number > last[note[5] - '0']);
		last[note[5] - '0'] = number;
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(basic_is_a_line_a_pause),
		scratch_test(more_detail_shows_more),
		scratch_test(a_cycle_shares_its_number_with_its_pauses),
		scratch_test(log_and_counters_give_one_length),
		scratch_test(a_note_is_one_line),
		scratch_test(numbers_ignore_the_locale),
		scratch_test(a_pause_needs_neither_malloc_nor_stdio),
		scratch_test(threads_may_be_stopped_inside_a_note),
	};

	return run_suite(tests);
}
