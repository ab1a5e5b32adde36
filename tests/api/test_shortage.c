// SPDX-License-Identifier: MIT
/* Calls that the library cannot skip, while the kernel or malloc refuses about half of them. */
#include "support/rounds.h"
#include "support/shadow_objects.h"

#include <pagegc.h>

#include <errno.h>
#include <sys/mman.h>

enum { ROUNDS = 60, PAGES = 8 };

static bool is_short;
static int wipes_until_refusal;
static uint64_t calls, refusals;

static bool refuses(void)
{
	uint64_t call = __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED), random = call * call;

	if (!READ_ONCE(is_short) || random_below(&random, 2))
		return false;
	__atomic_add_fetch(&refusals, 1, __ATOMIC_RELAXED);
	errno = ENOMEM;
	return true;
}

int __real_ioctl(int file, unsigned long request, void *argument);
int __real_madvise(void *start, size_t size, int advice);
int __real_pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes);

int __wrap_ioctl(int file, unsigned long request, void *argument)
{
	return refuses() ? -1 : __real_ioctl(file, request, argument);
}

int __wrap_madvise(void *start, size_t size, int advice)
{
	if (advice == MADV_WIPEONFORK && wipes_until_refusal && !--wipes_until_refusal) {
		errno = ENOMEM;
		return -1;
	}
	return refuses() ? -1 : __real_madvise(start, size, advice);
}

int __wrap_pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes)
{
	return refuses() ? ENOMEM : __real_pthread_getattr_np(thread, attributes);
}

static void *outlive_a_collection(void *object)
{
	pgc_collect();
	return *(int *)object == 7 ? object : NULL;
}

static void start_threads(void)
{
	WRITE_ONCE(is_short, true);
	for (int i = 0; i < 10; i++) {
		int *object = pgc_new_bytes(sizeof(int));
		pthread_t thread;
		void *result;

		*object = 7;
		CHECK(pthread_create(&thread, NULL, outlive_a_collection, object) == 0);
		CHECK(pthread_join(thread, &result) == 0 && result == object);
	}
	CHECK(refusals > 0);
}

static void a_starting_thread_waits_for_memory(void **state)
{
	(void)state;
	expect_success("collector=sticky,heap-max=8m", start_threads);
	expect_success("collector=g1,heap-max=8m", start_threads);
}

/* Each try has a later call refused, so each that the start needs fails once. */
static void start_again(void)
{
	int tries = 0;

	do
		wipes_until_refusal = ++tries;
	while (pgc_init("barrier=mprotect") != 0 && tries < 10);
	CHECK(tries > 2 && pgc_new_bytes(1));
}

static void a_shortage_at_the_start_is_not_remembered(void **state)
{
	(void)state;
	expect_success(NULL, start_again);
}

/* A harvest that fails has the next one rebuild the barrier, and a released page is a hole. */
static void rounds_end_and_lose_nothing(void)
{
	struct bed bed = bed_trapping(PAGES);
	void *page = bed_page(&bed, 1);
	uintptr_t value = 1;

	for (int round = 0; round < (in_guest() ? ROUNDS / 3 : ROUNDS); round++) {
		WRITE_ONCE(is_short, false);
		bed_harvest(&bed, PGC_HARVEST_REARM);
		CHECK(!pgc_barrier_expect_revocation(bed.barrier, page, OS_PAGE_SIZE));
		WRITE_ONCE(is_short, true);
		if (pgc_barrier_revoke(bed.barrier, &page, 1) == 1) {
			pthread_t thread = start_load(&bed, 1);

			*bed_view(&bed, 1) = ++value;
			bed_restore(&bed, 1, 1, 1);
			CHECK(finish_load(thread) == value);
		}
		*bed_page(&bed, 2) = value;
		CHECK(!pgc_barrier_release(bed.barrier, bed_page(&bed, 2), OS_PAGE_SIZE));
		CHECK(*bed_page(&bed, 2) == 0 && *bed_page(&bed, 1) == value);
		bed_harvest(&bed, 0);
		bed_harvest(&bed, 0);
	}
	CHECK(value > 1);
	pgc_barrier_close(bed.barrier);
}

int main(void)
{
	static const struct barrier_case rounds = BARRIER_CASE(rounds_end_and_lose_nothing);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_starting_thread_waits_for_memory),
		cmocka_unit_test(a_shortage_at_the_start_is_not_remembered),
	};

	return run_suite(tests) + run_on_barrier("uffd", &rounds, 1, run_reads_case) +
	       run_on_barrier("kmod", &rounds, 1, run_reads_case);
}
