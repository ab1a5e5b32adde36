/* SPDX-License-Identifier: MIT */
/* The system's libraries, as a large sample of real code. */
#pragma once
#include "base/base.h"

struct system_code {
	const char *path;
	uintptr_t base; /* what the loader added to the addresses in the file */
	struct range code;
};

/* Loads the library, or fails the test. */
struct system_code system_code(const char *name);
