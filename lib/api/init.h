/* SPDX-License-Identifier: MIT */
#pragma once
#include "base/options.h"
#include "cycle/collector.h"
#include "os/limits.h"

/* For libgc's interface. Its objects never move. */
struct heap_variant {
	const struct binding *binding;
	void (*set_defaults)(struct options *into, const struct limits *limits);
	void (*adopt)(void); /* the heap is open, and still empty */
};

/* pgc_init, with a variant unless that is NULL. */
int init_heap(const char *text, const struct heap_variant *variant);

/* fail(), for a call that returns a pointer. */
#define fail_null(...) (fail(__VA_ARGS__), NULL)

/* Whether pgc_init has succeeded. */
bool heap_is_ready(void);
/* Returns 0 once pgc_init has succeeded, or else -1 through fail(), naming `call`. */
int require_heap(const char *call);
/* The same if the heap also takes narrow references. */
int require_narrow(const char *call);
/* As require_heap, and attaches the caller. */
int attach_to_heap(const char *call);
