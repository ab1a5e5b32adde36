/* SPDX-License-Identifier: MIT */
/*
 * The core of pagegc.h on top of malloc, for the workloads that know when an object dies. Build
 * with -fno-builtin-malloc, or gcc calls calloc, which goes past glibc's cache for each thread.
 */
#pragma once
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define FREES_BY_HAND 1
#define pgc_thread_create pthread_create

static inline int pgc_init(const char *options)
{
	(void)options;
	return 0;
}

static inline void *pgc_new_bytes(size_t size)
{
	void *bytes = malloc(size);

	return bytes ? memset(bytes, 0, size) : NULL;
}

#define new_scanned pgc_new_bytes
#include "../untyped.h"
