/* SPDX-License-Identifier: MIT */
/* The links from the probes of one ELF file to their handlers. */
#pragma once
#include "common.h"

#include <sys/types.h>

enum { LINK_COUNT = 12 };

/* What a file may tell of. */
enum feature { HAS_PAGEGC = 1, HAS_REQUESTS = 2, HAS_HOTSPOT = 4, HAS_ZGC_STALLS = 8 };

struct links {
	unsigned int features;
	struct bpf_link *links[LINK_COUNT];
};

/*
 * Makes the links that are missing, for one thread's address space or for EVERY_PROCESS. Returns 0,
 * or -1 with errno: ENOENT if the file has no probes that the tracer knows.
 */
int links_attach(struct links *links, int file, pid_t thread);
/* Takes a tenth of a second, while the kernel awaits grace periods. False if none was left. */
bool links_detach_one(struct links *links);
