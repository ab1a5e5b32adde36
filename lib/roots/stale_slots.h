/* SPDX-License-Identifier: MIT */
/*
 * A variable that has yet to be assigned still holds a word of an earlier call. In unoptimised
 * `buffer = pgc_new_bytes(size)` that is the last buffer, whose room is now needed. Such a slot is
 * reported as an inferred root: its object lives, but does not count against heap-max.
 */
#pragma once
#include "base/base.h"

enum { MAX_STALE_SLOTS = 64 };

extern struct stale_slots {
	size_t count;
	uintptr_t at[MAX_STALE_SLOTS];
} stale_slots;

/* For a job of world_exclusive: looks through its thread's innermost frames. */
void stale_slots_find(void);

/* Before the job ends. */
static inline void stale_slots_forget(void)
{
	stale_slots.count = 0;
}

static inline bool is_stale_slot(uintptr_t address)
{
	for (size_t i = 0; i < stale_slots.count; i++)
		if (address - stale_slots.at[i] < sizeof(uintptr_t))
			return true;
	return false;
}
