/* SPDX-License-Identifier: MIT */
/* Which barriers must run where, and groups of tests on one of them. */
#pragma once
#include "cli/bed.h"
#include "support/child.h"

/* Leaves the reason in pgc_error(). */
bool have_barrier(const char *name);
/*
 * Skips the test if the barrier is missing, but fails it where that barrier must run: on the host
 * for none, mprotect and software, and in the 6.12 guest for all others.
 */
void need_barrier(const char *name);
/* For runs that are too long to repeat: guests take only kmod, kmod-wp and softdirty. */
bool takes_long_runs(const char *name);

/* A group of tests, each a call of `run`, or as need_barrier. Returns the number of failures. */
int run_on_barrier(const char *name, const struct barrier_case *cases, size_t count,
		   void (*run)(const char *name, void (*body)(void)));
