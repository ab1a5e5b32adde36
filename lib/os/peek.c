// SPDX-License-Identifier: MIT
#include "os/peek.h"

#include "os/os.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

bool os_is_mapped(struct range range)
{
	uintptr_t start = align_down(range.start, OS_PAGE_SIZE);

	/* MS_ASYNC only looks for holes. The C library's wrapper is a cancellation point. */
	return syscall(SYS_msync, start, range.end - start, MS_ASYNC) == 0;
}

bool os_is_readable(struct range range)
{
	uintptr_t page = align_down(range.start, OS_PAGE_SIZE);
	char byte;

	/* A failure proves nothing: old kernels and device memory refuse this advice. */
	if (range.start == range.end ||
	    madvise((void *)page, range.end - page, MADV_POPULATE_READ) == 0)
		return true;
	while (page < range.end && os_peek(&byte, page, 1))
		page += OS_PAGE_SIZE;
	return page >= range.end;
}

bool os_is_absent(uintptr_t address)
{
	unsigned char state;

	if (mincore((void *)align_down(address, OS_PAGE_SIZE), 1, &state) != 0)
		return errno == ENOMEM;
	return !(state & 1);
}

/* The furthest page boundary from `anchor` toward `holed` that has no hole on the way. */
static uintptr_t find_hole(uintptr_t anchor, uintptr_t holed)
{
	uintptr_t whole = anchor;

	while (max_size(whole, holed) - min_size(whole, holed) > OS_PAGE_SIZE) {
		uintptr_t middle = align_down((whole + holed) / 2, OS_PAGE_SIZE);

		if (os_is_mapped(
			    (struct range){ min_size(anchor, middle), max_size(anchor, middle) }))
			whole = middle;
		else
			holed = middle;
	}
	return whole;
}

struct range os_mapped_head(struct range range)
{
	if (!os_is_mapped(range))
		range.end = max_size(range.start, find_hole(align_down(range.start, OS_PAGE_SIZE),
							    align_up(range.end, OS_PAGE_SIZE)));
	return range;
}

struct range os_mapped_tail(struct range range)
{
	if (!os_is_mapped(range))
		range.start = min_size(range.end, find_hole(align_up(range.end, OS_PAGE_SIZE),
							    align_down(range.start, OS_PAGE_SIZE)));
	return range;
}

/* The kernel reads the new mask before it rejects the operation. */
static bool is_readable(uintptr_t page)
{
	return page && syscall(SYS_rt_sigprocmask, -1, page, NULL, sizeof(uint64_t)) < 0 &&
	       errno == EINVAL;
}

size_t os_peek(void *to, uintptr_t from, size_t size)
{
	struct iovec local = { to, size }, remote = { (void *)from, size };
	ssize_t copied = process_vm_readv(gettid(), &local, 1, &remote, 1, 0);

	if (copied >= 0 || errno == EFAULT)
		return copied < 0 ? 0 : copied;

	/* A sandbox refuses the call. This way is open to a race with munmap, but loses no root. */
	size_t done = 0;

	while (done < size && is_readable(align_down(from + done, OS_PAGE_SIZE)))
		done = min_size(size, align_up(from + done + 1, OS_PAGE_SIZE) - from);
	if (done)
		memcpy(to, (void *)from, done);
	return done;
}

uintptr_t os_peek_word(uintptr_t address)
{
	uintptr_t word;

	return os_peek(&word, address, sizeof(word)) == sizeof(word) ? word : 0;
}
