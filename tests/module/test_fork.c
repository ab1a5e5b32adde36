// SPDX-License-Identifier: MIT
/* A child's heap is its own, and dates from the same instant as the rest of its memory. */
#include "module/heap.h"

#include <spawn.h>

static pthread_barrier_t *new_meeting(void)
{
	pthread_barrier_t *meeting =
		mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_barrierattr_t shared;

	CHECK(meeting != MAP_FAILED);
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	CHECK(pthread_barrier_init(meeting, &shared, 2) == 0);
	return meeting;
}

static void each_side_has_its_own_contents_and_cards(void)
{
	struct heap heap = heap_new(2 * TABLE_PAGES);
	pthread_barrier_t *meeting = new_meeting();

	fill(heap, 1);
	harvest(heap);
	*word(heap, 7) = 8;

	pid_t child = fork_checked();

	if (!child) {
		*word(heap, 9) = 10;
		pthread_barrier_wait(meeting);
		CHECK(is_filled(heap, 1));
		CHECK(adopt(heap) == 0 && harvest(heap) == 1 && reported(heap, 9));
		fill(heap, 3000);
		CHECK(harvest(heap) == heap.pages);
		_exit(0);
	}
	CHECK(harvest(heap) == 1 && reported(heap, 7));
	fill(heap, 2000);
	CHECK(harvest(heap) == heap.pages);
	pthread_barrier_wait(meeting);
	CHECK(outcome_of(child) == 0 && is_filled(heap, 2000) && harvest(heap) == 0);
}

static void an_inherited_descriptor_does_not_reach_the_parent(void)
{
	struct heap heap = heap_new(64), unshared = heap_new(64);
	pthread_barrier_t *meeting = new_meeting();

	fill(unshared, 1);
	CHECK(madvise(unshared.start, 64 * PAGE, MADV_DONTFORK) == 0);

	pid_t child = fork_checked();

	if (!child) {
		pthread_barrier_wait(meeting);
		CHECK_ERRNO(on_pages(PAGEGC_IOC_RELEASE, unshared, 0, 64), ENOENT);
		CHECK_ERRNO(try_harvest(heap, 0, 64, 0), ESTALE);
		fill(heap, 500);
		CHECK_ERRNO(on_pages(PAGEGC_IOC_RELEASE, heap, 0, 64), ESTALE);
		CHECK_ERRNO(remap_file_pages((char *)word(heap, 63), PAGE, 0,
					     (size_t)word(heap, 63) / PAGE, 0),
			    EACCES);
		CHECK_ERRNO(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, device, (off_t)heap.start),
			    ENODEV);
		CHECK(adopt(heap) == 0 && harvest(heap) == 63);
		CHECK(on_pages(PAGEGC_IOC_RELEASE, heap, 0, 64) == 0);
		_exit(0);
	}
	fill(heap, 1);
	pthread_barrier_wait(meeting);
	CHECK(outcome_of(child) == 0 && is_filled(heap, 1) && is_filled(unshared, 1));
	CHECK(status_of(heap).counters.missing_faults == 64);
	CHECK(harvest(heap) == 64 && harvest(unshared) == 64);
}

static void holes_and_protections_are_inherited(void)
{
	struct heap heap = heap_new(100);

	fill(heap, 1);
	CHECK(munmap(heap.start + 10 * PAGE, 10 * PAGE) == 0);
	CHECK(mprotect(heap.start + 50 * PAGE, PAGE, PROT_NONE) == 0);

	pid_t child = fork_checked();

	if (!child) {
		CHECK(adopt(heap) == 0 && status_of(heap).counters.pages == 90);
		CHECK(signal_from_reading(word(heap, 50)) == SIGSEGV);
		CHECK(mprotect(heap.start + 50 * PAGE, PAGE, PROT_READ) == 0);
		CHECK(*word(heap, 50) == 51 && *word(heap, 99) == 100);
		*word(heap, 0) = *word(heap, 99) = 0;
		CHECK(harvest(heap) == 2);
		_exit(0);
	}
	CHECK(outcome_of(child) == 0);
}

/* Each generation forks and leaves, as a daemon does. Only every other one adopts its heap. */
static void a_heap_outlives_its_ancestors(void)
{
	struct heap heap = heap_new(64);
	int ends[2];
	char verdict;

	fill(heap, 0);
	CHECK(pipe(ends) == 0);
	if (fork_checked()) {
		close(ends[1]);
		CHECK(read(ends[0], &verdict, 1) == 1 && is_filled(heap, 0));
		return;
	}
	for (uint64_t generation = 0; generation < 10; generation++) {
		CHECK(is_filled(heap, generation));
		fill(heap, generation + 1);
		CHECK(generation % 2 || (adopt(heap) == 0 && harvest(heap) == 64));
		if (fork_checked())
			_exit(0);
	}
	CHECK(is_filled(heap, 10) && write(ends[1], "y", 1) == 1);
}

static void running_a_program_copies_nothing(void)
{
	char *arguments[] = { "/bin/true", NULL };
	struct heap heap = heap_new(TABLE_PAGES);
	pid_t child;

	fill(heap, 1);
	CHECK(posix_spawn(&child, arguments[0], NULL, NULL, arguments, environ) == 0);
	CHECK(outcome_of(child) == 0 && is_filled(heap, 1));
	CHECK(status_of(heap).counters.missing_faults == heap.pages);

	child = fork_checked();
	if (!child)
		_exit(execv(arguments[0], arguments));
	CHECK(outcome_of(child) == 0 && is_filled(heap, 1));
	CHECK(status_of(heap).counters.pages_copied == 0 && harvest(heap) == heap.pages);
}

static int write_and_exec(void *heap)
{
	*word(*(struct heap *)heap, 3) = 42;
	return execl("/bin/true", "true", NULL);
}

static void a_child_of_vfork_borrows_the_heap(void)
{
	static char stack[65536] __attribute__((aligned(16)));
	struct heap heap = heap_new(64);

	fill(heap, 1);
	harvest(heap);

	pid_t child = clone(write_and_exec, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD,
			    &heap);

	CHECK(child > 0 && outcome_of(child) == 0);
	CHECK(harvest(heap) == 1 && reported(heap, 3) && *word(heap, 3) == 42);
	CHECK(status_of(heap).counters.pages == 64);
}

static void a_pinned_page_stays_with_the_parent(void)
{
	struct heap heap = heap_new(4);
	pthread_barrier_t *meeting = new_meeting();
	uint64_t seen;

	fill(heap, 1);

	int pin = pin_in_pipe(heap, 0, 1);
	pid_t child = fork_checked();

	if (!child) {
		pthread_barrier_wait(meeting);
		CHECK(status_of(heap).counters.pages_copied == 1 && is_filled(heap, 1));
		_exit(0);
	}
	fill(heap, 70);
	CHECK(read(pin, &seen, 8) == 8 && seen == 70);
	pthread_barrier_wait(meeting);
	CHECK(outcome_of(child) == 0);
}

enum { WRITERS = 2, PLACES = 6, FORKS = 40 };

static volatile uint64_t *places[WRITERS][PLACES];

static void *write_in_order(void *argument)
{
	volatile uint64_t **own = argument;

	for (uint64_t sequence = 1;; sequence++) {
		for (int i = 0; i < PLACES; i++)
			*own[i] = sequence;
	}
	return NULL;
}

/* At any one instant the places hold n, ..., n, n - 1, ..., n - 1. */
static void check_one_instant(volatile uint64_t **own)
{
	for (int i = 1; i < PLACES; i++)
		CHECK(*own[i] <= *own[i - 1]);
	CHECK(*own[0] - *own[PLACES - 1] <= 1);
}

static void heap_and_plain_memory_date_from_one_instant(void)
{
	/* Plain memory on both sides of a heap in two areas: fork reaches each at another time. */
	static const size_t pages[PLACES] = { 1500, 10, 600, 2000, 1100, 20 };
	char *memory = reserve(4 * TABLE_PAGES);
	struct heap heap = heap_at(memory + 2 * MIB, 2 * TABLE_PAGES);

	fill(heap, 0);
	CHECK(madvise(heap.start, 2 * MIB, MADV_RANDOM) == 0);
	for (size_t writer = 0; writer < WRITERS; writer++) {
		for (int i = 0; i < PLACES; i++)
			places[writer][i] = (uint64_t *)(memory + (pages[i] + writer) * PAGE) + 1;
		start_thread(write_in_order, places[writer]);
	}
	for (int i = 0; i < FORKS; i++) {
		for (size_t writer = 0; writer < WRITERS; writer++) {
			for (uint64_t last = *places[writer][0]; *places[writer][0] < last + 2;)
				sched_yield();
		}

		pid_t child = fork_checked();

		if (!child) {
			for (size_t writer = 0; writer < WRITERS; writer++)
				check_one_instant(places[writer]);
			_exit(0);
		}
		CHECK(outcome_of(child) == 0);
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		BOTH_MODES(each_side_has_its_own_contents_and_cards),
		BOTH_MODES(an_inherited_descriptor_does_not_reach_the_parent),
		BOTH_MODES(holes_and_protections_are_inherited),
		BOTH_MODES(a_heap_outlives_its_ancestors),
		BOTH_MODES(running_a_program_copies_nothing),
		BOTH_MODES(a_child_of_vfork_borrows_the_heap),
		BOTH_MODES(a_pinned_page_stays_with_the_parent),
		BOTH_MODES(heap_and_plain_memory_date_from_one_instant),
	};

	return run_cases(cases, COUNT(cases), argc > 1 ? argv[1] : NULL);
}
