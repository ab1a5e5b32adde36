// SPDX-License-Identifier: MIT
/*
 * The collectors on every barrier. tests/barrier/barrier.mk builds it again for other card sizes
 * and for conditional marks, and then only `software` runs.
 */
#if defined(PGC_CARD_SIZE) || defined(PGC_CONDITIONAL_CARDS)
#define ONLY_SOFTWARE true
#else
#define ONLY_SOFTWARE false
#endif

#define PGC_SOFTWARE_CARDS
#include <pagegc.h>

#include "support/cards.h"
#include "support/population.h"

#include "barrier/barrier.h"
#include "cycle/allocate.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { ROWS = 24, ROW_SLOTS = 700, LARGE_SLOTS = 32768, SLOTS = ROWS * ROW_SLOTS + LARGE_SLOTS };
enum { THREADS = 2 };

/* Old objects, small and large. A slot holds NULL or a box, whose number stands in `expected`. */
static uintptr_t ***rows, **large;
static uintptr_t expected[SLOTS], boxes_made;

static bool can(unsigned int capability)
{
	return pgc_barrier_capabilities(pgc_heap_barrier()) & capability;
}

static uintptr_t **slot(size_t index)
{
	if (index < LARGE_SLOTS)
		return &large[index];
	index -= LARGE_SLOTS;
	return &rows[index / ROW_SLOTS][index % ROW_SLOTS];
}

static uintptr_t *box_for(size_t index)
{
	uintptr_t *box = pgc_new_bytes(sizeof(*box));

	CHECK(box);
	*box = expected[index] = __atomic_add_fetch(&boxes_made, 1, __ATOMIC_RELAXED);
	return box;
}

static no_inline void fill(size_t index)
{
	PGC_STORE(*slot(index), box_for(index));
}

static no_inline void build_old_objects(void)
{
	memset(expected, 0, sizeof(expected));
	large = pgc_new_pointers(LARGE_SLOTS);
	rows = pgc_new_pointers(ROWS);
	for (size_t row = 0; row < ROWS; row++)
		PGC_STORE(rows[row], pgc_new_pointers(ROW_SLOTS));
	pgc_collect();
}

/* A box that the collector missed would be freed, which the stress option makes plain. */
static void collect_and_check(void)
{
	scrub_stack();
	pgc_collect_young();
	for (size_t index = 0; index < SLOTS; index++)
		CHECK(expected[index] ? **slot(index) == expected[index] : !*slot(index));
}

static void store_for_some_rounds(int rounds)
{
	while (rounds--) {
		for (int i = 0; i < 20; i++)
			fill(random() % SLOTS);
		/* These pages become hot. */
		for (size_t index = 0; index < 4000; index += 500)
			fill(index);
		collect_and_check();
	}
}

static void stores_to_old_objects_keep_young_ones(void)
{
	struct pgc_stats stats;

	build_old_objects();
	store_for_some_rounds(in_guest() ? 5 : 40);
	/* Again, in memory that went back to the kernel. */
	large = NULL;
	rows = NULL;
	scrub_stack();
	pgc_collect();
	build_old_objects();
	store_for_some_rounds(3);
	CHECK(pgc_get_stats(&stats) == 0 && stats.young_collections >= 8);
	CHECK(!pgc_barrier_read_counters(pgc_heap_barrier()).blind_harvests);
	/* The audit had nothing to say. */
	CHECK(lseek(STDERR_FILENO, 0, SEEK_CUR) == 0);
}

static no_inline void fill_through_a_pipe(size_t index)
{
	uintptr_t *box = box_for(index);
	int ends[2];

	CHECK(pipe(ends) == 0 && write(ends[1], &box, sizeof(box)) == sizeof(box));

	ssize_t length = read(ends[0], slot(index), sizeof(box));

	if (can(PGC_BARRIER_SYSTEM_CALLS) || !can(PGC_BARRIER_PLAIN_STORES))
		CHECK(length == sizeof(box));
	else
		CHECK(length == -1 && errno == EFAULT);
	if (!can(PGC_BARRIER_SYSTEM_CALLS))
		PGC_STORE(*slot(index), box);
}

static void a_pointer_that_the_kernel_stored_is_seen(void)
{
	build_old_objects();
	fill_through_a_pipe(LARGE_SLOTS / 2);
	fill_through_a_pipe(SLOTS - ROW_SLOTS * ROWS / 2);
	collect_and_check();
}

static void cards_survive_a_fork_on_both_sides(void)
{
	build_old_objects();
	for (size_t index = 0; index < SLOTS; index += 3001)
		fill(index);

	pid_t child = fork();

	CHECK(child >= 0);
	srandom(child ? 2 : 3);
	store_for_some_rounds(2);
	if (!child)
		_exit(0);
	await_child(child);
	collect_and_check();
}

static no_inline void copy_in(size_t first, size_t count)
{
	uintptr_t **young = pgc_new_pointers(count);

	for (size_t i = 0; i < count; i++)
		PGC_STORE(young[i], box_for(first + i));
	PGC_COPY(slot(first), young, count);
}

static no_inline void shift(size_t to, size_t from, size_t count)
{
	PGC_COPY(slot(to), slot(from), count);
	memmove(expected + to, expected + from, count * sizeof(expected[0]));
}

static void bulk_copies_are_seen(void)
{
	build_old_objects();
	copy_in(1003, 1500);
	copy_in(LARGE_SLOTS + ROW_SLOTS, ROW_SLOTS);
	collect_and_check();
	/* The boxes are still young, and move to clean cards. */
	shift(2300, 1003, 1500);
	shift(100, 900, 2000);
	collect_and_check();
}

static bool stop_storing;
static unsigned int stores_made;

static void *store_with_signals_blocked(void *number)
{
	unsigned int seed = (uintptr_t)number;
	sigset_t all;

	sigfillset(&all);
	CHECK(pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
	while (!READ_ONCE(stop_storing)) {
		size_t index = rand_r(&seed) % 256 * (SLOTS / 256 & -THREADS) + (uintptr_t)number;

		CHECK(!expected[index] || **slot(index) == expected[index]);
		fill(index);
		if (__atomic_add_fetch(&stores_made, 1, __ATOMIC_RELAXED) % 64 == 0)
			sched_yield();
	}
	return NULL;
}

static void threads_store_beside_the_programs_fault_handler(void)
{
	pthread_t threads[THREADS];

	build_old_objects();
	CHECK(signal(SIGSEGV, _exit) == SIG_DFL);
	for (uintptr_t i = 0; i < THREADS; i++)
		CHECK(!pthread_create(&threads[i], NULL, store_with_signals_blocked, (void *)i));
	for (int round = 0; round < (in_guest() ? 4 : 30); round++) {
		for (unsigned int seen = READ_ONCE(stores_made);
		     READ_ONCE(stores_made) - seen < 50;)
			sched_yield();
		(round % 16 == 2 ? pgc_collect : pgc_collect_young)();
	}
	WRITE_ONCE(stop_storing, true);
	for (size_t i = 0; i < THREADS; i++)
		CHECK(!pthread_join(threads[i], NULL));
	collect_and_check();
}

static void the_counters_tell_what_was_scanned(void)
{
	const pgc_barrier *barrier = pgc_heap_barrier();

	/* Soft-dirty has one bit for a whole huge page. */
	CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
	large = pgc_new_pointers(LARGE_SLOTS);
	/* pgc_collect would release the free pages, which the next harvest reports as written. */
	collect_now(SCOPE_FULL, "Test");

	pgc_barrier_counters before = pgc_barrier_read_counters(barrier);

	/* Sticky counts no pointer to what roots hold, and stale words point to a block's start. */
	for (size_t i = 0; i < 16; i++)
		CHECK(pgc_new_bytes(sizeof(uintptr_t)));
	/* Ten cards, of which six get a pointer. */
	for (size_t i = 0; i < 10; i++)
		if (i < 6)
			fill(i * 3000);
		else
			PGC_STORE(*slot(i * 3000), NULL);
	collect_young();

	pgc_barrier_counters after = pgc_barrier_read_counters(barrier);
	uint64_t scanned = after.cards_scanned - before.cards_scanned;

	CHECK(after.cards_with_pointers - before.cards_with_pointers == 6);
	CHECK(can(PGC_BARRIER_SELECTIVE) ? scanned == 10 :
					   scanned >= LARGE_SLOTS * sizeof(void *) / OS_PAGE_SIZE);
	/* A concurrent cycle harvests too. */
	CHECK(after.cards_harvested - before.cards_harvested == scanned ||
	      after.harvests - before.harvests > 1);
	CHECK(after.bytes_scanned - before.bytes_scanned ==
	      scanned << pgc_barrier_card_shift(barrier));

	/* The end of a pause re-arms the cards that have lost their pointers. */
	for (size_t i = 0; i < 6; i++)
		PGC_STORE(*slot(i * 3000), NULL);
	pgc_collect_young();
	/* Sticky had re-armed them already, so they faulted twice in a row, and now rest. */
	for (size_t rest = objects_may_move() ? 0 : barrier_fault_cost(barrier); rest; rest--)
		pgc_collect_young();
	before = pgc_barrier_read_counters(barrier);
	pgc_collect_young();
	after = pgc_barrier_read_counters(barrier);
	CHECK(!can(PGC_BARRIER_SELECTIVE) || after.cards_scanned == before.cards_scanned);
}

#define HEAP "heap-max=16m,young-size=2m,region-size=128k,stress=1000000000,audit=1"

static void run_case(const char *barrier, void (*body)(void))
{
	char settings[256];
	int length = snprintf(settings, sizeof(settings), HEAP ",barrier=%s,%s", barrier,
			      in_guest() ? "workers=2,collector=sticky" : "verify=1");

	if (!in_guest()) {
		expect_success_on_each_collector(settings, body);
		return;
	}
	expect_success(settings, body);
	snprintf(settings + length, sizeof(settings) - length, ",collector=g1");
	expect_success(settings, body);
}

#define LOGGED HEAP ",barrier=software,log=stderr,log-detail=phases"

static void expect_cost_in_log(const char *settings)
{
	struct outcome outcome = run_child(settings, the_counters_tell_what_was_scanned);

	assert_int_equal(outcome.status, 0);
	assert_non_null(strstr(outcome.output, "Barrier software: 0 faults, 10 of "));
	assert_non_null(strstr(outcome.output, "K scanned, 60% with pointers"));
}

static void the_log_tells_what_the_barrier_cost(void **state)
{
	(void)state;
	expect_cost_in_log(LOGGED ",collector=g1");
	expect_cost_in_log(LOGGED ",collector=sticky");
}

#ifdef __x86_64__
#define STEPPED HEAP ",barrier=software,tenuring-threshold=2,verify=1"

enum { TRAP_FLAG = 0x100 };

static volatile int steps_left;

static void on_step(int signal_number, siginfo_t *info, void *context)
{
	(void)signal_number, (void)info;
	if (--steps_left)
		return;
	pgc_collect_young();
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

static no_inline void set_flags(uint64_t set, uint64_t clear)
{
	__builtin_ia32_writeeflags_u64((__builtin_ia32_readeflags_u64() | set) & ~clear);
}

/* Neither keeps a pointer to a box for longer than the macro does. */
static no_inline void store_from(uintptr_t **young, size_t index)
{
	PGC_STORE(large[index], __atomic_exchange_n(young, NULL, __ATOMIC_RELAXED));
}

static no_inline void copy_from(uintptr_t **young, size_t index)
{
	PGC_COPY(&large[index], young, 1);
}

static no_inline uintptr_t **young_array_for(size_t index)
{
	uintptr_t **young = pgc_new_pointers(1);

	PGC_STORE(young[0], box_for(index));
	return young;
}

/* One collection a trial, after 1, 2, 3... instructions, until the call ends before it. */
static void collect_at_each_instruction_of(void (*move)(uintptr_t **young, size_t index))
{
	int steps = 0;

	do {
		/* A card that no recent trial has left remembered. */
		size_t index = ++steps % 64 * 512;
		uintptr_t **young = young_array_for(index);

		scrub_stack();
		steps_left = steps;
		set_flags(TRAP_FLAG, 0);
		move(young, index);
		set_flags(0, TRAP_FLAG);
		PGC_STORE(young[0], NULL);
		collect_and_check();
	} while (!steps_left);
	CHECK(steps > 10);
}

static void collect_between_stores_and_marks(void)
{
	struct sigaction action = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO };

	CHECK(sigaction(SIGTRAP, &action, NULL) == 0);
	build_old_objects();
	collect_at_each_instruction_of(store_from);
	collect_at_each_instruction_of(copy_from);
}

static void a_pause_between_a_store_and_its_mark_loses_nothing(void **state)
{
	(void)state;
	need_barrier("software");
	if (in_guest() || ONLY_SOFTWARE) {
		expect_success(STEPPED ",collector=serial", collect_between_stores_and_marks);
		expect_success(STEPPED ",collector=sticky", collect_between_stores_and_marks);
	} else {
		expect_success_on_each_collector(STEPPED, collect_between_stores_and_marks);
	}
}
#endif

int main(void)
{
	static const struct barrier_case cases[] = {
		BARRIER_CASE(stores_to_old_objects_keep_young_ones),
		BARRIER_CASE(a_pointer_that_the_kernel_stored_is_seen),
		BARRIER_CASE(cards_survive_a_fork_on_both_sides),
		BARRIER_CASE(bulk_copies_are_seen),
		BARRIER_CASE(threads_store_beside_the_programs_fault_handler),
		BARRIER_CASE(the_counters_tell_what_was_scanned),
	};
	const struct CMUnitTest software[] = {
		cmocka_unit_test(the_log_tells_what_the_barrier_cost),
#ifdef __x86_64__
		cmocka_unit_test(a_pause_between_a_store_and_its_mark_loses_nothing),
#endif
	};
	int failures = run_suite(software);
	const char *name;

	for (size_t i = 0; (name = pgc_barrier_list(i)); i++)
		if (!ONLY_SOFTWARE || !strcmp(name, "software"))
			failures += run_on_barrier(name, cases, ARRAY_SIZE(cases), run_case);
	return failures != 0;
}
