/* SPDX-License-Identifier: MIT */
/*
 * The finalizers of libgc's interface: at most one for each cell, found by its address, and run in
 * an order. The heap lock guards all.
 */
#pragma once
#include "weak/weak_table.h"

enum finalizer_order { ORDERED, IGNORES_SELF, UNORDERED, AFTER_UNORDERED };

extern struct cell_finalizers {
	/* A record's mode is the order. Its object is the key too, until it is queued. */
	struct weak_table table;
	/* The queue, of detached records, oldest first. The interface resets the third. */
	uint32_t first, last, first_unannounced;
	size_t put_off; /* those of dead cells that wait for the next marking */
	uintptr_t in_cycle; /* an object that leads to itself, and so is never finalized */
} cell_finalizers;

static inline struct record *queued_at(uint32_t number)
{
	return number ? &cell_finalizers.table.records[number] : NULL;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable */
#define for_each_queued(name, from) \
	for (struct record *name = queued_at(from); (name); (name) = queued_at((name)->next))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Queues every one, whether its object is alive or not. */
void cell_finalizers_queue_all(void);
/* Takes the first off the queue, which is not empty. */
struct record cell_finalizers_take(void);

/*
 * The two steps of a pause; see cell_tables_process. The first keeps what finalizers that are put
 * off or already queued lead to, and begins the revival. The second returns how many finalizers of
 * dead cells must wait for those of others.
 */
void cell_finalizers_keep(bool only_young, bool is_exact);
size_t cell_finalizers_queue(bool only_young);
