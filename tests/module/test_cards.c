// SPDX-License-Identifier: MIT
/* A harvest reports exactly the pages that were written, at a cost that follows them. */
#include "module/heap.h"

#include <linux/futex.h>

static void exactly_the_written_pages_are_reported(void)
{
	enum { PAGES = 1700 };
	/* Off every boundary, so that bitmap words straddle tables. */
	struct heap heap = heap_at(reserve(2000) + 37 * PAGE, PAGES);
	uint64_t random = 1;

	CHECK(harvest(heap) == 0);
	for (int round = 0; round < 20; round++) {
		bool written[PAGES] = { false };

		for (int i = 0; i < round * round; i++) {
			size_t page = next_random(&random) % PAGES;

			*word(heap, page) = 1;
			written[page] = true;
			(void)*word(heap, next_random(&random) % PAGES);
		}
		harvest(heap);
		for (size_t page = 0; page < PAGES; page++)
			CHECK(reported(heap, page) == written[page]);
	}
	fill(heap, 1);
	CHECK(harvest(heap) == heap.pages);
	CHECK(harvest(heap) == 0);
}

static void pages_outside_the_ranges_wait_their_turn(void)
{
	struct heap heap = heap_new(2 * TABLE_PAGES);
	struct pagegc_range ranges[] = { page_range(heap, 3, 2), page_range(heap, 500, 20) };
	struct pagegc_harvest call = harvest_call(heap, ranges, COUNT(ranges));

	fill(heap, 1);
	harvest(heap);
	fill(heap, 2);
	memset(heap.bitmap, 0, heap.pages / 8);
	heap.bitmap[0] = 1;
	CHECK(ioctl(device, PAGEGC_IOC_HARVEST, &call) == 0);
	CHECK(heap.bitmap[0] == 0x19 && count_reported(heap) == 23);
	CHECK(harvest(heap) == heap.pages - 22 && !reported(heap, 3) && !reported(heap, 519));
}

static void a_peek_or_a_failure_loses_nothing(void)
{
	struct heap heap = heap_new(TABLE_PAGES);
	struct pagegc_range all = page_range(heap, 0, heap.pages);
	struct pagegc_harvest call = harvest_call(heap, &all, 1);

	fill(heap, 1);
	for (int i = 0; i < 2; i++) {
		CHECK(try_harvest(heap, 0, heap.pages, PAGEGC_HARVEST_PEEK) == 0);
		CHECK(count_reported(heap) == heap.pages);
		fill(heap, 2);
	}
	CHECK(status_of(heap).counters.write_faults == 0);
	call.bitmap = PAGE;
	CHECK_ERRNO(ioctl(device, PAGEGC_IOC_HARVEST, &call), EFAULT);
	CHECK(harvest(heap) == heap.pages);
	CHECK(harvest(heap) == 0);
}

static void only_protected_pages_fault_and_only_once(void)
{
	struct heap heap = heap_new(100);

	fill(heap, 1);
	harvest(heap);
	CHECK(on_pages(PAGEGC_IOC_UNPROTECT, heap, 0, 30) == 0);

	long before = faults_taken();

	fill(heap, 2);
	fill(heap, 3);
	CHECK(faults_taken() - before == (write_protect ? 70 : 0));
	CHECK(status_of(heap).counters.write_faults == (write_protect ? 70 : 0));
	CHECK(status_of(heap).counters.missing_faults == 100);
	CHECK(harvest(heap) == 100);
	CHECK(status_of(heap).counters.pages_harvested == 200);
}

static void expect_only(struct heap heap, size_t page, uint64_t value)
{
	CHECK(harvest(heap) == 1 && reported(heap, page) && *word(heap, page) == value);
}

static void writes_by_the_kernel_are_reported(void)
{
	struct heap heap = heap_new(TABLE_PAGES);
	int disk = open("/dev/ram0", O_RDWR | O_DIRECT), memory = open("/proc/self/mem", O_RDWR);
	uint64_t value = 7777;
	struct iovec local = { &value, 8 }, remote = { heap.start + 2 * PAGE, 8 };
	int ends[2];

	CHECK(disk >= 0 && memory >= 0 && pipe(ends) == 0);
	fill(heap, 1000);
	harvest(heap);
	CHECK(write(ends[1], &value, 8) == 8 && read(ends[0], heap.start + PAGE, 8) == 8);
	expect_only(heap, 1, value);
	CHECK(process_vm_writev(getpid(), &local, 1, &remote, 1, 0) == 8);
	expect_only(heap, 2, value);
	CHECK(pwrite(memory, &value, 8, (off_t)word(heap, 3)) == 8);
	expect_only(heap, 3, value);
	CHECK(syscall(SYS_futex, word(heap, 4), FUTEX_WAKE_OP, 0, 0, word(heap, 4),
		      FUTEX_OP(FUTEX_OP_SET, 55, FUTEX_OP_CMP_EQ, 0)) == 0);
	expect_only(heap, 4, 55);
	CHECK(pwrite(disk, heap.start + 9 * PAGE, PAGE, 0) == PAGE);
	CHECK(pread(disk, heap.start + 5 * PAGE, PAGE, 0) == PAGE);
	expect_only(heap, 5, 1009);
}

static void a_card_stays_while_the_kernel_holds_its_page(void)
{
	struct heap heap = heap_new(8);
	uint64_t value = 5;
	struct iovec local = { &value, 8 }, remote = { heap.start, 8 };
	int pin = pin_in_pipe(heap, 0, 1);

	CHECK(process_vm_writev(getpid(), &local, 1, &remote, 1, 0) == 8);
	CHECK(harvest(heap) == 1);
	CHECK(harvest(heap) == 1);
	close(pin);
	CHECK(harvest(heap) == 1);
	CHECK(harvest(heap) == 0);
}

static void released_pages_are_freed_zeroed_and_watched(void)
{
	struct heap heap = heap_new(3 * TABLE_PAGES);

	memset(heap.start, 0xff, heap.pages * PAGE);
	CHECK(on_pages(PAGEGC_IOC_RELEASE, heap, 100, 1000) == 0);
	CHECK(status_of(heap).counters.pages == heap.pages - 1000);
	CHECK(harvest(heap) == heap.pages - 1000);
	CHECK(*word(heap, 99) == UINT64_MAX && *word(heap, 1100) == UINT64_MAX);
	for (size_t i = 0; i < 1000 * PAGE / 8; i++)
		CHECK(word(heap, 100)[i] == 0);
	*word(heap, 600) = 9;
	expect_only(heap, 600, 9);
}

static void sixteen_tebibytes_cost_what_is_touched(void)
{
	struct heap heap = heap_new((size_t)1 << 32);
	struct pagegc_range all = page_range(heap, 0, heap.pages);
	struct pagegc_harvest call = harvest_call(heap, &all, 1);

	*word(heap, 0) = *word(heap, heap.pages - 1) = 1;
	CHECK(ioctl(device, PAGEGC_IOC_HARVEST, &call) == 0);
	CHECK(heap.bitmap[0] == 1 && heap.bitmap[call.bitmap_words - 1] == UINT64_C(1) << 63);
	CHECK(status_of(heap).counters.pages == 2);
	CHECK(status_of(heap).counters.entries_walked <= 2 * (TABLE_PAGES + 1));
	CHECK(on_pages(PAGEGC_IOC_RELEASE, heap, 0, heap.pages) == 0);
	CHECK(status_of(heap).counters.pages == 0);
}

static uint64_t entries_for_a_hundred_dirty_pages(size_t pages)
{
	struct heap heap = heap_new(pages);

	fill(heap, 1);
	CHECK(harvest(heap) == pages);

	struct pagegc_counters before = status_of(heap).counters;

	for (size_t i = 0; i < 100; i++)
		*word(heap, i * 10) = 2;
	CHECK(harvest(heap) == 100);

	struct pagegc_counters after = status_of(heap).counters;

	CHECK(after.flushes - before.flushes == (write_protect ? 1 : 2));
	heap_free(heap);
	return after.entries_walked - before.entries_walked;
}

static void cost_follows_what_was_touched(void)
{
	uint64_t small = entries_for_a_hundred_dirty_pages(4 * MIB / PAGE);
	uint64_t large = entries_for_a_hundred_dirty_pages(256 * MIB / PAGE);

	printf("entries walked: %lu in 4 MiB, %lu in 256 MiB\n", small, large);
	CHECK(small >= 100 && large <= 2 * small);
}

enum { WRITERS = 2, TARGETS = 4, SPACING = TABLE_PAGES / 2, MIN_REPORTS = 300, MIN_SECONDS = 3 };

static struct {
	struct heap heap;
	pthread_barrier_t ready;
	bool done;
	uint64_t completed[WRITERS * TARGETS];
} race;

/* Bursts on few pages: cached entries stay hot, and tables go idle between bursts. */
static void *keep_writing(void *argument)
{
	uint64_t writer = (uintptr_t)argument, random = writer, sequence = 0;
	long before = faults_taken();

	for (bool warm = false; !__atomic_load_n(&race.done, __ATOMIC_RELAXED); warm = true) {
		size_t target = writer * TARGETS + next_random(&random) % TARGETS;

		for (uint64_t burst = next_random(&random) % 20000 + 1; burst--;) {
			*word(race.heap, target * SPACING) = ++sequence;
			__atomic_store_n(&race.completed[target], sequence, __ATOMIC_RELEASE);
		}
		if (!warm) {
			pthread_barrier_wait(&race.ready);
			before = faults_taken();
		}
	}
	return (void *)(faults_taken() - before);
}

/* A copy that is refreshed only where reported must hold each write made before the harvest. */
static void racing_writers_lose_no_write(void)
{
	uint64_t copy[WRITERS * TARGETS] = { 0 }, due[WRITERS * TARGETS];
	pthread_t writers[WRITERS];
	size_t reports = 0, harvests = 0;

	race.heap = heap_new(COUNT(copy) * SPACING);
	for (size_t i = 0; i < COUNT(copy); i++)
		*word(race.heap, i * SPACING) = 0;
	pthread_barrier_init(&race.ready, NULL, WRITERS + 1);
	for (uintptr_t i = 0; i < WRITERS; i++)
		writers[i] = start_thread(keep_writing, (void *)i);
	pthread_barrier_wait(&race.ready);
	/* Where virtual CPUs outnumber real ones, each flush waits for the host's scheduler. */
	for (time_t end = time(NULL) + MIN_SECONDS; time(NULL) < end || reports < MIN_REPORTS;
	     harvests++) {
		for (size_t i = 0; i < COUNT(copy); i++)
			due[i] = __atomic_load_n(&race.completed[i], __ATOMIC_ACQUIRE);
		reports += harvest(race.heap);
		for (size_t i = 0; i < COUNT(copy); i++) {
			if (reported(race.heap, i * SPACING))
				copy[i] = *word(race.heap, i * SPACING);

			bool write_was_lost = copy[i] < due[i];

			CHECK(!write_was_lost);
		}
	}
	printf("%zu harvests reported %zu pages\n", harvests, reports);
	__atomic_store_n(&race.done, true, __ATOMIC_RELAXED);
	for (size_t i = 0; i < WRITERS; i++) {
		void *faults;

		pthread_join(writers[i], &faults);
		CHECK(write_protect || !faults);
	}
	CHECK((status_of(race.heap).counters.write_faults > 0) == write_protect);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		BOTH_MODES(exactly_the_written_pages_are_reported),
		BOTH_MODES(pages_outside_the_ranges_wait_their_turn),
		BOTH_MODES(a_peek_or_a_failure_loses_nothing),
		BOTH_MODES(only_protected_pages_fault_and_only_once),
		BOTH_MODES(writes_by_the_kernel_are_reported),
		BOTH_MODES(a_card_stays_while_the_kernel_holds_its_page),
		BOTH_MODES(released_pages_are_freed_zeroed_and_watched),
		BOTH_MODES(sixteen_tebibytes_cost_what_is_touched),
		BOTH_MODES(cost_follows_what_was_touched),
		BOTH_MODES(racing_writers_lose_no_write),
	};

	return run_cases(cases, COUNT(cases), argc > 1 ? argv[1] : NULL);
}
