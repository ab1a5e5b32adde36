/* SPDX-License-Identifier: MIT */
/*
 * Makes the old cells white, a few pages at a time, in a slice or a pause. No cell is closed
 * meanwhile, but young collections may come between the steps. What they promote behind the
 * whitening stays marked, which is right for a marker that has their cards.
 */
#pragma once
#include "heap/cell_table.h"

/* In a pause. From now on cycle_cards is recording. */
void cell_begin_whitening(void);
/* Returns whether it is done. It queues the cards of the permanent cells for the marker. */
bool cell_whiten(size_t pages);
/* The bytes of the old cells that it has come by, the permanent ones too. */
size_t cell_whitened_bytes(void);

/* Gives up a marking, under the heap lock and while no marker is running. */
void cell_unwhiten(void);
