/* SPDX-License-Identifier: MIT */
/* The stacks and scanners that the program has declared. ranges_lock guards both trees. */
#pragma once
#include <pagegc/roots.h>

#include "base/tree.h"
#include "roots/idle.h"
#include "roots/scan.h"

/* In fiber_stacks, where stacks that overlap are equal. An empty one stands for its start. */
struct pgc_stack {
	struct tree_node node;
	struct range memory;
	/* In the frame of pgc_stack_park, or NULL. Only a thread on the stack changes it. */
	const struct context *parked;
	bool has_thread; /* within one roots_scan: a thread's scan has covered it */

	/* See fibers.h. */
	bool must_announce;
	enum stillness stillness;
	struct pgc_stack *next, **link; /* among the unsettled; `link` is NULL if it is not */
	struct pgc_stack *next_resumed;
	struct idle_source idle;
};

/* In root_scanners, by both fields. */
struct scanner {
	struct tree_node node;
	pgc_scanner *function;
	void *data;
};

struct pgc_scan {
	struct root_visitor *visitor;
};

extern struct tree fiber_stacks, root_scanners;

/* The stack that holds `address`, or NULL. */
static inline struct pgc_stack *fibers_find(uintptr_t address)
{
	return tree_find(&fiber_stacks, &(struct pgc_stack){ .memory = { address, address + 1 } });
}

/* The end of the fiber's stack that holds `sp`, or of the caller's own, or 0. It takes the lock. */
uintptr_t known_stack_end(uintptr_t sp);
