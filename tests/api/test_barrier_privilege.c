// SPDX-License-Identifier: MIT
/* A server gives up root in the usual ways, and each barrier goes on telling clean cards. */
#define PGC_SOFTWARE_CARDS
#include "support/cards.h"
#include "support/population.h"

#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NOBODY = 65534, STRIDE = OS_PAGE_SIZE / sizeof(void *), ENTRIES = 16 };

static struct item **table;

static uint64_t blind_harvests(void)
{
	return pgc_barrier_read_counters(pgc_heap_barrier()).blind_harvests;
}

static no_inline void store_and_check(void)
{
	for (size_t i = 0; i < ENTRIES; i++)
		PGC_STORE(table[i * STRIDE], new_item(NULL));
	collect_young();
	for (size_t i = 0; i < ENTRIES; i++)
		check_list(table[i * STRIDE], 1);
}

/* The first collection may have to rebuild it. */
static void expect_barrier_to_work(void)
{
	store_and_check();

	uint64_t before = blind_harvests();

	store_and_check();
	store_and_check();
	CHECK_EQUAL(blind_harvests(), before);
}

static void in_child_and_then_parent(int (*give_up)(void))
{
	table = pgc_new_fixed_pointers(ENTRIES * STRIDE);
	collect_all();

	pid_t child = fork();

	if (child)
		await_child(child);
	CHECK(give_up() == 0);
	expect_barrier_to_work();
	if (!child)
		_exit(0);
}

static int set_user_past_libc(void)
{
	return syscall(SYS_setresuid, NOBODY, NOBODY, NOBODY);
}

static int close_and_set_user(void)
{
	closefrom(3);
	return setgid(NOBODY) || setuid(NOBODY);
}

static int close_and_enter_jail(void)
{
	closefrom(3);
	return chroot(BUILD_DIR) || setresuid(NOBODY, NOBODY, NOBODY);
}

static void outlasts_a_change_of_user(void)
{
	in_child_and_then_parent(set_user_past_libc);
}

static void outlasts_a_daemons_start(void)
{
	in_child_and_then_parent(close_and_set_user);
}

static void outlasts_a_change_of_root(void)
{
	in_child_and_then_parent(close_and_enter_jail);
}

static void run_case_on(const char *barrier, void (*body)(void))
{
	char options[100];

	if (geteuid()) {
		print_message("this needs root\n");
		skip();
	}
	snprintf(options, sizeof(options), "barrier=%s,heap-max=16m,verify=1", barrier);
	expect_success(options, body);
}

int main(void)
{
	static const struct barrier_case cases[] = {
		BARRIER_CASE(outlasts_a_change_of_user),
		BARRIER_CASE(outlasts_a_daemons_start),
		BARRIER_CASE(outlasts_a_change_of_root),
	};
	int failures = 0;

	for (size_t i = 0; pgc_barrier_list(i); i++)
		failures +=
			run_on_barrier(pgc_barrier_list(i), cases, ARRAY_SIZE(cases), run_case_on);
	return failures;
}
