/* SPDX-License-Identifier: MIT */
/* Old objects for z to relocate, and its steps one at a time. For a test's child. */
#pragma once
#include "support/population.h"

#include <sys/uio.h>

/* Each cycle moves all that it can, and none starts unless it is asked for. */
#define OBEDIENT_Z "collector=z,heap-max=64m,workers=2,marking-trigger=100,relocation-limit=100"

struct target {
	uint64_t index, stamp[6];
};

struct holder {
	struct iovec target; /* its base is a pointer slot */
	struct target *other; /* NULL at first */
	uint32_t futex; /* its index */
	uint32_t inbox;
	uint32_t lock, padding;
	uint64_t stamp[10];
};

/* The arrays are fixed, so no thread has to wait for them. Addresses are in malloc memory. */
struct herd {
	struct holder **holders;
	struct target **targets;
	uintptr_t *holders_were, *targets_were;
	size_t count;
};

/* Holder i points to target i, and is `holder_size` bytes long. */
struct herd new_herd(size_t count, size_t holder_size);
void check_member(const struct herd *herd, size_t index);
void check_herd(const struct herd *herd);

/* None of these four touches a holder or a target. */
void note_places(const struct herd *herd);
bool holder_has_moved(const struct herd *herd, size_t index);
bool target_has_moved(const struct herd *herd, size_t index);
size_t count_moved_targets(const struct herd *herd);

/* Runs a cycle, a new one if need be, until a step is planned. Returns false if it has ended. */
bool plan_step(void);
/* Runs that step's pause, and does not wait for its round. */
void take_step(void);
