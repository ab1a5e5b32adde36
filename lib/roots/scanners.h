/* SPDX-License-Identifier: MIT */
/* The program's functions that report roots. Every call needs ranges_lock. */
#pragma once
#include <pagegc/roots.h>

#include "base/tree.h"
#include "roots/roots.h"

struct scanner {
	struct tree_node node;
	pgc_scanner *function;
	void *data;
};

struct pgc_scan {
	struct root_visitor *visitor;
};

/* `scanner` stays the caller's. False if there is one like it. */
bool scanners_add(struct scanner *scanner);
/* Returns what was added with the same function and data, or NULL. */
struct scanner *scanners_remove(struct scanner wanted);

/* In a pause. */
void scanners_run(struct root_visitor *visitor);
