/* SPDX-License-Identifier: MIT */
/* Root ranges that were asked for. Every call but the first needs the lock. */
#pragma once
#include "base/base.h"

/*
 * Taken after the heap lock, and held throughout a stop: its holder is never a stopped thread. It
 * is recursive, because a program that has stopped the world through libgc may call an interposer.
 */
void ranges_lock(void);
void ranges_unlock(void);

/* `range` stays the caller's, and in place until it is removed. Returns 0, EEXIST or ENOMEM. */
int ranges_add(struct range *range);
/* Returns what was added with this start, or NULL. */
struct range *ranges_remove(uintptr_t start);

void ranges_each(void (*visit)(void *range, void *argument), void *argument);
