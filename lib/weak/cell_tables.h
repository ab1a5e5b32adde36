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
/* Toggle references, by object. A record's mode is the state, and the strong ones are roots. */
enum toggle_state { TOGGLE_DROP, TOGGLE_STRONG, TOGGLE_WEAK };
extern struct weak_table toggles;

/*
 * Marks that the program has changed outside a trace, by object. Only it sees them: an old object
 * that became young would lack the cards that lead to it.
 */
extern struct weak_table changed_marks;

/* A hint: how many links and finalizers the next young collection will look at. */
size_t cell_tables_count_recent(void);
/* Under the heap lock, outside pauses. */
void cell_tables_shrink(void);

/*
 * For the binding's process_weak. `is_exact`: the trace was of the whole heap in one pause.
 * Returns how many finalizers of dead cells must wait for those of others.
 */
size_t cell_tables_process(bool only_young, bool is_exact);
