/* SPDX-License-Identifier: MIT */
/*
 * How many more descriptors the process can open. It opens none, needs no /proc, and keeps errno.
 *
 * The kernel hands out the lowest free number. So a free number is a watermark: when the program
 * gets it, all below it are taken, and those above it that were free still are.
 */
#pragma once
#include "base/base.h"

/* A program that opens and closes files of its own may keep one of them free. */
enum { WATERMARKS = 3 };

struct open_files {
	size_t limit;
	size_t free; /* an estimate, and exact when few are */
	/* With a half, a quarter and an eighth of the free ones from there up; or -1. */
	int watermarks[WATERMARKS];
};

/* Takes some dozens of system calls, and more the fewer descriptors are free. */
struct open_files open_files_survey(void);
/* Takes four. A change of the limit counts too. */
bool open_files_reach_watermark(const struct open_files *survey);
