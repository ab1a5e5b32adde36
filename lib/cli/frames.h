/* SPDX-License-Identifier: MIT */
/* The source-level frames at an address of another process. */
#pragma once
#include "cli/symbols.h"

enum { MAX_FRAMES = 32 };

/* Names are as in struct place, and NULL if unknown. */
struct source_frame {
	const char *function, *file;
	unsigned int line; /* or 0 */
};

/*
 * The innermost comes first, and all but the last were inlined. Returns how many: without debug
 * information there is one, from the symbol table.
 */
size_t frames_at(struct symbols *symbols, uintptr_t address,
		 struct source_frame frames[MAX_FRAMES]);
