// SPDX-License-Identifier: MIT
/* Callers may hold the heap lock, so this avoids open and close, which are cancellation points. */
#include "os/descriptor.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

bool descriptor_adopt(struct descriptor *descriptor, int number)
{
	struct stat status;

	/* A program that started with a standard stream closed would write into our file. */
	if (number >= 0 && number <= STDERR_FILENO) {
		int standard = number;

		number = fcntl(standard, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		syscall(SYS_close, standard);
	}
	if (number < 0 || fstat(number, &status) != 0)
		return false;
	*descriptor = (struct descriptor){ number, status.st_dev, status.st_ino };
	return true;
}

bool descriptor_ensure(struct descriptor *descriptor, const char *path, int flags)
{
	return descriptor_is_ours(descriptor) ||
	       descriptor_adopt(descriptor, syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC));
}

bool descriptor_is_file(const struct descriptor *descriptor, const struct stat *status)
{
	return status->st_dev == descriptor->device && status->st_ino == descriptor->inode;
}

bool descriptor_is_ours(const struct descriptor *descriptor)
{
	struct stat status;

	return descriptor->number && fstat(descriptor->number, &status) == 0 &&
	       descriptor_is_file(descriptor, &status);
}

void descriptor_close(struct descriptor *descriptor)
{
	if (descriptor_is_ours(descriptor))
		syscall(SYS_close, descriptor->number);
	*descriptor = (struct descriptor){ 0 };
}
