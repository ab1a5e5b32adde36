/* SPDX-License-Identifier: MIT */
/*
 * Interposing where the loader does not: this library came by dlopen, or as a dependency of
 * another, and so follows libc in the search order. The other objects' tables of imports are then
 * rewritten. Some calls still slip past, so this suits only an interposer that need not see them
 * all.
 */
#pragma once
#include "os/libc.h"
#include "os/loader.h"

struct rebinding {
	const char *name;
	struct rebinding *next;
	void *from, *to; /* `from` is NULL if only plugins will have a definition */
	bool is_wanted;
	bool is_private; /* `to` is given, calls `from` and is not exported: always rebound */
};

void rebind_offer(struct rebinding *rebinding);

/* USES_LIBC, for an interposer that is to be bound so. */
#define WRAPS_LIBC(function)                                               \
	USES_LIBC(function)                                                \
	__attribute__((constructor)) static void offer_##function(void)    \
	{                                                                  \
		static struct rebinding rebinding = { .name = #function }; \
		rebind_offer(&rebinding);                                  \
	}

/* Rebinds the objects that are loaded. Enters the loader. */
void rebind_init(void);
/* Rebinds those that were loaded since. A pause may call it. */
void rebind_refresh(void);
/* Whether the exported interposers depend on it. */
bool rebind_is_used(void);

/*
 * Finds the object's own definition of a function that has one version, or NULL. Unlike dlsym it
 * waits for no dlopen. Returns false if the object has no table that it can search.
 */
bool rebind_look_up(const struct dl_phdr_info *object, const char *name, void **definition);
