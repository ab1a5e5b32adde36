// SPDX-License-Identifier: MIT
/* What read barriers that need no module must not cost the rest of the process. */
#include <pagegc.h>

#include "support/population.h"
#include "support/rounds.h"

#include "barrier/backend.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHUNK_PAGES = OS_HUGE_PAGE_SIZE / OS_PAGE_SIZE };

static struct bed bed;

static void stays_within_the_map_count(void)
{
	const size_t chunks = in_guest() ? 64 : 4400, step = (size_t)2 * CHUNK_PAGES;

	bed = bed_trapping_untouched(chunks * step);
	os_prefer_huge_pages(bed.words, bed.pages * OS_PAGE_SIZE);

	size_t before = count_mappings();

	for (size_t first = 0; first < chunks; first += PGC_MAX_REVOKED) {
		size_t count = min_size(chunks - first, PGC_MAX_REVOKED);

		bed_revoke(&bed, first * step + 1, count, step);
		CHECK(count_mappings() <= before + (size_t)2 * PGC_MAX_REVOKED + 8);
		bed_restore(&bed, first * step + 1, count, step);
	}
	CHECK(pgc_barrier_release(bed.barrier, bed.words, bed.pages * OS_PAGE_SIZE) == 0);
	CHECK(count_mappings() <= before + 8);
	expect_trap(&bed, step);
}

static bool traps_missing_pages(size_t chunk)
{
	FILE *smaps = fopen("/proc/self/smaps", "re");
	uintptr_t address = (uintptr_t)bed_page(&bed, chunk * CHUNK_PAGES);
	bool inside = false;
	char line[512], *rest;

	while (fgets(line, sizeof(line), smaps) && !(inside && !strncmp(line, "VmFlags", 7))) {
		uintptr_t start = strtoul(line, &rest, 16);

		if (*rest == '-')
			inside = start <= address && address < strtoul(rest + 1, NULL, 16);
	}
	fclose(smaps);
	CHECK(inside);
	return strstr(line, " um ");
}

static void leaves_first_touches_to_the_kernel(void)
{
	bed = bed_trapping_untouched((size_t)3 * CHUNK_PAGES);
	CHECK(!traps_missing_pages(1));
	expect_trap(&bed, CHUNK_PAGES + 9);
	CHECK(!traps_missing_pages(0) && traps_missing_pages(1) && !traps_missing_pages(2));
	CHECK(!pgc_barrier_release(bed.barrier, bed_page(&bed, CHUNK_PAGES), OS_HUGE_PAGE_SIZE));
	CHECK(!traps_missing_pages(1));
}

/* The program should have called pgc_barrier_release. */
static void fills_holes_that_it_did_not_make(void)
{
	bed = bed_trapping(16);
	expect_trap(&bed, 1);
	CHECK(madvise(bed_page(&bed, 8), 8 * OS_PAGE_SIZE, MADV_DONTNEED) == 0);
	bed_harvest(&bed, PGC_HARVEST_REARM);
	CHECK((*bed_page(&bed, 8))++ == 0);
	bed_revoke(&bed, 9, 1, 1);
	CHECK(*bed_view(&bed, 9) == 0 && *bed_page(&bed, 10) == 0);
	CHECK(finish_load(start_load(&bed, 11)) == 0);
	bed_restore(&bed, 9, 1, 1);
	bed_harvest(&bed, 0);
	CHECK(bed_reported(&bed, bed_page(&bed, 8)));
	CHECK(pgc_barrier_read_counters(bed.barrier).read_traps == 1);
}

static void takes_nothing_that_the_kernel_will_not_drop(void)
{
	bed = bed_trapping(16);
	refuse_system_call(SYS_process_madvise);
	expect_trap(&bed, 1);
	refuse_system_call(SYS_madvise);

	void *page = bed_page(&bed, 2);

	CHECK(pgc_barrier_revoke(bed.barrier, &page, 1) == 0);
	CHECK(*bed_page(&bed, 2) == 1 && !pgc_barrier_view(bed.barrier, page));
	bed_harvest(&bed, 0);
}

static void tells_a_child_that_it_lost_privilege(void)
{
	bed = bed_trapping(16);
	drop_privilege();

	pid_t child = fork();

	if (child) {
		await_child(child);
		return;
	}
	bed_harvest(&bed, 0);
	CHECK(bed_can(&bed, PGC_BARRIER_READS_IN_SYSTEM_CALLS) == may_serve_system_calls());
	expect_trap(&bed, 1);
	_exit(0);
}

static void has_a_thread_that_keeps_to_itself(void)
{
	int ends[2], taken;
	sigset_t set;
	char byte;

	CHECK(pipe2(ends, O_NONBLOCK) == 0);
	bed = bed_trapping(16);
	expect_trap(&bed, 1);
	CHECK(close(ends[1]) == 0 && read(ends[0], &byte, 1) == 0);
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	CHECK(!pthread_sigmask(SIG_BLOCK, &set, NULL) && !kill(getpid(), SIGUSR1));
	CHECK(sigwait(&set, &taken) == 0);
	pthread_exit(NULL);
}

/* Waking the keeper must not depend on a call that a sandbox may have taken away since. */
static void outlasts_a_refusal_of(long number)
{
	bed = bed_trapping(16);
	expect_trap(&bed, 1);
	refuse_system_call(number);
	++*bed_page(&bed, 3);
	bed_harvest(&bed, 0);
	CHECK(bed_reported(&bed, bed_page(&bed, 3)));
	pgc_barrier_close(bed.barrier);
}

static void outlasts_a_refusal_of_ioctl(void)
{
	outlasts_a_refusal_of(SYS_ioctl);
}

static void outlasts_a_refusal_of_madvise(void)
{
	outlasts_a_refusal_of(SYS_madvise);
}

static long sleeps_of_other_threads(void)
{
	struct rusage all, own;

	CHECK(!getrusage(RUSAGE_THREAD, &own) && !getrusage(RUSAGE_SELF, &all));
	return all.ru_nvcsw - own.ru_nvcsw;
}

static void await_silence(void)
{
	for (long before = -1, tries = 0; before != sleeps_of_other_threads(); tries++) {
		CHECK(tries < 10);
		before = sleeps_of_other_threads();
		usleep(BARRIER_WATCH_MS * 1100);
	}
}

static void *ask_once(void *unused)
{
	bed_await_waiter(&bed, 1);
	return unused;
}

static void abandon_a_round(void)
{
	pthread_t server;

	bed = bed_trapping(16);
	expect_trap(&bed, 1);
	await_silence();
	bed_revoke(&bed, 1, 1, 1);
	CHECK(pthread_create(&server, NULL, ask_once, NULL) == 0);
	CHECK(!READ_ONCE(*bed_page(&bed, 1)) && !"the page came back");
}

/* An idle barrier wakes no thread, and is no less watchful afterwards. */
static void ends_the_process_if_a_round_is_abandoned(void)
{
	struct outcome outcome = run_child(NULL, abandon_a_round);

	CHECK(WIFSIGNALED(outcome.status) && WTERMSIG(outcome.status) == SIGABRT);
	CHECK(strstr(outcome.output, "the thread that restores revoked pages has ended"));
}

static void counts_only_real_waits_in_the_statistics(void)
{
	struct pgc_stats stats;

	CHECK(pgc_init("collector=serial") == 0);
	bed = bed_trapping(16);
	CHECK(pgc_get_stats(&stats) == 0 && stats.barrier_waits == 0);
	expect_trap(&bed, 1);
	CHECK(pgc_get_stats(&stats) == 0 && stats.barrier_waits == 1 && stats.barrier_wait_ns);
}

static void ask_the_doctor(void)
{
	char *const words[] = { "pagegc", "doctor", NULL };
	int program = open(BUILD_DIR "/pagegc", O_RDONLY | O_CLOEXEC);

	drop_privilege();
	dprintf(STDERR_FILENO, "%d", may_serve_system_calls());
	dup2(STDERR_FILENO, STDOUT_FILENO);
	CHECK(fexecve(program, words, environ) == 0);
}

static void is_explained_by_the_doctor(void)
{
	struct outcome outcome = run_child(NULL, ask_the_doctor);

	CHECK(outcome.status == 0);
	CHECK(strstr(outcome.output, outcome.output[0] == '1' ?
					     "uffd       yes  system calls wait" :
					     "access to /dev/userfaultfd"));
}

static const struct barrier_case of_both[] = {
	BARRIER_CASE(stays_within_the_map_count),
	BARRIER_CASE(counts_only_real_waits_in_the_statistics),
};

static const struct barrier_case of_uffd[] = {
	BARRIER_CASE(leaves_first_touches_to_the_kernel),
	BARRIER_CASE(fills_holes_that_it_did_not_make),
	BARRIER_CASE(takes_nothing_that_the_kernel_will_not_drop),
	BARRIER_CASE(tells_a_child_that_it_lost_privilege),
	BARRIER_CASE(has_a_thread_that_keeps_to_itself),
	BARRIER_CASE(outlasts_a_refusal_of_ioctl),
	BARRIER_CASE(outlasts_a_refusal_of_madvise),
	BARRIER_CASE(is_explained_by_the_doctor),
};

/* It takes seconds, and asks nothing special of a kernel. */
static const struct barrier_case slow[] = { BARRIER_CASE(
	ends_the_process_if_a_round_is_abandoned) };

int main(void)
{
	const char *const names[] = { "uffd", "mprotect" };
	int failures = run_on_barrier("uffd", of_uffd, ARRAY_SIZE(of_uffd), run_reads_case);

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		failures += run_on_barrier(names[i], of_both, ARRAY_SIZE(of_both), run_reads_case);
		if (!in_guest())
			failures += run_on_barrier(names[i], slow, 1, run_reads_case);
	}
	return failures != 0;
}
