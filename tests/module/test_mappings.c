// SPDX-License-Identifier: MIT
/* The program does to a heap what it may do to any memory. */
#include "module/view.h"

#include <linux/futex.h>
#include <linux/io_uring.h>
#include <linux/userfaultfd.h>

static void munmap_frees_its_part_and_spares_the_rest(void)
{
	struct heap heap = heap_new(4 * TABLE_PAGES);
	char *hole = heap.start + 700 * PAGE;

	fill(heap, 1);
	CHECK(munmap(hole, 600 * PAGE) == 0);
	CHECK(status_of(heap).counters.pages == heap.pages - 600);
	CHECK(signal_from_reading(hole) == SIGSEGV);

	/* Other memory in the hole is none of the module's business. */
	CHECK(mmap(hole, 600 * PAGE, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == hole);
	*hole = 42;
	CHECK(harvest(heap) == heap.pages - 600);
	CHECK(*word(heap, 699) == 700 && *word(heap, 1300) == 1301);
	*word(heap, 699) = *word(heap, 1300) = 0;
	CHECK(harvest(heap) == 2);
	CHECK(on_pages(PAGEGC_IOC_RELEASE, heap, 0, heap.pages) == 0);
	CHECK(*hole == 42 && status_of(heap).counters.pages == 0);

	CHECK(munmap(heap.start, heap.pages * PAGE) == 0);
	CHECK_ERRNO(try_harvest(heap, 0, 1, 0), ENOENT);
}

static void a_heap_over_part_of_another_replaces_it(void)
{
	struct heap outer = heap_new(3 * TABLE_PAGES);

	fill(outer, 1);

	struct heap inner = heap_at(outer.start + 600 * PAGE, 100);

	CHECK(*word(inner, 0) == 0 && status_of(outer).counters.pages == outer.pages - 100);
	fill(inner, 1);
	CHECK(harvest(outer) == outer.pages - 100);
	CHECK(harvest(inner) == 100);
}

static int try_reserve(struct heap whole, size_t first, size_t count)
{
	struct pagegc_reserve call = { page_range(whole, 0, whole.pages),
				       write_protect ? PAGEGC_CREATE_WRITE_PROTECT : 0,
				       page_range(whole, first, count) };

	return ioctl(device, PAGEGC_IOC_RESERVE, &call);
}

/* By page tables. The third of five is the first to be mapped, and names the heap. */
static int extend(struct heap whole, size_t table)
{
	struct pagegc_pages call = { (uintptr_t)word(whole, 2 * TABLE_PAGES), 0,
				     page_range(whole, table * TABLE_PAGES, TABLE_PAGES) };

	return ioctl(device, PAGEGC_IOC_EXTEND, &call);
}

static void a_reserved_heap_is_mapped_piece_by_piece(void)
{
	struct heap whole = heap_new(5 * TABLE_PAGES), view = view_of(whole);
	struct pagegc_view call = { (uintptr_t)word(whole, 2 * TABLE_PAGES), 0,
				    (uintptr_t)view.start, 0 };
	void *last_in_view = (void *)word(view, whole.pages - 1);

	CHECK(munmap(whole.start, whole.pages * PAGE) == 0);
	CHECK_ERRNO(try_reserve(whole, 4 * TABLE_PAGES, TABLE_PAGES + 1), EINVAL);
	CHECK(try_reserve(whole, 2 * TABLE_PAGES, TABLE_PAGES) == 0);
	CHECK(signal_from_reading(word(whole, 3 * TABLE_PAGES)) == SIGSEGV);
	CHECK_ERRNO(extend(whole, 2), EINVAL);
	CHECK_ERRNO(extend(whole, 4), EINVAL);
	CHECK(extend(whole, 1) == 0 && ioctl(device, PAGEGC_IOC_VIEW, &call) == 0);
	CHECK(extend(whole, 0) == 0 && extend(whole, 3) == 0);

	CHECK(mmap(last_in_view, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
		   -1, 0) == last_in_view);
	CHECK_ERRNO(extend(whole, 4), EEXIST);
	CHECK(munmap(last_in_view, PAGE) == 0 && extend(whole, 4) == 0);
	CHECK_ERRNO(extend(whole, 5), EINVAL);

	fill(whole, FILLED);
	CHECK(harvest(whole) == whole.pages && revoke_pages(whole, 0, 5, TABLE_PAGES) == 5);
	for (size_t page = 0; page < whole.pages; page += TABLE_PAGES) {
		repair_and_restore(whole, page);
		CHECK(*word(whole, page) == REPAIRED + page);
	}
}

static void mremap_may_only_shrink(void)
{
	struct heap heap = heap_new(3 * TABLE_PAGES);
	char *elsewhere = reserve(heap.pages), *part = heap.start + 2 * MIB;
	int move = MREMAP_MAYMOVE | MREMAP_FIXED;

	fill(heap, 1);
	harvest(heap);
	*word(heap, TABLE_PAGES) = TABLE_PAGES + 1;
	CHECK_ERRNO(mremap(part, 2 * MIB, 2 * MIB, move, elsewhere), EINVAL);
	CHECK_ERRNO(mremap(part, 3 * PAGE, 3 * PAGE, move, elsewhere), EINVAL);
	CHECK_ERRNO(mremap(heap.start, 6 * MIB, 6 * MIB, move, elsewhere), EINVAL);
	CHECK_ERRNO(mremap(part, PAGE, PAGE, move | MREMAP_DONTUNMAP, elsewhere), EINVAL);
	CHECK_ERRNO(mremap(part, PAGE, 2 * PAGE, MREMAP_MAYMOVE), EFAULT);
	CHECK_ERRNO(mremap(part, 0, PAGE, MREMAP_MAYMOVE), EFAULT);
	CHECK(harvest(heap) == 1 && reported(heap, TABLE_PAGES) && is_filled(heap, 1));

	CHECK(mremap(heap.start, 6 * MIB, MIB, 0) == heap.start);
	CHECK(status_of(heap).counters.pages == MIB / PAGE && *word(heap, 255) == 256);
}

static void a_page_cannot_be_mapped_at_another_address(void)
{
	struct heap heap = heap_new(8);

	fill(heap, 1);
	CHECK_ERRNO(remap_file_pages(heap.start + 5 * PAGE, PAGE, 0, (size_t)heap.start / PAGE, 0),
		    EINVAL);
	CHECK(*word(heap, 0) == 1 && *word(heap, 6) == 7);
}

static void mprotect_keeps_contents_and_cards(void)
{
	static const int protections[] = { PROT_READ, PROT_NONE };
	struct heap heap = heap_new(3 * TABLE_PAGES);
	char *part = heap.start + 300 * PAGE;

	fill(heap, 1);
	for (size_t i = 0; i < COUNT(protections); i++) {
		CHECK(mprotect(part, 900 * PAGE, protections[i]) == 0);
		CHECK(harvest(heap) == heap.pages);
		CHECK(on_pages(PAGEGC_IOC_UNPROTECT, heap, 300, 900) == 0);
		CHECK_ERRNO(syscall(SYS_getcwd, part, PAGE), EFAULT);
		CHECK(mprotect(part, 900 * PAGE, PROT_READ | PROT_WRITE) == 0);
		CHECK(is_filled(heap, 1) && harvest(heap) == 0);
		fill(heap, 1);
	}
	CHECK(harvest(heap) == heap.pages);
}

static void no_advice_loses_contents_or_cards(void)
{
	struct heap heap = heap_new(2 * TABLE_PAGES);

	for (int advice = 0; advice <= LAST_ADVICE; advice++) {
		fill(heap, advice);

		int result = madvise(heap.start + (size_t)advice * PAGE, 600 * PAGE, advice);

		CHECK(result == 0 || advice != MADV_DONTNEED);
		CHECK(harvest(heap) == heap.pages && is_filled(heap, advice));
	}
	CHECK(mlock(heap.start, 10 * PAGE) == 0 && munlock(heap.start, 10 * PAGE) == 0);
	CHECK(is_filled(heap, LAST_ADVICE) && harvest(heap) == 0);
}

static void without_its_spare_page_a_harvest_refuses(void)
{
	struct heap heap = heap_new(8);

	fill(heap, 1);
	CHECK(munmap((void *)(uintptr_t)status_of(heap).spare, PAGE) == 0);
	CHECK_ERRNO(try_harvest(heap, 0, 8, 0), ESTALE);
	CHECK(adopt(heap) == 0 && harvest(heap) == 8);
}

/* Returns -1 if the kernel refuses. */
static int watch_with_userfaultfd(void *start, size_t size, uint64_t features, uint64_t mode)
{
	struct uffdio_api api = { .api = UFFD_API, .features = features };
	struct uffdio_register range = { .range = { (uintptr_t)start, size }, .mode = mode };
	int watcher = syscall(SYS_userfaultfd, O_CLOEXEC);

	CHECK(watcher >= 0);
	if (ioctl(watcher, UFFDIO_API, &api) || ioctl(watcher, UFFDIO_REGISTER, &range))
		return -1;
	return watcher;
}

/* Some kernels from 6.7 on let it watch any memory, and leave markers in its page tables. */
static void userfaultfd_is_refused_or_causes_no_endless_fault(void)
{
	enum { FEATURE_WP_ASYNC = 1 << 15 };
	struct heap heap = heap_new(8);
	struct uffdio_writeprotect protect = { { (uintptr_t)heap.start, 8 * PAGE },
					       UFFDIO_WRITEPROTECT_MODE_WP };
	int watcher = watch_with_userfaultfd(heap.start, 8 * PAGE, FEATURE_WP_ASYNC,
					     UFFDIO_REGISTER_MODE_WP);

	if (watcher < 0) {
		CHECK(errno == EINVAL);
		fill(heap, 1);
		CHECK(harvest(heap) == 8);
		return;
	}
	CHECK(ioctl(watcher, UFFDIO_WRITEPROTECT, &protect) == 0);
	CHECK_ERRNO(syscall(SYS_getcwd, heap.start, PAGE), EFAULT);
}

static void *copy_in_kernel(void *argument)
{
	struct iovec *from_and_to = argument;

	return (void *)process_vm_writev(getpid(), &from_and_to[0], 1, &from_and_to[1], 1, 0);
}

/* The copy pins its target and then stalls on its source, until the heap is long gone. */
static void pinned_pages_outlive_their_heap(void)
{
	struct heap heap = heap_new(16);
	struct iovec from_and_to[] = { { reserve(4), 4 * PAGE }, { heap.start, 4 * PAGE } };
	int watcher = watch_with_userfaultfd(from_and_to[0].iov_base, 4 * PAGE, 0,
					     UFFDIO_REGISTER_MODE_MISSING);
	uint64_t contents[PAGE / 8];
	struct uffd_msg stall;
	void *copied;

	fill(heap, 1);

	int pipe_end = pin_in_pipe(heap, 8, 8);
	pthread_t copier = start_thread(copy_in_kernel, from_and_to);

	CHECK(read(watcher, &stall, sizeof(stall)) == sizeof(stall));
	CHECK(on_pages(PAGEGC_IOC_RELEASE, heap, 8, 1) == 0 && *word(heap, 8) == 0);
	heap_free(heap);
	close(device);
	close(watcher);
	pthread_join(copier, &copied);
	CHECK((size_t)copied == 4 * PAGE);
	for (size_t page = 8; page < 16; page++)
		CHECK(read(pipe_end, contents, PAGE) == PAGE && contents[0] == page + 1);
}

/* Linux 6.1 pins no file's pages for this, and 6.12 none whose writes the file wants to hear of. */
static void io_uring_pins_a_buffer_or_refuses_it(void)
{
	struct heap heap = heap_new(16);
	struct iovec buffer = { heap.start, 16 * PAGE };
	int ring = syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){ 0 });

	CHECK(ring >= 0);
	fill(heap, 1);

	long result = syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &buffer, 1);

	printf("registering a buffer: %s\n", result ? strerror(errno) : "accepted");
	CHECK(result == 0 || errno == EOPNOTSUPP || (errno == EFAULT && write_protect));
	CHECK(harvest(heap) == 16 && is_filled(heap, 1));

	pid_t child = fork_checked();

	if (!child)
		_exit(status_of(heap).counters.pages_copied != (result ? 0 : 16));
	CHECK(outcome_of(child) == 0);
	/* The ring keeps its pins until the process ends. */
	heap_free(heap);
}

static void *wait_on_futex(void *futex)
{
	return (void *)syscall(SYS_futex, futex, FUTEX_WAIT, 0, NULL);
}

static long count_waiters(void *futex)
{
	return syscall(SYS_futex, futex, FUTEX_CMP_REQUEUE, 0, 1, futex, 0);
}

/* Without FUTEX_PRIVATE_FLAG, the kernel tells futexes apart by their pages' files. */
static void a_futex_is_woken_by_its_own_process_only(void)
{
	struct heap heap = heap_new(1);
	pthread_t waiter = start_thread(wait_on_futex, heap.start);
	void *result;

	while (count_waiters(heap.start) != 1)
		usleep(1000);

	pid_t child = fork_checked();

	if (!child)
		_exit(syscall(SYS_futex, heap.start, FUTEX_WAKE, 1));
	CHECK(outcome_of(child) == 0);
	CHECK(syscall(SYS_futex, heap.start, FUTEX_WAKE, 1) == 1);
	pthread_join(waiter, &result);
	CHECK(result == NULL);
}

static void many_heaps_stay_apart(void)
{
	enum { PROCESSES = 4, HEAPS = 250 };
	pid_t children[PROCESSES];
	struct heap heaps[HEAPS];
	char *area = reserve((size_t)HEAPS * 4);

	for (size_t process = 0; process < PROCESSES; process++) {
		children[process] = fork_checked();
		if (children[process])
			continue;
		for (size_t i = 0; i < HEAPS; i++) {
			write_protect = i & 1;
			heaps[i] = heap_at(area + i * 4 * PAGE, 4);
			*word(heaps[i], i % 4) = process * HEAPS + i;
		}
		for (size_t i = 0; i < HEAPS; i++) {
			CHECK(harvest(heaps[i]) == 1 && reported(heaps[i], i % 4));
			CHECK(*word(heaps[i], i % 4) == process * HEAPS + i);
		}
		_exit(0);
	}
	for (size_t process = 0; process < PROCESSES; process++)
		CHECK(outcome_of(children[process]) == 0);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		BOTH_MODES(munmap_frees_its_part_and_spares_the_rest),
		BOTH_MODES(a_heap_over_part_of_another_replaces_it),
		BOTH_MODES(a_reserved_heap_is_mapped_piece_by_piece),
		BOTH_MODES(mremap_may_only_shrink),
		DIRTY_BITS(a_page_cannot_be_mapped_at_another_address),
		BOTH_MODES(mprotect_keeps_contents_and_cards),
		BOTH_MODES(no_advice_loses_contents_or_cards),
		BOTH_MODES(without_its_spare_page_a_harvest_refuses),
		BOTH_MODES(userfaultfd_is_refused_or_causes_no_endless_fault),
		BOTH_MODES(pinned_pages_outlive_their_heap),
		BOTH_MODES(io_uring_pins_a_buffer_or_refuses_it),
		BOTH_MODES(a_futex_is_woken_by_its_own_process_only),
		DIRTY_BITS(many_heaps_stay_apart),
	};

	return run_cases(cases, COUNT(cases), argc > 1 ? argv[1] : NULL);
}
