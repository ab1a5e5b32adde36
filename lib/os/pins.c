// SPDX-License-Identifier: MIT
#include "os/pins.h"

#include "os/proc.h"
#include "os/system_call.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool may_pin(int directory, const char *name)
{
	static const char ring[] = "anon_inode:[io_uring]";
	const int number = (int)strtol(name, NULL, 10);
	const long flags = os_system_call(SYS_fcntl, number, F_GETFL, 0, 0, 0, 0);
	char link[sizeof(ring)];

	if (flags < 0 || (flags & O_ACCMODE) == O_WRONLY)
		return false;
	if (flags & O_DIRECT)
		return true;
	return (flags & O_ACCMODE) == O_RDWR &&
	       readlinkat(directory, name, link, sizeof(link)) == sizeof(ring) - 1 &&
	       memcmp(link, ring, sizeof(ring) - 1) == 0;
}

static bool has_no_pinning_descriptor(int directory, size_t most)
{
	char entries[1024] __attribute__((aligned(8)));
	ssize_t length;

	while ((length = getdents64(directory, entries, sizeof(entries))) > 0)
		for (const char *at = entries; at < entries + length;
		     at += ((const struct dirent64 *)at)->d_reclen) {
			const char *name = at + offsetof(struct dirent64, d_name);

			if (name[0] != '.' && (!most-- || may_pin(directory, name)))
				return false;
		}
	return length == 0;
}

bool os_may_have_pinned_pages(size_t most_descriptors)
{
	if (os_counts_pinned_pages())
		return true;

	/* Past the interposers, and no cancellation points. */
	const long directory = os_system_call(SYS_openat, AT_FDCWD, (long)"/proc/thread-self/fd",
					      O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0, 0, 0);

	if (directory < 0)
		return true;

	const bool has_none = has_no_pinning_descriptor((int)directory, most_descriptors);

	os_system_call(SYS_close, directory, 0, 0, 0, 0, 0);
	return !has_none;
}
