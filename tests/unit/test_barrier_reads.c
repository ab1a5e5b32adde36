// SPDX-License-Identifier: MIT
/* The contract of the read barrier: every case runs on every back end that has one. */
#include "support/refusal.h"
#include "support/rounds.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGES = 2 * 512 + 77, PAGE_WORDS = OS_PAGE_SIZE / sizeof(uintptr_t) };

static struct bed bed;
static int pipe_ends[2];

static void shows_pages_in_the_view_and_brings_them_back(void)
{
	bed = bed_trapping_untouched(PAGES);
	os_prefer_huge_pages(bed.words, PAGES * OS_PAGE_SIZE);
	for (size_t page = 0; page < 512; page++)
		bed_page(&bed, page)[PAGE_WORDS - 1] = page;
	CHECK(pgc_barrier_track(bed.barrier, bed.words, 600 * OS_PAGE_SIZE) == 0);
	bed_harvest(&bed, PGC_HARVEST_REARM);
	/* Written, never touched and untracked pages, and the last. */
	for (size_t round = 0; round < 2; round++) {
		bed_revoke(&bed, 500, PAGES - 500, 1);
		CHECK(!pgc_barrier_awaited(bed.barrier));
		for (size_t page = 500; page < PAGES; page++) {
			uintptr_t *view = bed_view(&bed, page);

			CHECK(view == bed_view(&bed, 500) + (page - 500) * PAGE_WORDS);
			CHECK(view[PAGE_WORDS - 1] == (page < 512 ? page : 0));
			CHECK(view[3] == round * page);
			view[3] = page;
		}
		CHECK(pgc_barrier_view(bed.barrier, bed_page(&bed, 501) + 3) ==
		      bed_view(&bed, 501) + 3);
		bed_restore(&bed, 700, PAGES - 700, 1);
		bed_restore(&bed, 500, 200, 1);
	}
	for (size_t page = 0; page < PAGES; page++)
		CHECK(bed_page(&bed, page)[3] == (page < 500 ? 0 : page) &&
		      bed_page(&bed, page)[PAGE_WORDS - 1] == (page < 512 ? page : 0));
	CHECK(pgc_barrier_read_counters(bed.barrier).pages_revoked == (size_t)2 * (PAGES - 500));
}

static void holds_a_thread_for_its_own_page_only(void)
{
	bed = bed_trapping(PAGES);
	bed_revoke(&bed, 10, 3, 500);

	pthread_t first = start_load(&bed, 1010);

	bed_await_waiter(&bed, 1010);
	CHECK(finish_load(start_load(&bed, 11)) == 1);

	pthread_t second = start_load(&bed, 10);

	*bed_view(&bed, 1010) = 7;
	bed_restore(&bed, 1010, 1, 1);
	CHECK(finish_load(first) == 7);
	bed_await_waiter(&bed, 10);
	*bed_view(&bed, 10) = 8;
	bed_restore(&bed, 10, 2, 500);
	CHECK(finish_load(second) == 8);
	CHECK(!pgc_barrier_awaited(bed.barrier));
	CHECK(pgc_barrier_read_counters(bed.barrier).read_traps == 2);
}

static void *write_to_pipe(void *page)
{
	return (void *)write(pipe_ends[1], page, sizeof(uintptr_t));
}

static void *read_from_pipe(void *page)
{
	return (void *)read(pipe_ends[0], page, sizeof(uintptr_t));
}

static void expect_call_to_wait(void *(*call)(void *), size_t page)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, call, bed_page(&bed, page)) == 0);
	bed_await_waiter(&bed, page);
	bed_view(&bed, page)[0] = bed_view(&bed, page)[1] = page;
	bed_restore(&bed, page, 1, 1);
	CHECK(finish_load(thread) == sizeof(uintptr_t));
}

static void holds_system_calls_if_it_says_so(void)
{
	bed = bed_trapping(PAGES);
	CHECK(pipe(pipe_ends) == 0);
	if (!strcmp(reads_barrier, "uffd"))
		CHECK(bed_can(&bed, PGC_BARRIER_READS_IN_SYSTEM_CALLS) == may_serve_system_calls());
	bed_revoke(&bed, 20, 2, 10);
	if (!bed_can(&bed, PGC_BARRIER_READS_IN_SYSTEM_CALLS)) {
		CHECK((intptr_t)write_to_pipe(bed_page(&bed, 20)) == -1 && errno == EFAULT);
		return;
	}
	expect_call_to_wait(write_to_pipe, 20);
	expect_call_to_wait(read_from_pipe, 30);
	CHECK(bed_page(&bed, 30)[0] == 20 && bed_page(&bed, 30)[1] == 30);
	bed_harvest(&bed, 0);
	CHECK(bed_reported(&bed, bed_page(&bed, 30)));
}

/* Root still owns /dev/userfaultfd then. */
static void holds_system_calls_without_capabilities(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	CHECK(syscall(SYS_capset, &header, none) == 0);
	holds_system_calls_if_it_says_so();
}

static void expect_usable_hole(size_t page)
{
	if (bed_can(&bed, PGC_BARRIER_SYSTEM_CALLS)) {
		CHECK(write_to_pipe(bed_page(&bed, page)) == (void *)sizeof(uintptr_t));
		CHECK(read_from_pipe(bed_page(&bed, page + 1)) == (void *)sizeof(uintptr_t));
	}
	CHECK(*bed_page(&bed, page + 1) == 0 && (*bed_page(&bed, page + 2))++ == 0);
}

static void leaves_other_pages_alone(void)
{
	bed = bed_trapping_untouched(PAGES);
	CHECK(pipe(pipe_ends) == 0);
	CHECK(pgc_barrier_track(bed.barrier, bed.words, PAGES * OS_PAGE_SIZE) == 0);
	bed_harvest(&bed, PGC_HARVEST_REARM);
	expect_trap(&bed, 600);
	bed_revoke(&bed, 1, 1, 1);
	expect_usable_hole(10);
	CHECK(pgc_barrier_release(bed.barrier, bed_page(&bed, 8), 8 * OS_PAGE_SIZE) == 0);
	expect_usable_hole(10);
	CHECK(pgc_barrier_release(bed.barrier, bed_page(&bed, 500), 540 * OS_PAGE_SIZE) == 0);
	expect_usable_hole(505);
	expect_usable_hole(600);
	CHECK(pgc_barrier_untrack(bed.barrier, bed_page(&bed, 2), 5 * OS_PAGE_SIZE) == 0);
	expect_usable_hole(2);
	bed_restore(&bed, 1, 1, 1);
	bed_harvest(&bed, PGC_HARVEST_REARM);
	CHECK(bed_reported(&bed, bed_page(&bed, 12)) && bed_reported(&bed, bed_page(&bed, 602)));
	CHECK(pgc_barrier_read_counters(bed.barrier).read_traps == 1);
	CHECK(pgc_barrier_untrack(bed.barrier, bed.words, PAGES * OS_PAGE_SIZE) == 0);
	expect_trap(&bed, 602);
	CHECK(!bed_harvest(&bed, 0) && !pgc_barrier_read_counters(bed.barrier).blind_harvests);
}

static void keeps_cards_across_a_round(void)
{
	setenv("PAGEGC_OPTIONS", "audit=1", 1);
	bed = bed_trapping(PAGES);
	CHECK(pgc_barrier_expect_revocation(bed.barrier, bed_page(&bed, 500), OS_PAGE_SIZE) == 0);
	bed_harvest(&bed, PGC_HARVEST_REARM);
	for (size_t round = 0; round < 3; round++) {
		bed_harvest(&bed, PGC_HARVEST_PAUSE);
		memset(bed.cards, 0, bed.cards_size);
		CHECK(pgc_barrier_resume(bed.barrier, bed.cards) == 0);
		++*bed_page(&bed, 502 + round);
		++*bed_page(&bed, 100);
		bed_revoke(&bed, 500, 40, 1);
		for (size_t page = 500; page < 540; page++)
			bed_view(&bed, page)[1]++;
		bed_restore(&bed, 500, 40, 1);
		++*bed_page(&bed, 520 + round);
		CHECK(READ_ONCE(bed_page(&bed, 530)[1]) == round + 1);
		/* The contract would allow more, but no back end needs that. */
		CHECK(bed_harvest(&bed, PGC_HARVEST_REARM) == 3);
		CHECK(bed_reported(&bed, bed_page(&bed, 100)) &&
		      bed_reported(&bed, bed_page(&bed, 502 + round)) &&
		      bed_reported(&bed, bed_page(&bed, 520 + round)));
	}
}

/* Each page has a word for each racer, and one that holds the round in which it was last taken. */
enum { RACERS = 3, RACED_PAGES = 48, RACED_STEP = 22, ROUND_WORD = RACERS };

static struct {
	pthread_barrier_t gate;
	size_t rounds;
	uintptr_t taken_in[RACED_PAGES], written_in[RACED_PAGES], stores[RACERS][RACED_PAGES];
} race;

static void *racer(void *argument)
{
	unsigned int self = (uintptr_t)argument, seed = self + 1;

	for (size_t round = 1; round <= race.rounds; round++) {
		pthread_barrier_wait(&race.gate);
		for (int touches = 0; touches < 8; touches++) {
			size_t index = rand_r(&seed) % RACED_PAGES;
			volatile uintptr_t *page = bed_page(&bed, index * RACED_STEP);

			if (touches % 2) {
				__atomic_fetch_add(&page[1 + self], 1, __ATOMIC_RELAXED);
				race.stores[self][index]++;
				WRITE_ONCE(race.written_in[index], round);
			}
			CHECK(page[1 + ROUND_WORD] == race.taken_in[index]);
			CHECK(page[1 + self] == race.stores[self][index]);
		}
		pthread_barrier_wait(&race.gate);
	}
	return NULL;
}

static void serve(void **list, size_t count, size_t round)
{
	for (size_t next = 0; next < count;) {
		uintptr_t *page = pgc_barrier_awaited(bed.barrier) ?: list[next++];
		uintptr_t *view = pgc_barrier_view(bed.barrier, page);

		if (!view)
			continue;
		view[1 + ROUND_WORD] = round;
		CHECK(pgc_barrier_restore(bed.barrier, page, OS_PAGE_SIZE) == 0);
		if (round % 2)
			sched_yield();
	}
}

static void race_one_round(size_t round)
{
	void *list[RACED_PAGES];
	size_t count = 0;

	for (size_t index = 0; index < RACED_PAGES; index++)
		if (random() % 4) {
			list[count++] = bed_page(&bed, index * RACED_STEP);
			race.taken_in[index] = round;
		}
	CHECK(pgc_barrier_revoke(bed.barrier, list, count) == (ptrdiff_t)count);
	pthread_barrier_wait(&race.gate);
	while (round == 1 && !pgc_barrier_awaited(bed.barrier))
		usleep(50);
	serve(list, count, round);
	pthread_barrier_wait(&race.gate);
	if (round % 3)
		return;
	bed_harvest(&bed, round % 2 ? PGC_HARVEST_REARM : 0);
	for (size_t index = 0; index < RACED_PAGES; index++)
		CHECK(race.written_in[index] <= round - 3 ||
		      bed_reported(&bed, bed_page(&bed, index * RACED_STEP)));
}

static void shows_racing_threads_nothing_stale(void)
{
	pthread_t threads[RACERS];

	bed = bed_trapping(PAGES);
	race.rounds = in_guest() ? 30 : 600;
	pthread_barrier_init(&race.gate, NULL, RACERS + 1);
	for (uintptr_t i = 0; i < RACERS; i++)
		CHECK(pthread_create(&threads[i], NULL, racer, (void *)i) == 0);
	for (size_t round = 1; round <= race.rounds; round++)
		race_one_round(round);
	for (size_t i = 0; i < RACERS; i++)
		pthread_join(threads[i], NULL);
	CHECK(pgc_barrier_read_counters(bed.barrier).read_traps);
}

static void works_on_both_sides_of_a_fork(void)
{
	bed = bed_trapping(PAGES);
	expect_trap(&bed, 5);
	CHECK(pipe(pipe_ends) == 0);
	for (int announced = 0; announced < 2; announced++) {
		uintptr_t before = *bed_page(&bed, 5), signal;

		pid_t child = bed_fork(&bed, announced);

		if (!child) {
			CHECK(read_from_pipe(&signal) && *bed_page(&bed, 5) == before);
			bed_harvest(&bed, 0);
			CHECK(bed_can(&bed, PGC_BARRIER_READS));
			expect_trap(&bed, 5);
			expect_trap(&bed, 6);
			pgc_barrier_close(bed.barrier);
			_exit(0);
		}
		expect_trap(&bed, 5);
		CHECK(write_to_pipe(&before));
		await_child(child);
		CHECK(*bed_page(&bed, 5) == before + 1 && *bed_page(&bed, 6) == 1);
	}
}

static void survives_the_closing_of_its_descriptors_in_a_round(void)
{
	struct stat status;

	bed = bed_trapping(PAGES);
	bed_revoke(&bed, 40, 2, 1);
	closefrom(3);
	for (int number = 3; number < 16; number++)
		CHECK(memfd_create("the program's", 0) == number && write(number, "kept", 4) == 4 &&
		      lseek(number, 0, SEEK_SET) == 0);

	pthread_t thread = start_load(&bed, 40);

	bed_await_waiter(&bed, 40);
	*bed_view(&bed, 40) += 4;
	bed_restore(&bed, 40, 2, 1);
	CHECK(finish_load(thread) == 5 && *bed_page(&bed, 41) == 1);
	CHECK(pgc_barrier_release(bed.barrier, bed_page(&bed, 42), OS_PAGE_SIZE) == 0);
	CHECK(*bed_page(&bed, 42) == 0);
	bed_harvest(&bed, 0);
	expect_trap(&bed, 40);
	pgc_barrier_close(bed.barrier);
	for (int number = 3; number < 16; number++)
		CHECK(fstat(number, &status) == 0 && status.st_size == 4 &&
		      lseek(number, 0, SEEK_CUR) == 0);
}

static void outlives_its_privilege(void)
{
	bed = bed_trapping(PAGES);

	unsigned int before = pgc_barrier_capabilities(bed.barrier);

	drop_privilege();
	expect_trap(&bed, 3);
	bed_harvest(&bed, 0);
	CHECK(pgc_barrier_capabilities(bed.barrier) == before);
	if (!bed_can(&bed, PGC_BARRIER_READS_IN_SYSTEM_CALLS))
		return;
	CHECK(pipe(pipe_ends) == 0);
	bed_revoke(&bed, 700, 1, 1);
	expect_call_to_wait(write_to_pipe, 700);
}

static void works_on_locked_memory(void)
{
	bed = bed_trapping(64);
	/* The limit on locked memory may allow no more than the range. */
	CHECK(!mlockall(MCL_CURRENT | MCL_ONFAULT) || !mlock(bed.words, 8 * OS_PAGE_SIZE));
	CHECK(mlock(bed_page(&bed, 2), 4 * OS_PAGE_SIZE) == 0);
	expect_trap(&bed, 4);
	bed_revoke(&bed, 0, 12, 1);
	bed_restore(&bed, 0, 12, 1);
	CHECK(pgc_barrier_release(bed.barrier, bed_page(&bed, 5), OS_PAGE_SIZE) == 0);
	for (size_t page = 0; page < 12; page++)
		CHECK(*bed_page(&bed, page) == (page == 4 ? 2 : page != 5));
	pgc_barrier_close(bed.barrier);
}

static void lets_a_waiter_be_killed(void)
{
	uintptr_t signal = 0;
	int status;

	CHECK(pipe(pipe_ends) == 0);

	pid_t child = fork();

	if (!child) {
		bed = bed_trapping(4);
		bed_revoke(&bed, 1, 1, 1);
		start_load(&bed, 1);
		bed_await_waiter(&bed, 1);
		write_to_pipe(&signal);
		for (;;)
			pause();
	}
	CHECK(read_from_pipe(&signal) && kill(child, SIGTERM) == 0);
	CHECK(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGTERM);
}

static void frees_waiters_when_it_closes(void)
{
	bed = bed_trapping(4);
	bed_revoke(&bed, 1, 2, 1);

	pthread_t thread = start_load(&bed, 2);

	bed_await_waiter(&bed, 2);
	pgc_barrier_close(bed.barrier);
	/* Closing may lose the contents. */
	CHECK(finish_load(thread) <= 1);
}

static void *ask_and_leave(void *unused)
{
	CHECK(!pgc_barrier_awaited(bed.barrier));
	return unused;
}

static void *serve_slowly(void *unused)
{
	CHECK(!pgc_barrier_awaited(bed.barrier));

	pthread_t thread = start_load(&bed, 1);

	bed_await_waiter(&bed, 1);
	/* The module gives up on a server that has ended within half a second. */
	usleep(700 * 1000);
	bed_restore(&bed, 1, 1, 1);
	CHECK(finish_load(thread) == 1);
	return unused;
}

/* The C library gives the second thread the pthread_t of the first. */
static void lets_a_new_thread_take_over_a_round(void)
{
	pthread_t server;

	bed = bed_trapping(4);
	bed_revoke(&bed, 1, 1, 1);
	CHECK(!pthread_create(&server, NULL, ask_and_leave, NULL) && !pthread_join(server, NULL));
	CHECK(!pthread_create(&server, NULL, serve_slowly, NULL) && !pthread_join(server, NULL));
}

static void refuses_bad_arguments(void)
{
	bed = bed_armed(reads_barrier, 8);

	pgc_barrier *barrier = bed.barrier;
	void *page = bed_page(&bed, 2), *twice[] = { page, page };
	void *beyond = bed_page(&bed, 8), *inside = bed.words + 1;

	CHECK_FAILS(pgc_barrier_trap_reads(NULL), EINVAL, "NULL");
	CHECK_FAILS(pgc_barrier_revoke(barrier, &page, 1) < 0, EINVAL, "pgc_barrier_trap_reads");
	CHECK(!pgc_barrier_trap_reads(barrier) && !pgc_barrier_trap_reads(barrier));
	CHECK_FAILS(pgc_barrier_revoke(barrier, NULL, 1) < 0, EINVAL, "NULL");
	CHECK_FAILS(pgc_barrier_revoke(barrier, twice, 2) < 0, EINVAL, "ascend");
	CHECK_FAILS(pgc_barrier_revoke(barrier, &beyond, 1) < 0, EINVAL, "not a page");
	CHECK_FAILS(pgc_barrier_revoke(barrier, &inside, 1) < 0, EINVAL, "not a page");
	CHECK_FAILS(pgc_barrier_revoke(barrier, twice, PGC_MAX_REVOKED + 1) < 0, EINVAL, "at most");
	CHECK_FAILS(pgc_barrier_expect_revocation(barrier, beyond, OS_PAGE_SIZE), EINVAL,
		    "outside");
	CHECK_FAILS(!pgc_barrier_view(barrier, page), EINVAL, "not in a revoked page");
	CHECK(pgc_barrier_revoke(barrier, NULL, 0) == 0);
	CHECK(pgc_barrier_revoke(barrier, &page, 1) == 1);
	CHECK_FAILS(pgc_barrier_revoke(barrier, &page, 1) < 0, EINVAL, "another round");
	CHECK_FAILS(pgc_barrier_harvest(barrier, bed.cards, 0), EINVAL, "a harvest must wait");
	CHECK_FAILS(pgc_barrier_release(barrier, page, OS_PAGE_SIZE), EINVAL, "a revoked page");
	CHECK_FAILS(pgc_barrier_restore(barrier, page, 2 * OS_PAGE_SIZE), EINVAL,
		    "not all revoked");
	bed_restore(&bed, 2, 1, 1);
	CHECK_FAILS(pgc_barrier_restore(barrier, page, OS_PAGE_SIZE), EINVAL, "not all revoked");
	CHECK_FAILS(pgc_barrier_trap_reads(bed_open("none", 1).barrier), ENOTSUP, "cannot trap");
}

static const struct barrier_case cases[] = {
	BARRIER_CASE(shows_pages_in_the_view_and_brings_them_back),
	BARRIER_CASE(holds_a_thread_for_its_own_page_only),
	BARRIER_CASE(holds_system_calls_if_it_says_so),
	BARRIER_CASE(holds_system_calls_without_capabilities),
	BARRIER_CASE(leaves_other_pages_alone),
	BARRIER_CASE(keeps_cards_across_a_round),
	BARRIER_CASE(shows_racing_threads_nothing_stale),
	BARRIER_CASE(works_on_both_sides_of_a_fork),
	BARRIER_CASE(survives_the_closing_of_its_descriptors_in_a_round),
	BARRIER_CASE(outlives_its_privilege),
	BARRIER_CASE(works_on_locked_memory),
	BARRIER_CASE(lets_a_waiter_be_killed),
	BARRIER_CASE(frees_waiters_when_it_closes),
	BARRIER_CASE(lets_a_new_thread_take_over_a_round),
	BARRIER_CASE(refuses_bad_arguments),
};

int main(void)
{
	return run_on_read_barriers(cases, ARRAY_SIZE(cases)) != 0;
}
