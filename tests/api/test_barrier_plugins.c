// SPDX-License-Identifier: MIT
/* Barrier plug-ins as their authors meet them: loading, `pagegc check-barrier`, the examples. */
#include <pagegc.h>

#include "support/cards.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define PLUGINS BUILD_DIR "/tests/barrier/plugins"
#define CHECK_BARRIER BUILD_DIR "/pagegc check-barrier "
#define IN_SCRATCH "d=$(mktemp -d -p .) && trap 'rm -r \"$d\"' EXIT && "
/* Of `churn 50000`, as the same steps give it without a collector. */
#define CHECKSUM "checksum 96e173bf810920b6\n"

static const char *command;

static void run_command(void)
{
	CHECK(chdir(PLUGINS) == 0 && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0);
	execl("/bin/sh", "sh", "-c", command, NULL);
	abort();
}

static void expect(const char *text, int status, const char *output)
{
	command = text;

	struct outcome outcome = run_child(NULL, run_command);

	if (outcome.status != W_EXITCODE(status, 0) || !strstr(outcome.output, output))
		fail_msg("%s\nends with %#x and prints:\n%s\nwanted: %d, %s", text, outcome.status,
			 outcome.output, status, output);
}

static void names_what_is_wrong_with_a_file(void **state)
{
	(void)state;
	skip_in_guest();
	expect("PAGEGC_OPTIONS=barrier=plugin:Gone.so ./churn-plain", 1,
	       "\"Gone.so\": No such file");
	expect("PAGEGC_OPTIONS=barrier=plugin: ./churn-plain", 1, "plugin:PATH");
	expect(CHECK_BARRIER BUILD_DIR "/libpagegc.a", 1, "invalid ELF header");
	expect(CHECK_BARRIER BUILD_DIR "/libpagegc.so", 1, "does not define pgc_plugin");
	expect("FLAW=other-version " CHECK_BARRIER "flawed.so", 1, "its .version is 2");
	expect("FLAW=no-harvest " CHECK_BARRIER "flawed.so", 1, "it has no harvest");
	expect("FLAW=built-in-name " CHECK_BARRIER "flawed.so", 1, "that of a built-in");
	expect("FLAW=sees-no-stores " CHECK_BARRIER "flawed.so", 1, "needs either");
	expect("FLAW=large-cards " CHECK_BARRIER "flawed.so", 1, "card_shift to 13");
	expect("FLAW=does-not-open " CHECK_BARRIER "flawed.so", 1, "gave no reason");
	expect("PAGEGC_OPTIONS=barrier=plugin:flawed.so ./churn-static", 127,
	       "linked with -static");
	expect(CHECK_BARRIER "--cases nothing flawed.so", 2, "no case matches");
}

static void takes_any_path_in_any_program(void **state)
{
	(void)state;
	skip_in_guest();
	expect(IN_SCRATCH
	       "cp flawed.so \"$d/My Barrier.SO\" && PAGEGC_OPTIONS=\"Barrier = Plugin:$d/My Barrier.SO\" ./churn-archive 50000",
	       0, CHECKSUM);
}

static void rejects_broken_plugins(void **state)
{
	(void)state;
	skip_in_guest();
	expect(CHECK_BARRIER "--quick flawed.so", 0, "it does not declare PGC_BARRIER_CONCURRENT");
	expect("FLAW=loses-cards " CHECK_BARRIER "--cases '*shadow*' flawed.so", 1,
	       "FAILED  agrees_with_a_shadow_log");
	expect("FLAW=loses-cards " CHECK_BARRIER "--cases '*sticky' flawed.so", 1,
	       "FAILED  serves_the_collector_sticky");
	expect("FLAW=misses-system-calls " CHECK_BARRIER "flawed.so", 1, "a system call could not");
	expect("FLAW=is-not-concurrent " CHECK_BARRIER "--cases '*racing*' flawed.so", 1,
	       "FAILED  loses_nothing_to_racing_writers");
	expect("FLAW=crashes " CHECK_BARRIER "--cases '*exactly*' flawed.so", 1, ": Aborted");
	expect("FLAW=keeps-faults " CHECK_BARRIER "--cases '*own_faults' --timeout 500ms flawed.so",
	       1, "did not end within 0.5 s");
}

static void logs_slots(void **state)
{
	(void)state;
	skip_in_guest();
	expect(CHECK_BARRIER "--quick slotlog.so", 0, " 2 skipped, 0 failed");
	expect("PAGEGC_OPTIONS=barrier=plugin:slotlog.so ./churn-slotlog 50000", 0, CHECKSUM);
	expect("PAGEGC_OPTIONS=barrier=plugin:slotlog.so ./churn-narrow 50000", 0, CHECKSUM);
	expect("PAGEGC_OPTIONS=barrier=plugin:slotlog.so,collector=g1 ./churn-narrow 50000", 0,
	       CHECKSUM);
}

static void refuses_a_program_whose_stores_go_elsewhere(void **state)
{
	(void)state;
	skip_in_guest();
	expect("PAGEGC_OPTIONS=barrier=plugin:slotlog.so ./churn-plain", 1, "-DPGC_STORE_HEADER");
	expect("PAGEGC_OPTIONS=barrier=software ./churn-slotlog", 1, "-DPGC_SOFTWARE_CARDS");
	expect(IN_SCRATCH
	       "cp slotlog.so $d && PAGEGC_OPTIONS=barrier=plugin:$d/slotlog.so ./churn-slotlog",
	       1, "another copy");
}

static void uses_protection_keys(void **state)
{
	(void)state;
	if (!in_guest() && !have_barrier("plugin:" PLUGINS "/pkeys.so"))
		need_guest("needs protection keys");
	/* Faults are slow under emulation, so one guest will do. */
	if (in_guest() && strcmp(getenv("PAGEGC_GUEST") ?: "", "6.12") != 0)
		skip_in_guest();
	expect(CHECK_BARRIER "--quick --timeout 2m pkeys.so", 0, " 1 skipped, 0 failed");
	expect("PAGEGC_OPTIONS=barrier=plugin:pkeys.so ./churn-plain 50000", 0, CHECKSUM);
}

static void loads_nothing_from_the_environment_if_set_user_id(void **state)
{
	(void)state;
	if (geteuid())
		need_guest("needs root");
	/* With and without the bit: only the second run may load it. */
	expect("d=$(mktemp -d) && trap 'rm -r \"$d\"' EXIT && cp churn-archive flawed.so $d && "
	       "chmod 755 $d && chown 65534 $d/churn-archive && export FLAW=announces-itself "
	       "PAGEGC_OPTIONS=barrier=plugin:$d/flawed.so && for mode in u+s u-s; do "
	       "chmod $mode $d/churn-archive && echo $mode && $d/churn-archive 0; done",
	       0, "u+s\nchecksum 0\nu-s\nthe plug-in was loaded\nchecksum 0\n");
}

static bool (*is_inside)(void);
static void (*call_on_next_leave)(void (*call)(void));
static unsigned int started;
static bool is_over;

static void *spin(void *unused)
{
	__atomic_add_fetch(&started, 1, __ATOMIC_RELEASE);
	do
		CHECK(is_inside());
	while (!load_acquire(is_over));
	return unused;
}

static void await_stop_signal(void)
{
	uint64_t pending = 0;

	__atomic_add_fetch(&started, 1, __ATOMIC_RELEASE);
	while (!pending)
		CHECK(syscall(SYS_rt_sigpending, &pending, sizeof(pending)) == 0);
}

/* The first pause finds it between leaving and parking, and the later ones find it parked. */
static void *wait_for_byte(void *descriptor)
{
	char byte;

	call_on_next_leave(await_stop_signal);
	CHECK(is_inside() && read(*(int *)descriptor, &byte, 1) == 1 && is_inside());
	return NULL;
}

/* The plug-in aborts if a thread has not left by the time of a harvest. */
static void run_threads_of_each_kind(void)
{
	pthread_t spinner, waiter;
	int ends[2];

	setenv("FLAW", "watches-threads", 1);
	CHECK(pgc_init("barrier=plugin:" PLUGINS "/flawed.so") == 0 && pipe(ends) == 0);

	void *plugin = dlopen(PLUGINS "/flawed.so", RTLD_NOW);
	bool (*saw_frames_and_harvests)(void) = dlsym(plugin, "saw_frames_and_harvests");
	void *volatile old = pgc_new_pointers(100);

	is_inside = dlsym(plugin, "thread_is_inside");
	call_on_next_leave = dlsym(plugin, "call_on_next_leave");
	CHECK(is_inside() && !pthread_create(&spinner, NULL, spin, NULL));
	CHECK(!pthread_create(&waiter, NULL, wait_for_byte, &ends[0]));
	while (load_acquire(started) < 2)
		sleep_ms(1);
	for (int i = 0; i < 20; i++) {
		pgc_collect_young();
		CHECK(is_inside());
		sleep_ms(1);
	}
	store_release(is_over, true);
	CHECK(write(ends[1], "", 1) == 1 && !pthread_join(waiter, NULL) &&
	      !pthread_join(spinner, NULL));
	pgc_collect_young();
	CHECK(old && saw_frames_and_harvests());
}

static void calls_each_thread_around_a_pause(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success(NULL, run_threads_of_each_kind);
}

/* As when a library that was built with the plug-in's header comes and goes. */
static void store_after_dlclose(void)
{
	void *plugin = dlopen(PLUGINS "/slotlog.so", RTLD_NOW), *slot = NULL;

	pgc_stores_start(dlsym(plugin, "pgc_plugin"));
	CHECK(dlclose(plugin) == 0);
	pgc_copy_and_mark(&slot, &plugin, 1);
	CHECK(slot == plugin);
}

static void keeps_the_plugin_that_stores_call(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success(NULL, store_after_dlclose);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_what_is_wrong_with_a_file),
		cmocka_unit_test(takes_any_path_in_any_program),
		cmocka_unit_test(rejects_broken_plugins),
		cmocka_unit_test(logs_slots),
		cmocka_unit_test(refuses_a_program_whose_stores_go_elsewhere),
		cmocka_unit_test(uses_protection_keys),
		cmocka_unit_test(loads_nothing_from_the_environment_if_set_user_id),
		cmocka_unit_test(calls_each_thread_around_a_pause),
		cmocka_unit_test(keeps_the_plugin_that_stores_call),
	};

	return run_suite(tests);
}
