/* SPDX-License-Identifier: MIT */
/* A descriptor of ours. The program may close it, and get the same number for a file of its own. */
#pragma once
#include "base/base.h"

#include <sys/stat.h>

/* All zero when there is none. */
struct descriptor {
	int number;
	dev_t device;
	ino_t inode;
};

/* Takes what a call like open returned. Returns false, with errno, if that or this failed. */
bool descriptor_adopt(struct descriptor *descriptor, int number);
/* Opens the file unless the descriptor is still ours. The same result. No cancellation point. */
bool descriptor_ensure(struct descriptor *descriptor, const char *path, int flags);
bool descriptor_is_file(const struct descriptor *descriptor, const struct stat *status);
bool descriptor_is_ours(const struct descriptor *descriptor);
/* Closes it only if it is still ours. */
void descriptor_close(struct descriptor *descriptor);
