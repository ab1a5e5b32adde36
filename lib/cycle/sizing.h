/* SPDX-License-Identifier: MIT */
/*
 * Connects policy/policy.h to the heap: measures for it, and applies the sizes that it decides.
 * Calls come under the heap lock, but for the hints at the end.
 */
#pragma once
#include "cycle/collector.h"
#include "policy/policy.h"

extern struct policy policy;

/* Before the space opens. Returns 0, or -1 through fail(). */
int sizing_choose(const struct collector *collector, const struct limits *limits);

/* Each is the model's call of that name. */
void sizing_start(void);
void sizing_after_young(const struct collection *collection, const struct evacuation *found,
			uint64_t pause_ns, uint64_t rearming_ns);
void sizing_after_marking(size_t traced, size_t old_live);
void sizing_after_full(const struct collection *collection, uint64_t pause_ns);
void sizing_rebound(size_t min, size_t max, size_t slack_percent);
bool sizing_overdraw(size_t wanted);
void sizing_repay(void);
struct outlook sizing_outlook(void);

/* For its other calls. The result lasts until the next of any of these. */
struct measurements *sizing_measure(void);

/* Hints, without a lock. */
size_t sizing_old_footprint(void);
struct pause_cost sizing_next_pause(void);
bool sizing_is_overdue(void);
