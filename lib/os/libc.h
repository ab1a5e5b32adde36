/* SPDX-License-Identifier: MIT */
/* The C library's definitions of the functions that this library interposes. */
#pragma once
#include "base/base.h"

/* Looks `name` up and keeps it in *cache. Enters the loader; aborts if there is no such symbol. */
void *os_libc_symbol(void **cache, const char *name);

/* False until the constructors have run. Async-signal-safe. */
bool os_is_in_libc(uintptr_t address);
/* The pages of the C library that the loader made read-only once it had relocated them. */
struct range os_libc_constants(void);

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
