// SPDX-License-Identifier: MIT
/* Limits hold, memory runs out, and processes are killed. */
#include "module/heap.h"

static size_t memory_charged(void)
{
	return figure_in(LIMITED "/memory.current", "");
}

static void no_privilege_is_needed(void)
{
	close(device);
	CHECK(setresgid(NOBODY, NOBODY, NOBODY) == 0 && setresuid(NOBODY, NOBODY, NOBODY) == 0);
	device = open(PAGEGC_DEVICE, O_RDWR);

	struct heap heap = heap_new(64);

	fill(heap, 1);
	CHECK(harvest(heap) == 64 && on_pages(PAGEGC_IOC_RELEASE, heap, 0, 64) == 0);
	CHECK(adopt(heap) == 0);
}

static void pages_are_charged_until_released(void)
{
	join_cgroup("max");

	size_t before = memory_charged(), slack = 2 * MIB;
	struct heap heap = heap_new(16 * MIB / PAGE);

	CHECK(memory_charged() < before + slack);
	fill(heap, 1);
	CHECK(memory_charged() + slack > before + 16 * MIB);
	CHECK(on_pages(PAGEGC_IOC_RELEASE, heap, 0, heap.pages) == 0);
	CHECK(memory_charged() < before + slack);
}

static void expect_killed_for_filling(size_t size, const char *memory_max)
{
	struct heap bystander = heap_new(64);

	fill(bystander, 1);

	pid_t child = fork_checked();

	if (!child) {
		/* The kernel kills nobody while it can evict this code and read it in again. */
		CHECK(mlockall(MCL_CURRENT | MCL_ONFAULT) == 0);
		join_cgroup(memory_max);
		write_file("/proc/self/oom_score_adj", "1000");
		fill(heap_new(size / PAGE), 1);
		_exit(0);
	}
	CHECK(outcome_of(child) == -SIGKILL);
	CHECK(is_filled(bystander, 1) && harvest(bystander) == 64);
}

static void a_cgroup_limit_holds(void)
{
	expect_killed_for_filling(32 * MIB, "16M");
}

static void the_machine_outlives_running_out(void)
{
	expect_killed_for_filling(sysconf(_SC_PHYS_PAGES) * PAGE, "max");
}

static void the_address_space_limit_holds(void)
{
	char *memory = reserve(1024 * MIB / PAGE);
	struct pagegc_create create = { { (uintptr_t)memory, 1024 * MIB }, 0 };

	CHECK(munmap(memory, 1024 * MIB) == 0);
	CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){ 512 * MIB, 512 * MIB }) == 0);
	CHECK_ERRNO(ioctl(device, PAGEGC_IOC_CREATE, &create), ENOMEM);
	fill(heap_new(64), 1);
}

static void fork_needs_no_room_for_a_second_heap(void)
{
	join_cgroup("24M");

	struct heap heap = heap_new(16 * MIB / PAGE);

	fill(heap, 1);
	CHECK(signal_from_reading(word(heap, 5)) == 0 && is_filled(heap, 1));
}

/* Pinned pages are the ones that fork must copy at once. */
static void a_child_whose_copy_failed_can_still_exec(void)
{
	join_cgroup("24M");

	struct heap heap = heap_new(16 * MIB / PAGE);

	fill(heap, 1);
	pin_in_pipe(heap, 0, heap.pages);
	CHECK(signal_from_reading(heap.start) == SIGBUS);

	pid_t child = fork_checked();

	if (!child) {
		CHECK_ERRNO(adopt(heap), ENOMEM);
		_exit(execl("/bin/true", "true", NULL));
	}
	CHECK(outcome_of(child) == 0 && is_filled(heap, 1) && harvest(heap) == heap.pages);
}

static void *use_heap_forever(void *argument)
{
	struct heap heap = *(struct heap *)argument;
	uint64_t random = (uintptr_t)&heap ^ getpid();

	for (;;) {
		size_t first = next_random(&random) % (heap.pages - 64);

		switch (next_random(&random) % 16) {
		case 0:
			if (!fork())
				_exit(adopt(heap));
			break;
		case 1:
			heap_free(heap_new(8));
			break;
		case 2:
			CHECK(madvise(heap.start + first * PAGE, 64 * PAGE, MADV_DONTNEED) == 0);
			break;
		case 3:
			CHECK(madvise(heap.start + first * PAGE, PAGE, MADV_RANDOM) == 0);
			break;
		case 4:
			CHECK(on_pages(PAGEGC_IOC_RELEASE, heap, first, 64) == 0);
			break;
		case 5:
		case 6:
			CHECK(try_harvest(heap, 0, heap.pages, 0) == 0);
			break;
		default:
			for (size_t i = 0; i < 16; i++)
				*word(heap, first + i) = random;
		}
	}
	return NULL;
}

/* The last suite shows that none of them left a page behind. */
static void a_process_can_be_killed_at_any_point(void)
{
	struct heap heap = heap_new(2 * TABLE_PAGES);
	uint64_t random = 1;

	fill(heap, 1);
	for (int round = 0; round < 60; round++) {
		pid_t child = fork_checked();

		if (!child) {
			signal(SIGCHLD, SIG_IGN);
			CHECK(adopt(heap) == 0);
			start_thread(use_heap_forever, &heap);
			use_heap_forever(&heap);
		}
		usleep(next_random(&random) % (1000 * round + 1));
		CHECK(kill(child, SIGKILL) == 0 && outcome_of(child) == -SIGKILL);
	}
	CHECK(is_filled(heap, 1) && harvest(heap) == heap.pages);
}

static int release_all(void *heap)
{
	return on_pages(PAGEGC_IOC_RELEASE, *(struct heap *)heap, 0, ((struct heap *)heap)->pages);
}

static int harvest_all(void *heap)
{
	return try_harvest(*(struct heap *)heap, 0, ((struct heap *)heap)->pages, 0);
}

/* In a process that shares our memory, so that we can see how far it got. */
static void kill_after(useconds_t delay, int (*call)(void *), struct heap heap)
{
	static char stack[65536] __attribute__((aligned(16)));
	pid_t child = clone(call, stack + sizeof(stack), CLONE_VM | SIGCHLD, &heap);

	CHECK(child > 0);
	usleep(delay);
	CHECK(kill(child, SIGKILL) == 0);
	outcome_of(child);
}

/* With one CPU and no kernel preemption, the killer runs only if the call reschedules. */
static void long_calls_reschedule_and_can_be_killed(void)
{
	struct heap heap = heap_new(128 * MIB / PAGE);
	struct pagegc_counters before, after;

	move_to_cpu(0);
	CHECK(sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK,
				 &(struct sched_param){ .sched_priority = 1 }) == 0);
	for (useconds_t delay = 0;; delay = (delay + 150) % 3000) {
		fill(heap, 1);
		before = status_of(heap).counters;
		kill_after(delay, harvest_all, heap);
		after = status_of(heap).counters;
		if (after.entries_walked > before.entries_walked + TABLE_PAGES &&
		    after.pages_harvested == before.pages_harvested)
			break;
	}
	CHECK(harvest(heap) == heap.pages);

	for (useconds_t delay = 0; status_of(heap).counters.pages == heap.pages; delay += 150) {
		kill_after(delay, release_all, heap);
		if (!status_of(heap).counters.pages)
			fill(heap, 1);
	}
	CHECK(*word(heap, 0) == 0 && *word(heap, heap.pages - 1) == heap.pages);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		BOTH_MODES(no_privilege_is_needed),
		DIRTY_BITS(pages_are_charged_until_released),
		BOTH_MODES(a_cgroup_limit_holds),
		DIRTY_BITS(the_machine_outlives_running_out),
		DIRTY_BITS(the_address_space_limit_holds),
		DIRTY_BITS(fork_needs_no_room_for_a_second_heap),
		DIRTY_BITS(a_child_whose_copy_failed_can_still_exec),
		BOTH_MODES(a_process_can_be_killed_at_any_point),
		BOTH_MODES(long_calls_reschedule_and_can_be_killed),
	};

	return run_cases(cases, COUNT(cases), argc > 1 ? argv[1] : NULL);
}
