/* SPDX-License-Identifier: MIT */
/* The C library's definitions of the functions that this library interposes. */
#pragma once
#include "base/base.h"

/* Looks `name` up and keeps it in *cache. Enters the loader; aborts if there is no such symbol. */
void *os_libc_symbol(void **cache, const char *name);

/*
 * Declares that a file calls LIBC(name). The look-up is made at load time, so that a signal handler
 * may make the call; another constructor may still come first.
 */
#define USES_LIBC(name)                                            \
	static void *libc_##name;                                  \
	__attribute__((constructor)) static void find_##name(void) \
	{                                                          \
		os_libc_symbol(&libc_##name, #name);               \
	}

#define LIBC(name) ((__typeof__(&(name)))os_libc_symbol(&libc_##name, #name))
