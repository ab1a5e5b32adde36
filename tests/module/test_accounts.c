// SPDX-License-Identifier: MIT
/* A heap counts as locked memory, and toward its process for the OOM killer. */
#include "module/view.h"

static size_t pinned(void)
{
	return figure_in("/proc/self/status", "VmPin:") * 1024;
}

/* The kernel's counters lag, by some pages for each CPU. */
static bool is_resident(size_t expected)
{
	size_t resident = figure_in("/proc/self/status", "VmRSS:") * 1024;

	return resident + 2 * MIB > expected && resident < expected + 4 * MIB;
}

static uint64_t allowance(void)
{
	uint64_t bytes;

	CHECK(ioctl(device, PAGEGC_IOC_ALLOWANCE, &bytes) == 0);
	return bytes;
}

static void limit_locking(rlim_t bytes)
{
	CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }) == 0);
}

static void give_up_root(void)
{
	CHECK(setresuid(NOBODY, NOBODY, NOBODY) == 0);
}

/* Maps the start of a heap of 64 MiB. */
static int try_reserve(char *start, size_t size)
{
	struct pagegc_reserve call = { { (uintptr_t)start, 64 * MIB },
				       0,
				       { (uintptr_t)start, size } };

	return ioctl(device, PAGEGC_IOC_RESERVE, &call);
}

static int try_extend(char *start, size_t from, size_t size)
{
	struct pagegc_pages call = { (uintptr_t)start, 0, { (uintptr_t)start + from, size } };

	return ioctl(device, PAGEGC_IOC_EXTEND, &call);
}

static void the_limit_on_locked_memory_holds(void)
{
	char *start = reserve(64 * MIB / PAGE);

	limit_locking(8 * MIB);
	give_up_root();
	CHECK(allowance() == 8 * MIB);
	*start = 1;
	CHECK_ERRNO(try_reserve(start, 8 * MIB + PAGE), ENOMEM);
	CHECK(*start == 1 && pinned() == 0);

	CHECK(try_reserve(start, 2 * MIB) == 0);

	struct heap other = heap_with_view(MIB / PAGE);

	CHECK(pinned() == 3 * MIB && allowance() == 5 * MIB);
	CHECK_ERRNO(try_extend(start, 2 * MIB, 5 * MIB + PAGE), ENOMEM);
	CHECK(try_extend(start, 2 * MIB, 5 * MIB) == 0 && allowance() == 0);
	memset(start, 1, 7 * MIB);
	CHECK(is_filled(other, FILLED));
}

static void a_freed_heap_gives_its_allowance_back(void)
{
	limit_locking(MIB);
	give_up_root();
	for (int round = 0; round < 3; round++) {
		heap_free(heap_new(MIB / PAGE));
		CHECK(pinned() == 0);
	}
}

static void a_heap_that_root_created_stays_exempt(void)
{
	char *start = reserve(64 * MIB / PAGE);

	limit_locking(0);
	CHECK(allowance() == PAGEGC_UNLIMITED && try_reserve(start, MIB) == 0);
	give_up_root();
	CHECK(try_extend(start, MIB, MIB) == 0 && pinned() == 2 * MIB);
	CHECK_ERRNO(try_reserve(reserve(64 * MIB / PAGE), PAGE), ENOMEM);
}

static void root_of_a_user_namespace_is_not_exempt(void)
{
	limit_locking(MIB);
	CHECK(unshare(CLONE_NEWUSER) == 0 && allowance() == MIB);
	CHECK_ERRNO(try_reserve(reserve(64 * MIB / PAGE), 2 * MIB), ENOMEM);
}

static void a_child_gets_its_copy_whatever_the_limit(void)
{
	limit_locking(MIB);
	give_up_root();

	struct heap heap = heap_new(MIB / PAGE);

	fill(heap, 1);
	limit_locking(0);

	pid_t child = fork_checked();

	if (!child)
		_exit(!(pinned() == MIB && adopt(heap) == 0 && is_filled(heap, 1) &&
			pinned() == MIB));
	CHECK(outcome_of(child) == 0 && pinned() == MIB);
}

/* If the count were left wrong, the kernel would complain when the process ends. */
static void pages_stay_resident_across_fork(void)
{
	struct heap heap = heap_new(24 * MIB / PAGE);

	fill(heap, 1);
	for (int round = 0; round < 2; round++) {
		pid_t child = fork_checked();

		if (!child)
			_exit(!is_resident(24 * MIB));
		CHECK(outcome_of(child) == 0 && is_resident(24 * MIB));
	}
	CHECK(on_pages(PAGEGC_IOC_RELEASE, heap, heap.pages / 2, heap.pages / 2) == 0);
	heap.pages /= 2;
	CHECK(is_resident(12 * MIB) && is_filled(heap, 1) && is_resident(12 * MIB));
}

/* It has not touched its heap since a fork. Another process runs out, and must not die too. */
static void the_oom_killer_picks_the_owner_of_a_large_heap(void)
{
	int ready[2];
	char byte;

	CHECK(mlockall(MCL_CURRENT | MCL_ONFAULT) == 0 && pipe(ready) == 0);
	join_cgroup("40M");

	pid_t owner = fork_checked();

	if (!owner) {
		fill(heap_new(28 * MIB / PAGE), 1);
		CHECK(signal_from_reading(&owner) == 0 && write(ready[1], "", 1) == 1);
		sleep(100);
		_exit(0);
	}
	CHECK(read(ready[0], &byte, 1) == 1);
	memset(reserve(16 * MIB / PAGE), 1, 16 * MIB);
	CHECK(outcome_of(owner) == -SIGKILL);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		DIRTY_BITS(the_limit_on_locked_memory_holds),
		DIRTY_BITS(a_freed_heap_gives_its_allowance_back),
		DIRTY_BITS(a_heap_that_root_created_stays_exempt),
		DIRTY_BITS(root_of_a_user_namespace_is_not_exempt),
		DIRTY_BITS(a_child_gets_its_copy_whatever_the_limit),
		DIRTY_BITS(pages_stay_resident_across_fork),
		DIRTY_BITS(the_oom_killer_picks_the_owner_of_a_large_heap),
	};

	return run_cases(cases, COUNT(cases), argc > 1 ? argv[1] : NULL);
}
