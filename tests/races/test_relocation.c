// SPDX-License-Identifier: MIT
/* The rounds of z's relocation, as the program meets them. A round is held until a thread traps. */
#include "support/cycles.h"
#include "support/herd.h"
#include "support/rounds.h"
#include "support/steps.h"

#include "cycle/relocation.h"
#include "concurrent/batch.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MEMBERS = 1024, READERS = 2 };

/* Pages are named by their numbers, which pin nothing. */
static struct {
	size_t pages[PGC_MAX_REVOKED], count, largest_count;
	size_t awaited;
	bool holds_each, is_held;
} last_round;

static size_t page_number(const void *address)
{
	return (uintptr_t)address / OS_PAGE_SIZE;
}

ptrdiff_t __real_pgc_barrier_revoke(pgc_barrier *barrier, void *const *pages, size_t count);
void *__real_pgc_barrier_awaited(pgc_barrier *barrier);

ptrdiff_t __wrap_pgc_barrier_revoke(pgc_barrier *barrier, void *const *pages, size_t count)
{
	ptrdiff_t taken = __real_pgc_barrier_revoke(barrier, pages, count);

	CHECK(taken >= 0);
	for (ptrdiff_t i = 0; i < taken; i++)
		last_round.pages[i] = page_number(pages[i]);
	last_round.count = taken;
	last_round.largest_count = max_size(last_round.largest_count, taken);
	last_round.awaited = 0;
	store_release(last_round.is_held, last_round.holds_each && taken);
	return taken;
}

/* The post-pause task asks this before it restores anything. */
void *__wrap_pgc_barrier_awaited(pgc_barrier *barrier)
{
	void *page;

	while (!(page = __real_pgc_barrier_awaited(barrier)) && load_acquire(last_round.is_held))
		usleep(50);
	if (load_acquire(last_round.is_held))
		WRITE_ONCE(last_round.awaited, page_number(page));
	store_release(last_round.is_held, false);
	return page;
}

static void release_round(void)
{
	store_release(last_round.is_held, false);
}

static bool was_revoked(const void *address)
{
	for (size_t i = 0; i < last_round.count; i++)
		if (last_round.pages[i] == page_number(address))
			return true;
	return false;
}

static pgc_barrier_counters counters(void)
{
	return pgc_barrier_read_counters(pgc_heap_barrier());
}

/* A wait is counted when it has ended, perhaps by another thread. */
static void await_traps(uint64_t count)
{
	while (counters().read_traps < count || heap_stats().barrier_waits < count)
		usleep(100);
}

enum page_kind { REFERRING, DESTINATION };

static no_inline bool is_on_revoked_page(const struct herd *herd, size_t index, enum page_kind kind)
{
	const struct holder *holder = herd->holders[index];

	return (kind == REFERRING ? target_has_moved : holder_has_moved)(herd, index) &&
	       page_number(holder) == page_number(holder + 1) && was_revoked(holder);
}

/* Takes steps until a holder lies on such a page. Returns its index, with the round held. */
static size_t hold_round_with(const struct herd *herd, enum page_kind kind)
{
	last_round.holds_each = true;
	for (int cycles = 0; cycles < 4; cycles++)
		while (plan_step()) {
			note_places(herd);
			last_round.count = 0;
			take_step();
			for (size_t i = 0; i < herd->count; i++)
				if (is_on_revoked_page(herd, i, kind))
					return i;
			release_round();
		}
	check_failed(__FILE__, __LINE__, "no round has revoked such a page");
}

static int pipe_ends[2];

static void by_load(struct holder *holder, const struct target *target)
{
	CHECK(READ_ONCE(holder->target.iov_base) == target);
}

static void by_store(struct holder *holder, const struct target *target)
{
	WRITE_ONCE(holder->other, (struct target *)target);
	CHECK(READ_ONCE(holder->other) == READ_ONCE(holder->target.iov_base));
}

static void by_write(struct holder *holder, const struct target *target)
{
	struct holder copy;

	CHECK(write(pipe_ends[1], holder, sizeof(copy)) == sizeof(copy));
	CHECK(read(pipe_ends[0], &copy, sizeof(copy)) == sizeof(copy));
	CHECK(copy.target.iov_base == target && !memcmp(&copy, holder, sizeof(copy)));
}

static void by_read(struct holder *holder, const struct target *target)
{
	uint32_t message = 0xfeed;

	CHECK(write(pipe_ends[1], &message, sizeof(message)) == sizeof(message));
	CHECK(read(pipe_ends[0], &holder->inbox, sizeof(message)) == sizeof(message));
	CHECK(holder->inbox == message && holder->target.iov_base == target);
}

/* The kernel follows a pointer that it has found on the revoked page. */
static void by_writev(struct holder *holder, const struct target *target)
{
	struct target copy;

	CHECK(writev(pipe_ends[1], &holder->target, 1) == sizeof(copy));
	CHECK(read(pipe_ends[0], &copy, sizeof(copy)) == sizeof(copy));
	CHECK(!memcmp(&copy, target, sizeof(copy)));
}

static size_t touched_index;

/* It sleeps only if the word has the expected value. */
static void by_futex(struct holder *holder, const struct target *target)
{
	CHECK(syscall(SYS_futex, &holder->futex, FUTEX_WAIT_PRIVATE, touched_index,
		      &(struct timespec){ 0, 1 }) == -1 &&
	      errno == ETIMEDOUT);
	CHECK(holder->target.iov_base == target);
}

static void by_wake_op(struct holder *holder, const struct target *target)
{
	uint32_t word = 0;

	CHECK(syscall(SYS_futex, &word, FUTEX_WAKE_OP_PRIVATE, 1, 1, &holder->inbox,
		      FUTEX_OP(FUTEX_OP_SET, 7, FUTEX_OP_CMP_EQ, 0)) == 0);
	CHECK(holder->inbox == 7 && holder->target.iov_base == target);
}

static void by_pi_lock(struct holder *holder, const struct target *target)
{
	uint32_t *word = &holder->lock;

	CHECK(syscall(SYS_futex, word, FUTEX_TRYLOCK_PI_PRIVATE) == 0);
	CHECK(*word == (uint32_t)gettid() && holder->target.iov_base == target);
	CHECK(syscall(SYS_futex, word, FUTEX_UNLOCK_PI_PRIVATE) == 0);
}

typedef void toucher(struct holder *holder, const struct target *target);

static no_inline void touch_first(const struct herd *herd, enum page_kind kind, toucher *touch)
{
	uint64_t traps = counters().read_traps;
	size_t index = touched_index = hold_round_with(herd, kind);

	touch(herd->holders[index], herd->targets[index]);
	CHECK(READ_ONCE(last_round.awaited) == page_number(herd->holders[index]));
	await_traps(traps + 1);
	check_herd(herd);
}

static void touch_both_kinds_of_page(toucher *const *touch)
{
	struct herd herd = new_herd(MEMBERS, sizeof(struct holder));

	CHECK(pipe(pipe_ends) == 0);
	for (; *touch; touch++) {
		touch_first(&herd, REFERRING, *touch);
		touch_first(&herd, DESTINATION, *touch);
	}
	CHECK(heap_stats().relocated_concurrently > 0 && heap_stats().full_collections == 0);
}

static void loads_and_stores_wait_for_their_page(void)
{
	touch_both_kinds_of_page((toucher *const[]){ by_load, by_store, NULL });
}

static void system_calls_wait_for_their_page(void)
{
	touch_both_kinds_of_page((toucher *const[]){ by_write, by_read, by_writev, by_futex,
						     by_wake_op, by_pi_lock, NULL });
}

static struct herd shared_herd;

/* Hands each target to the next reader, through a holder, and compares what the last one left. */
static void *compare_pointers(void *reader)
{
	const struct herd *herd = &shared_herd;
	size_t own = (uintptr_t)reader, next = (own + 1) % READERS;

	for (size_t i = 0; !has_reached(1); i = (i + 1) % herd->count) {
		const struct target *given = load_acquire(herd->holders[own]->other);

		check_member(herd, i);
		CHECK(!given || given == herd->holders[given->index]->target.iov_base);
		store_release(herd->holders[next]->other, herd->targets[i]);
	}
	return NULL;
}

static void pointers_compare_equal_across_threads(void)
{
	pthread_t readers[READERS];
	uint64_t rounds = 0, moved_before;

	shared_herd = new_herd(MEMBERS, sizeof(struct holder));
	moved_before = heap_stats().relocated_concurrently;
	last_round.holds_each = true;
	for (uintptr_t i = 0; i < READERS; i++)
		readers[i] = spawn(compare_pointers, (void *)i);
	for (; plan_step(); rounds += last_round.count > 0) {
		last_round.count = 0;
		take_step();
	}
	reach_step(1);
	for (size_t i = 0; i < READERS; i++)
		join(readers[i]);
	CHECK_AT_LEAST(rounds, 2);
	await_traps(rounds);
	CHECK_AT_LEAST(count_moved_targets(&shared_herd), MEMBERS / 2);
	CHECK_AT_LEAST(heap_stats().relocated_concurrently - moved_before,
		       MEMBERS * sizeof(struct target));
}

static void *receive(void *holder)
{
	reach_step(1);
	CHECK(read(pipe_ends[0], &((struct holder *)holder)->inbox, 1) == 1);
	return NULL;
}

static void *receive_in_blocking_region(void *index)
{
	return pgc_blocking(receive, shared_herd.holders[(uintptr_t)index]);
}

static void pages_of_pinned_and_fixed_objects_are_never_revoked(void)
{
	enum { PINS = 8, APART = MEMBERS / PINS, IN_KERNEL = APART / 2 };
	const struct herd *herd = &shared_herd;
	struct holder *volatile pinned[PINS];
	size_t updated = 0;

	shared_herd = new_herd(MEMBERS, sizeof(struct holder));
	CHECK(pipe(pipe_ends) == 0);
	for (size_t i = 0; i < PINS; i++)
		pinned[i] = herd->holders[i * APART];

	uint64_t revoked = counters().pages_revoked;
	pthread_t receiver = spawn(receive_in_blocking_region, (void *)IN_KERNEL);

	await_step(1);
	while (plan_step()) {
		take_step();
		CHECK(!was_revoked(&herd->holders[IN_KERNEL]->inbox));
		for (size_t i = 0; i < PINS; i++) {
			CHECK(!was_revoked(pinned[i]) && !was_revoked(&pinned[i]->stamp[10]));
			CHECK(!was_revoked(&herd->targets[i * APART]));
		}
	}
	CHECK(counters().pages_revoked > revoked);
	/* Under mprotect, a system call can write only to a page that is dirty. */
	WRITE_ONCE(herd->holders[IN_KERNEL]->inbox, 0);
	CHECK(write(pipe_ends[1], "x", 1) == 1);
	join(receiver);
	CHECK(herd->holders[IN_KERNEL]->inbox == 'x' && !holder_has_moved(herd, IN_KERNEL));
	for (size_t i = 0; i < PINS; i++) {
		CHECK(pinned[i] == herd->holders[i * APART]);
		updated += target_has_moved(herd, i * APART);
	}
	CHECK_AT_LEAST(updated, PINS / 2);
	check_herd(herd);
}

static void *release_unless_stopped(void *unused)
{
	uint64_t pauses = heap_stats().pauses;

	reach_step(1);
	usleep(20000);
	CHECK(heap_stats().pauses == pauses && load_acquire(last_round.is_held));
	release_round();
	return unused;
}

static void wait_for_round(void (*action)(void))
{
	shared_herd = new_herd(MEMBERS, sizeof(struct holder));
	hold_round_with(&shared_herd, DESTINATION);
	last_round.holds_each = false;

	pthread_t releaser = spawn(release_unless_stopped, NULL);

	await_step(1);
	action();
	CHECK(!load_acquire(last_round.is_held));
	join(releaser);
	check_herd(&shared_herd);
}

static void a_pause_waits_for_the_round(void)
{
	wait_for_round(pgc_collect);
}

/* In the child, too, threads must come to wait for pages. */
static void fork_and_relocate(void)
{
	pid_t child = fork();

	if (!child) {
		check_herd(&shared_herd);
		touch_first(&shared_herd, REFERRING, by_load);
		exit(0);
	}
	await_child(child);
	run_cycle_to(STEP_NONE);
}

static void a_fork_waits_for_the_round(void)
{
	wait_for_round(fork_and_relocate);
}

static const char *relocation;
static void (*expect)(const char *options, void (*body)(void));

static void run_on(const char *barrier, void (*body)(void))
{
	char options[256];

	if (!strcmp(barrier, "uffd") && !strcmp(relocation, "auto"))
		need_system_calls_served();
	snprintf(options, sizeof(options),
		 OBEDIENT_Z ",region-size=256k,barrier=%s,relocation=%s,%s", barrier, relocation,
		 in_guest() ? "" : "stress=1000000000");
	expect(options, body);
}

static size_t most_pages;

/* Each page of holders refers to one target, and there are far more than a step may take. */
static void relocate_among_many_pages(void)
{
	struct herd herd = new_herd(3 * MAX_REFERRING_PAGES, OS_PAGE_SIZE - 16);

	run_cycle_to(STEP_NONE);
	CHECK_AT_LEAST(count_moved_targets(&herd), herd.count / 8 * 7);
	CHECK_AT_LEAST(counters().pages_revoked, herd.count);
	CHECK_BETWEEN(last_round.largest_count, most_pages / 8, most_pages);
	check_herd(&herd);
}

static void a_step_revokes_a_bounded_number_of_pages(void **state)
{
	(void)state;
	skip_in_guest();
	most_pages = MAX_REFERRING_PAGES + 64;
	expect_success(OBEDIENT_Z ",barrier=mprotect,relocation=concurrent,pause-target=60s",
		       relocate_among_many_pages);
	most_pages = MAX_REFERRING_PAGES / 2;
	expect_success(OBEDIENT_Z ",barrier=mprotect,relocation=concurrent,pause-target=100us",
		       relocate_among_many_pages);
}

int main(void)
{
	/* Only the last needs system calls served. */
	const struct barrier_case cases[] = {
		BARRIER_CASE(loads_and_stores_wait_for_their_page),
		BARRIER_CASE(pointers_compare_equal_across_threads),
		BARRIER_CASE(pages_of_pinned_and_fixed_objects_are_never_revoked),
		BARRIER_CASE(a_pause_waits_for_the_round),
		BARRIER_CASE(a_fork_waits_for_the_round),
		BARRIER_CASE(system_calls_wait_for_their_page),
	};
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_step_revokes_a_bounded_number_of_pages),
	};
	int failures = run_suite(tests);

	relocation = "auto";
	expect = expect_success;
	failures += run_on_barrier("kmod", cases, ARRAY_SIZE(cases), run_on);
	failures += run_on_barrier("uffd", cases, ARRAY_SIZE(cases), run_on);
	relocation = "concurrent";
	failures += run_on_barrier("mprotect", cases, ARRAY_SIZE(cases) - 1, run_on);
	if (!in_guest()) {
		print_message("Without privilege:\n");
		expect = expect_success_without_privilege;
		failures += run_on_barrier("uffd", cases, ARRAY_SIZE(cases) - 1, run_on);
	}
	return failures;
}
