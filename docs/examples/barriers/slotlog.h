/* SPDX-License-Identifier: MIT */
/* The half of slotlog.c that each PGC_STORE runs: -DPGC_STORE_HEADER='"slotlog.h"'. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum { SLOT_LOG_SIZE = 1 << 14 };

#ifdef __cplusplus
extern "C" {
#endif
extern struct slot_log {
	/* Static data is a root, so an entry is the complement of a slot's address. 0 is free. */
	uintptr_t entries[SLOT_LOG_SIZE];
	unsigned int next;
	bool has_overflowed;
} slot_log;
#ifdef __cplusplus
}
#endif

/* A pause may come at any point. That delays only this slot, whose objects are pinned meanwhile. */
static inline void pgc_after_store(const void *slot)
{
	unsigned int place =
		__atomic_fetch_add(&slot_log.next, 1, __ATOMIC_RELAXED) % SLOT_LOG_SIZE;

	if (!__sync_bool_compare_and_swap(&slot_log.entries[place], 0, ~(uintptr_t)slot))
		__atomic_store_n(&slot_log.has_overflowed, true, __ATOMIC_SEQ_CST);
}
