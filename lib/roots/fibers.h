/* SPDX-License-Identifier: MIT */
/* The registered stacks of fibers. Every call needs ranges_lock. */
#pragma once
#include "base/tree.h"
#include "os/context.h"
#include "roots/roots.h"

struct pgc_stack {
	struct tree_node node;
	struct range memory;
	/* In the frame of pgc_stack_park, or NULL. Only a thread on the stack changes it. */
	const struct context *parked;
	bool has_thread; /* within one roots_scan: a thread's scan has covered it */
};

/* `stack` stays the caller's. False if it overlaps another. */
bool fibers_add(struct pgc_stack *stack);
/* Returns what was added with this start, or NULL. */
struct pgc_stack *fibers_remove(uintptr_t start);
/* The stack that holds `address`, or NULL. */
struct pgc_stack *fibers_find(uintptr_t address);

/* In a pause, after every thread's scan_stacks. Returns what derived_scan does. */
bool scan_fibers(struct root_visitor *visitor);
