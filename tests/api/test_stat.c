// SPDX-License-Identifier: MIT
/* The shared counters, through pgc_get_stats and through `pagegc stat`. */
#include "support/command.h"
#include "support/events.h"

#include "cli/commands.h"
#include "event/counters.h"
#include "os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define SECONDS " +[0-9]+\\.[0-9]{3}"
#define PAUSE_TITLES " +YGC +YGCT +FGC +FGCT +CGC +CGCT +GCT "
#define PAUSE_CELLS " +3" SECONDS " +1" SECONDS " +2" SECONDS SECONDS " "
#define WAIT_TITLES " +STALL +STALLT +BW +BWT "
#define WAIT_CELLS " +1" SECONDS " +1 +0\\.002 "
#define UTILISATION_TITLES " +S0 +S1 +E +O +M +CCS" PAUSE_TITLES
#define UTILISATION_CELLS " +0\\.00 +60\\.00 +0\\.00 +83\\.33 +25\\.00 +-" PAUSE_CELLS

static pid_t target;

static void start_target(void (*prepare)(void))
{
	int ready[2];
	char byte;

	assert_int_equal(pipe(ready), 0);
	fflush(NULL);
	target = fork();
	if (!target) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prepare();
		CHECK(write(ready[1], "", 1) == 1);
		for (;;)
			pause();
	}
	close(ready[1]);
	assert_int_equal(read(ready[0], &byte, 1), 1);
	close(ready[0]);
}

static int end_target(void **state)
{
	(void)state;
	if (target > 0 && kill(target, SIGKILL) == 0)
		waitpid(target, NULL, 0);
	target = 0;
	return 0;
}

/* $P in the arguments is the target. */
static FILE *start_stat(const char *arguments)
{
	return start_command("P=%d; exec '" BUILD_DIR "/pagegc' stat %s", target, arguments);
}

static const char *stat_output(const char *arguments)
{
	return finish_command(start_stat(arguments), 0);
}

static void assert_refused(const char *arguments, int status, const char *reason)
{
	assert_holds(finish_command(start_stat(arguments), status), reason);
}

static void known_history(void)
{
	start_events("");
	for (int i = 0; i < 3; i++)
		report_young_pause();
	event_cycle_begin("Concurrent Mark Cycle");
	event_concurrent_begin("Concurrent Mark");
	event_stall_begin();
	sleep_ms(2);
	event_barrier_waited(gettid(), &target, 2 * NS_PER_MS);
	event_relocated(3000, true);
	event_relocated(500, true);
	event_relocated(70, false);
	event_stall_end();
	event_concurrent_end();
	report_pause(PAUSE_OF_CONCURRENT_CYCLE, "Pause Remark", NULL);
	report_pause(PAUSE_OF_CONCURRENT_CYCLE, "Pause Cleanup", NULL);
	event_cycle_end();
	report_pause(PAUSE_FULL, "Pause Full", "Ergonomics");
}

static void check_own_figures(void)
{
	struct pgc_stats s;

	CHECK(pgc_get_stats(&s) == -1 && strstr(pgc_error(), "before pgc_init"));
	known_history();
	CHECK(pgc_get_stats(NULL) == -1 && pgc_get_stats(&s) == 0);
	CHECK(!strcmp(s.collector, "parallel") && !strcmp(s.barrier, "uffd"));
	CHECK(s.young_collections == 3 && s.full_collections == 1 && s.cycle_pauses == 2);
	CHECK(s.pauses == 6 && s.pause_max_ns > 0 && s.pause_max_ns < s.pause_total_ns);
	CHECK(s.pause_total_ns == s.young_pause_ns + s.full_pause_ns + s.cycle_pause_ns);
	CHECK(s.concurrent_cycles == 1 && s.stalls == 1 && s.barrier_waits == 1);
	CHECK(s.barrier_wait_ns >= 2 * NS_PER_MS && s.stall_ns >= s.barrier_wait_ns);
	CHECK(s.relocated_concurrently == 3500 && s.relocated_in_pauses == 70);
	CHECK(s.concurrent_ns >= s.stall_ns && s.uptime_ns >= s.concurrent_ns);
	CHECK(s.heap_used == 136 * MIB && s.heap_capacity == 256 * MIB && s.heap_max == GIB);
	CHECK(s.survivor[1].used == 6 * MIB && s.old.used == 130 * MIB);
	for (int i = 0; i < 3; i++) {
		event_usage(&usage_before);
		CHECK(pgc_get_stats(&s) == 0 && s.eden.used == 80 * MIB && s.pauses == 6);
	}
}

static void check_figures_without_file(void)
{
	CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 0, 0 }) == 0);
	check_own_figures();
}

static void a_program_reads_its_own_figures(void **state)
{
	(void)state;
	expect_success(NULL, check_own_figures);
	expect_success(NULL, check_figures_without_file);
}

static void *assist(void *unused)
{
	event_assisted(1);
	return unused;
}

static void wait_in_each_way(void)
{
	struct pgc_stats s;
	pthread_t thread;

	start_events("");
	event_stall_may_begin();
	report_young_pause();
	event_stall_end();
	CHECK(pgc_get_stats(&s) == 0 && s.stalls == 0 && s.stall_ns == 0);

	uint64_t began_ns = os_now_ns(), paused_ns = s.pause_total_ns;

	event_stall_may_begin();
	event_pause_begin(PAUSE_FULL, "Pause Full", NULL);
	sleep_ms(20);
	event_resuming(&usage_before);
	event_pause_end();
	CHECK(pthread_create(&thread, NULL, assist, NULL) == 0 && pthread_join(thread, NULL) == 0);
	event_stall_end();
	CHECK(pgc_get_stats(&s) == 0 && s.stalls == 1 && s.stall_ns > 0);
	CHECK(s.stall_ns + s.pause_total_ns - paused_ns <= os_now_ns() - began_ns);
}

static void a_wait_behind_an_assist_is_a_stall_and_a_pause_is_none(void **state)
{
	(void)state;
	expect_success(NULL, wait_in_each_way);
}

static void *count_up(void *unused)
{
	struct heap_usage usage = usage_before;

	for (size_t step = 1;; step++) {
		usage.used = 4 * step;
		for (size_t i = 0; i < 4; i++)
			usage.spaces[i].used = step;
		event_usage(&usage);
		if (step % 64 == 0)
			report_young_pause();
	}
	return unused;
}

static void read_while_changing(void)
{
	pthread_t thread;
	struct pgc_stats s = { 0 };

	start_events("");
	CHECK(pthread_create(&thread, NULL, count_up, NULL) == 0);
	for (uint64_t changes = 0, last = 0;
	     changes < 2000 && (changes < 2 || s.uptime_ns < NS_PER_SECOND / 2);) {
		CHECK(pgc_get_stats(&s) == 0 && s.pauses >= last);
		CHECK(s.heap_used ==
		      s.eden.used + s.survivor[0].used + s.survivor[1].used + s.old.used);
		changes += s.pauses != last;
		last = s.pauses;
	}
}

static void a_snapshot_is_of_one_instant(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success(NULL, read_while_changing);
}

/* Patterns are joined from pieces on purpose. */
/* NOLINTBEGIN(bugprone-suspicious-missing-comma) */
static void columns_are_those_of_jstat(void **state)
{
	(void)state;
	skip_in_guest();
	start_target(known_history);
	assert_lines(stat_output("$P"), (const char *[]){ UTILISATION_TITLES WAIT_TITLES,
							  UTILISATION_CELLS WAIT_CELLS, NULL });
	assert_lines(stat_output("--GCcause -t $P"),
		     (const char *[]){ " Timestamp" UTILISATION_TITLES "LGCC +GCC",
				       " +[0-9]+\\.[0-9]" UTILISATION_CELLS "Ergonomics +No GC",
				       NULL });
	assert_lines(stat_output("$P -gc"),
		     (const char *[]){
			     " +S0C +S1C +S0U +S1U +EC +EU +OC +OU +MC +MU +CCSC +CCSU" PAUSE_TITLES
				     WAIT_TITLES,
			     " +10240.0 +10240.0 +0.0 +6144.0 +81920.0 +0.0 +159744.0 +133120.0"
			     " +64.0 +16.0 +- +-" PAUSE_CELLS WAIT_CELLS,
			     NULL });
}
/* NOLINTEND(bugprone-suspicious-missing-comma) */

static void stay_in_pause(void)
{
	start_events("");
	report_pause(PAUSE_OF_CONCURRENT_CYCLE, "Pause Remark", NULL);
	event_pause_begin(PAUSE_FULL, "Pause Full", "Concurrent Mode Failure");
}

static void a_pause_shows_while_it_lasts(void **state)
{
	(void)state;
	start_target(stay_in_pause);
	assert_holds(stat_output("-gccause $P"), " Pause Remark         Concurrent Mode Failure\n");
	assert_holds(stat_output("--json $P"), ",\"current_cause\":\"Concurrent Mode Failure\",");
}

static void intervals_and_counts(void **state)
{
	uint64_t start_ns = os_now_ns();

	(void)state;
	skip_in_guest();
	start_target(known_history);
	assert_int_equal(count_of("\n", stat_output("$P 20 3")), 4);
	assert_int_equal(count_of("YGCT", stat_output("-h2 $P 10MS 5")), 3);
	assert_int_equal(count_of("\n", stat_output("--json $P 0.1s 2")), 2);
	assert_true(os_now_ns() - start_ns >= 180 * NS_PER_MS);

	assert_refused("", EXIT_USAGE, "a PID is needed");
	assert_refused("java", EXIT_USAGE, "PID must be a number");
	assert_refused("$P 25h", EXIT_USAGE, "INTERVAL must be");
	assert_refused("$P 1s -2", EXIT_USAGE, "COUNT must be");
	assert_refused("-class $P", EXIT_USAGE, "no option \"-class\"");
	assert_refused("$P >/dev/full", 1, "cannot write");
}

static void odd_names(void)
{
	static const struct heap_usage usage = { 3,
						 30,
						 2,
						 { { "a\"b\\c\n\033[2J\xff", SPACE_OLD, 1, 10 },
						   { "Humongous", SPACE_OLD, 2, 20 } } };

	known_history();
	report_pause(PAUSE_FULL, "Pause Full", "\033]0;title\a");
	event_heap_ready(&(struct heap_description){ .collector = "g1", .barrier = "uffd" },
			 &usage);
}

static void spaces_are_data_and_names_stay_text(void **state)
{
	(void)state;
	skip_in_guest();
	start_target(odd_names);

	const char *text = stat_output("-gccause $P");

	assert_holds(text, " 10.00 ");
	assert_holds(text, " ?]0;title? ");
	assert_holds(stat_output("--json $P"),
		     "[{\"name\":\"a\\\"b\\\\c??[2J?\",\"role\":\"old\",");
	assert_string_equal(stat_output("--json $P | python3 -c 'import json, sys; "
					"print(json.load(sys.stdin)[\"pauses\"])'"),
			    "7\n");

	text = stat_output("--prometheus $P");
	assert_every_line(text, "|# HELP pagegc_[a-z_]+ .*|# TYPE pagegc_[a-z_]+ (gauge|counter)|"
				"pagegc_[a-z_]+(\\{([a-z]+=\"([^\"\\]|\\\\.)*\",?)+})? [0-9.]+");
	assert_holds(text, "\npagegc_relocated_bytes_total{when=\"concurrently\"} 3500\n");
	assert_holds(text, "\npagegc_pauses_total{kind=\"young\"} 3\n");
	assert_holds(text, "\npagegc_space_used_bytes{space=\"Humongous\",role=\"old\"} 2\n");
}

static uint64_t forged_version;
static int forged_seals;

static void forge_page(void)
{
	static union {
		struct counters_page page;
		char bytes[OS_PAGE_SIZE];
	} forged;
	int file = memfd_create(COUNTERS_FILE_NAME, MFD_ALLOW_SEALING);

	memset(&forged, 0xff, sizeof(forged));
	forged.page.magic = COUNTERS_MAGIC;
	forged.page.version = forged_version;
	CHECK(write(file, &forged, sizeof(forged)) == sizeof(forged));
	CHECK(fcntl(file, F_ADD_SEALS, forged_seals) == 0);
}

static void the_page_is_not_trusted(void **state)
{
	skip_in_guest();
	forged_version = COUNTERS_VERSION;
	start_target(forge_page);
	assert_refused("$P", 1, "damaged");
	end_target(state);

	forged_seals = F_SEAL_SHRINK;
	start_target(forge_page);
	assert_int_equal(count_of("\"role\":\"other\"", stat_output("--json $P")), MAX_SPACES);
	end_target(state);

	forged_version++;
	start_target(forge_page);
	assert_refused("$P", 1, "has counters of version");
}

static void do_nothing(void)
{
}

static void watching_ends_with_the_process(void **state)
{
	char byte;

	start_target(do_nothing);
	assert_refused("$P", 1, "has not called pgc_init");
	end_target(state);

	start_target(known_history);

	FILE *output = start_stat("$P 5");

	assert_int_equal(read(fileno(output), &byte, 1), 1);
	kill(target, SIGKILL);
	assert_holds(finish_command(output, 0), "pagegc stat: process ");
	assert_refused("$P", 1, "has ended");
	end_target(state);
	assert_refused("2147483647", 1, "there is no process");
}

static void only_the_owner_reads(void **state)
{
	(void)state;
	if (geteuid() != 0) {
		print_message("becoming another user needs root, as in the guests\n");
		skip();
	}
	start_target(known_history);
	/* By descriptor, because that user may not be able to reach the build. */
	assert_holds(command_output(1,
				    "setpriv --reuid 65534 --regid 65534 --clear-groups "
				    "/proc/self/fd/9 stat %d 9<'" BUILD_DIR "/pagegc'",
				    target),
		     "only its owner or root");
}

static void check_young_count(uint64_t count)
{
	struct pgc_stats stats;
	char expected[64];

	target = getpid();
	snprintf(expected, sizeof(expected), "\"young_collections\":%d,", (int)count);
	CHECK(pgc_get_stats(&stats) == 0 && stats.young_collections == count);
	CHECK(strstr(stat_output("--json $P"), expected));
}

static void count_in_family(void)
{
	known_history();

	pid_t child = fork();

	if (!child) {
		report_young_pause();
		check_young_count(4);
		exit(0);
	}
	await_child(child);
	check_young_count(3);
}

static void a_forked_child_counts_alone(void **state)
{
	(void)state;
	expect_success(NULL, count_in_family);
}

static void count_without_descriptors(void)
{
	struct rlimit original;
	struct pgc_stats stats;

	known_history();
	CHECK(getrlimit(RLIMIT_NOFILE, &original) == 0);
	CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, original.rlim_max }) == 0);

	pid_t child = fork();

	if (!child) {
		report_young_pause();
		CHECK(setrlimit(RLIMIT_NOFILE, &original) == 0);
		sleep_ms(110);
		report_young_pause();
		check_young_count(5);
		exit(0);
	}
	await_child(child);
	CHECK(pgc_get_stats(&stats) == 0 && stats.young_collections == 3);
}

static void counters_are_shared_once_a_descriptor_is_free(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success(NULL, count_without_descriptors);
}

static void *count_after_closing(void *main_thread)
{
	pthread_join(*(pthread_t *)main_thread, NULL);
	closefrom(STDERR_FILENO + 1);
	sleep_ms(110);
	report_young_pause();
	check_young_count(4);
	return NULL;
}

static void behave_like_a_daemon(void)
{
	static pthread_t main_thread, thread;

	known_history();
	main_thread = pthread_self();
	CHECK(pthread_create(&thread, NULL, count_after_closing, &main_thread) == 0);
	pthread_exit(NULL);
}

static void counters_outlive_descriptor_and_main_thread(void **state)
{
	(void)state;
	expect_success(NULL, behave_like_a_daemon);
}

#define target_test(test) cmocka_unit_test_teardown(test, end_target)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_program_reads_its_own_figures),
		cmocka_unit_test(a_wait_behind_an_assist_is_a_stall_and_a_pause_is_none),
		cmocka_unit_test(a_snapshot_is_of_one_instant),
		target_test(columns_are_those_of_jstat),
		target_test(a_pause_shows_while_it_lasts),
		target_test(intervals_and_counts),
		target_test(spaces_are_data_and_names_stay_text),
		target_test(the_page_is_not_trusted),
		target_test(watching_ends_with_the_process),
		target_test(only_the_owner_reads),
		cmocka_unit_test(a_forked_child_counts_alone),
		cmocka_unit_test(counters_are_shared_once_a_descriptor_is_free),
		cmocka_unit_test(counters_outlive_descriptor_and_main_thread),
	};

	return run_suite(tests);
}
