/* SPDX-License-Identifier: MIT */
/*
 * Kinds whose dead cells are freed only when a procedure of the program has agreed. That may call
 * malloc, so it cannot run while threads are stopped. A pause therefore keeps such cells, with all
 * that they lead to, and lists them as due. They are freed right after it, before the heap lock is
 * released: no thread has claimed a block by then, and no slice has run.
 */
#pragma once
#include "heap/cell_table.h"

typedef int (*disclaim_proc)(void *object);

/* By kind. The heap lock guards it, but the test of `proc` for NULL needs none. */
extern struct disclaimer {
	disclaim_proc proc;
	bool protects; /* what its dead cells lead to counts as reachable */
} disclaimers[CELL_KINDS];

bool cell_disclaimers_exist(void);

/* The steps of a pause; see cell_tables_process. The first comes before any cell is revived. */
void cell_disclaim_put_off(bool only_young, bool is_exact);
void cell_disclaim_protect(bool only_young);
/* Returns how many dead cells must wait because others lead to them. */
size_t cell_disclaim_choose(bool only_young);

/* As each pause ends: the due cells become young, so the program sees them unmarked. */
void cell_disclaim_unmark(void);
/* After that pause. */
void cell_disclaim_run(void);

/* Under the heap lock: the next collection is to free the cell, and ask nobody. */
void cell_disclaim_waive(struct range cell);
