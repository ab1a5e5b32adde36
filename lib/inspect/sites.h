/* SPDX-License-Identifier: MIT */
/*
 * Allocation sites: each is a stack and a type. They hold their own copies of names, and so outlast
 * libraries and types. Their memory is bounded, and nothing here calls malloc.
 */
#pragma once
#include "base/base.h"

enum {
	MAX_CALLS = 64,
	MAX_SITES = 1 << 15,
	/* When so many are taken, a new stack is cut to its innermost few calls. */
	MAX_WHOLE_SITES = MAX_SITES / 4 * 3,
	SHORT_CALLS = 4,
	MAX_CODE_FILES = 1024,
	/* A call is its address, and from this bit on the number of its file from 1, or 0. */
	CALL_FILE_SHIFT = 48,
};

/* An executable or library, where it was loaded. The program's own has no name. */
struct code_file {
	struct range range;
	uintptr_t unwind_table; /* tells most builds apart */
	uint64_t is_unloaded; /* as of sites_check_files */
	char name[256]; /* the end of its path */
};

struct site_key {
	char type[120];
	uint32_t depth, is_cut;
	uint64_t calls[MAX_CALLS]; /* innermost first */
};

/* What some samples stand for. */
struct estimate {
	double objects, bytes;
};

struct site {
	struct estimate total, live;
	struct site_key key;
};

/* All zero, it has only the first site, with no stack or type. That one takes what has no room. */
struct sites {
	size_t last, file_count;
	struct site_key scratch; /* a fiber's stack may be small */
	uint16_t places[2 * MAX_SITES]; /* open addressing; 0 is empty */
	struct code_file files[MAX_CODE_FILES];
	struct site all[MAX_SITES];
};

/* Both need the loader's lock. The first finds or adds the calling thread's; see backtrace_take. */
size_t sites_find(struct sites *sites, const char *type, uintptr_t callers_sp);
void sites_check_files(struct sites *sites);
