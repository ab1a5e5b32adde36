/* SPDX-License-Identifier: MIT */
/* The program's functions that report roots. Every call needs ranges_lock. */
#pragma once
#include <pagegc/roots.h>

#include "thread/roots.h"

struct scanner {
	pgc_scanner *function;
	void *data;
};

struct pgc_scan {
	struct root_visitor *visitor;
};

/* `scanner` stays the caller's. Returns 0, EEXIST or ENOMEM. */
int scanners_add(struct scanner *scanner);
/* Returns what was added with the same function and data, or NULL. */
struct scanner *scanners_remove(struct scanner wanted);

/* In a pause. */
void scanners_run(struct root_visitor *visitor);
