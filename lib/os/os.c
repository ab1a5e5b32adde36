// SPDX-License-Identifier: MIT
#include "os/os.h"

#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define PLAIN_MEMORY (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

void *os_map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, PLAIN_MEMORY, -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	/* Tables are sparse. Where huge pages are the default, each touch would cost one. */
	if (size >= OS_HUGE_PAGE_SIZE)
		madvise(memory, size, MADV_NOHUGEPAGE);
	return memory;
}

void *os_map_aligned(size_t size, size_t alignment)
{
	char *padded = os_map(size + alignment);

	if (!padded)
		return NULL;

	char *memory = (char *)align_up((uintptr_t)padded, alignment);

	os_unmap(padded, memory - padded);
	os_unmap(memory + align_up(size, OS_PAGE_SIZE), padded + alignment - memory);
	return memory;
}

bool os_map_at(struct range range)
{
	void *memory = mmap((void *)range.start, range_size(range), PROT_READ | PROT_WRITE,
			    PLAIN_MEMORY | MAP_FIXED_NOREPLACE, -1, 0);

	/* Valgrind takes the address for a hint. */
	if (memory != MAP_FAILED && memory != (void *)range.start) {
		munmap(memory, range_size(range));
		errno = EEXIST;
	}
	return memory == (void *)range.start;
}

void *os_remap(void *memory, size_t old_size, size_t new_size)
{
	if (!memory)
		return os_map(new_size);
	memory = mremap(memory, old_size, new_size, MREMAP_MAYMOVE);
	return memory == MAP_FAILED ? NULL : memory;
}

void os_unmap(void *memory, size_t size)
{
	if (memory && size)
		munmap(memory, size);
}

void os_discard(void *memory, size_t size)
{
	uintptr_t start = (uintptr_t)memory, end = start + size;
	uintptr_t first = align_up(start, OS_PAGE_SIZE), last = align_down(end, OS_PAGE_SIZE);

	/* The kernel refuses for locked memory. */
	if (first >= last || madvise((void *)first, last - first, MADV_DONTNEED) != 0) {
		memset(memory, 0, size);
		return;
	}
	memset(memory, 0, first - start);
	memset((void *)last, 0, end - last);
}

void os_populate(void *memory, size_t size)
{
	/* A call keeps every mmap waiting, and with it all that queues behind the mmap. */
	for (size_t done = 0; done < size; done += OS_HUGE_PAGE_SIZE)
		madvise((char *)memory + done, min_size(size - done, OS_HUGE_PAGE_SIZE),
			MADV_POPULATE_WRITE);
}

void os_prefer_huge_pages(void *memory, size_t size)
{
	madvise(memory, size, MADV_HUGEPAGE);
}

void os_avoid_huge_pages(void *memory, size_t size)
{
	madvise(memory, size, MADV_NOHUGEPAGE);
}

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

uint64_t os_now_ns(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

uint64_t os_cpu_ns(void)
{
	return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}
