// SPDX-License-Identifier: MIT
/* The calls that would notice a watch on the program's own memory. */
#include "interpose/interpose.h"
#include "barrier/page_watch.h"
#include "os/peek.h"

#include <linux/mman.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

/* The C library declares it with a variable number of arguments. */
WEAK_EXPORT long interposed_mremap(long start, long size, long new_size, int flags,
				   long target) __asm__("mremap");

long interposed_mremap(long start, long size, long new_size, int flags, long target)
{
	const bool has_target = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP);

	return page_watch_remap(
		&(struct remap){ start, size, new_size, flags, has_target ? target : 0 });
}

void before_ioctl(unsigned int command, uintptr_t argument)
{
	struct uffdio_range range;

	if (likely(command != UFFDIO_REGISTER))
		return;
	KEEP_ERRNO;
	page_watch_retire();
	if (os_peek(&range, argument, sizeof(range)) == sizeof(range))
		page_watch_vacate((struct range){ range.start, range.start + range.len });
}
