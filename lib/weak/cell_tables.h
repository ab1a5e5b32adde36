/* SPDX-License-Identifier: MIT */
/*
 * The weak tables of libgc's interface, and what a pause does with them. Links are cleared with the
 * world stopped, so a thread that has read one holds a root. What it reads during marking is found
 * like any pointer that moves behind the marker.
 */
#pragma once
#include "weak/cell_finalizers.h"

/* Disappearing links. A record's key is the link's address. */
extern struct weak_table short_links, long_links;
/* Toggle references, by object. The interface reports the strong ones as roots. */
extern struct weak_table toggles;

/* A hint: how many links and finalizers the next young collection will look at. */
size_t cell_tables_count_recent(void);
/* Under the heap lock, outside pauses. */
void cell_tables_shrink(void);

/*
 * For the binding's process_weak. `is_exact`: the trace was of the whole heap in one pause.
 * `after_searches` follows mark procedures that have run without marking anything. Returns how many
 * finalizers of dead cells must wait for those of others.
 */
size_t cell_tables_process(bool only_young, bool is_exact, void (*after_searches)(void));
