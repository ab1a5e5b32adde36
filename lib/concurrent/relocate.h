/* SPDX-License-Identifier: MIT */
/*
 * Empties the relocation set in steps. Each is planned beside the program, and takes effect in a
 * pause: from then on no thread can come by an old address. See docs/internals/relocation.md.
 */
#pragma once
#include "trace/trace.h"

/* Returns 0, or -1 through fail(). */
int relocate_open(void);

enum plan_result { PLAN_MADE, PLAN_YIELDED, PLAN_SET_IS_DONE };

/*
 * In a background slice, when the remembered sets are up to date: plans a step that has about
 * `pages` pages to write to. If `will_revoke`, the barrier is told which.
 */
enum plan_result relocate_plan(size_t pages, bool will_revoke);

struct relocation_step {
	size_t bytes, pages;
	bool may_revoke; /* nothing in it needs the world stopped */
};

/*
 * In a pause that has collected the young generation. The objects get their new addresses, and all
 * that will not be revoked is updated. If the result has no bytes, that was all.
 */
struct relocation_step relocate_start(root_source *roots);

/* One of these two follows, in the same pause. The first does the rest. */
void relocate_finish(void);
/* With the barrier resumed and post_pause reserved: revokes the rest, for that to repair. */
void relocate_finish_concurrently(void);

/* How long the last such task took. */
uint64_t relocate_post_pause_ns(void);

/* In a pause or a slice: drops the plan, and leaves the set to the sweep. */
void relocate_abandon(void);
