/* SPDX-License-Identifier: MIT */
#pragma once
#include "policy/space.h"

/* Eden, survivor spaces and an old generation, for objects with headers. */
extern const struct space header_space;
/* Blocks of cells. */
extern const struct space cell_heap_space;

/* Whether a heap of cells is due for a young collection. A hint without the heap lock. */
bool cell_young_is_due(void);
/* The caller holds no lock, and need not be attached. */
void cell_free(struct range cell);
/* Bytes that the program has freed and, of those, allocated again; ever. */
void cell_count_frees(size_t *freed, size_t *reused);
