/* SPDX-License-Identifier: MIT */
/*
 * A first touch of memory can take milliseconds, which should be neither in a pause nor the
 * program's. So spare regions wait in a queue to be touched. They are named by their indexes.
 */
#pragma once
#include "base/base.h"

/* For heap/regions.c, under its lock. */
void prefault_open(void);
void prefault_add(size_t index);
/* The next pause may need the old regions from the origin to this one. */
void prefault_set_urgent(size_t index);
/* Nothing would give back the memory of a region that is neither used nor spare. */
void prefault_cancel(size_t first, size_t count);

/* Any thread may call the rest, without a lock. None of them works during a pause. */
bool prefault_has_work(void);
/* For one thread at a time. Returns whether it got through one region. */
bool prefault_next(void);
/* Before a pause: touches what that would otherwise, while other threads still run. */
void prefault_urgent(void);
