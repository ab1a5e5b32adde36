/* SPDX-License-Identifier: MIT */
/* For programs that leave the only pointer to a text with libc or the C++ runtime. */
#pragma once
#include "ordinary.h"

#include <string.h>

enum { TEXT_SIZE = 32 };

static NOINLINE char *new_text(const char *text)
{
	char *copy = (char *)new_bytes(TEXT_SIZE);

	snprintf(copy, TEXT_SIZE, "%s", text);
	return copy;
}

/* Its neighbours are garbage, so no stale word for another object keeps it. */
static NOINLINE __attribute__((unused)) char *new_lone_text(const char *text)
{
	for (int i = 0; i < 1000; i++)
		new_text("filler");

	char *copy = new_text(text);

	for (int i = 0; i < 1000; i++)
		new_text("filler");
	return copy;
}

/* A text that was freed or moved does not read the same afterwards. */
static NOINLINE __attribute__((unused)) void overwrite_garbage(void)
{
	wipe_stack();
	collect();
	for (long i = 0; i < 400000; i++)
		new_text("overwritten");
}

/* Returns 1 if it is wrong. */
static inline int check_text(const char *where, const char *text, const char *expected)
{
	if (text && strncmp(text, expected, TEXT_SIZE) == 0)
		return 0;
	printf("%s: \"%s\" is lost\n", where, expected);
	return 1;
}
