/* SPDX-License-Identifier: MIT */
/*
 * Cells that a pause has kept only for the sake of finalizers. A finalizer may free what their mark
 * procedures read, so they must not be scanned for merely being old. They are young again in the
 * next pause. Until then they count as old, for allocation and for the marker.
 *
 * Nothing is lost by that. They were still unreached when all other surviving cells, dead or not,
 * had been traced, so none of those points to one, and a later store has its card. That holds for
 * a mark procedure's store too, by cell_revival_note_stores. Roots are scanned in any case. The
 * client keeps its own records of such cells recent.
 */
#pragma once
#include "heap/cell_table.h"

void cell_revival_open(void);

/* Whether any block's cells are scanned by the program. If not, nothing needs to be revived. */
bool cell_client_blocks_exist(void);
bool cell_is_revived(uintptr_t address);
/* Under the heap lock: the cell has been destroyed. */
void cell_revival_forget(struct range cell);

/* The rest run in a pause. */

/* After the caches are retired: makes the revived cells young. */
void cell_revival_expire(void);
/* Whether this pause has found any. */
bool cell_revival_has_expired(void);

/*
 * What a trace reaches between these two is revived. The first may be repeated or left out. Unless
 * the program scans one of the cells, all stay old, and the second returns false.
 */
void cell_revival_begin(bool only_young);
bool cell_revival_end(bool only_young);
/*
 * After the last trace, and before the barrier forgets the pause's stores: remembers the cards on
 * which mark procedures have stored pointers to revived cells, and notes all their cards for the
 * marker.
 */
void cell_revival_note_stores(void);
/* The same for the stores of other code of the program, once a trace's revival has ended. */
void cell_revival_harvest(void);
