/* SPDX-License-Identifier: MIT */
/*
 * The regions that were tenured in place since the last cycle began. Most of their objects soon
 * die, so a partial cycle whitens only them, and takes all other old objects to be alive.
 *
 * The invariant: a slot of another old region that points into a recent one lies on a card that is
 * noted here, or that the barrier will report. It holds at first, since the slot then pointed to a
 * young object and so was remembered; and from then on every harvest and arrival is noted. With
 * these cards the marker's own invariant holds from the start.
 *
 * Calls are made in a pause or a background slice.
 */
#pragma once
#include "base/base.h"

/* Returns 0, or -1 through fail(). Without it there are no recent regions. */
int recent_open(void);

/* In a pause that has harvested, just before tenure_in_place. */
void recent_add_young(void);
size_t recent_bytes(void);

/* Gives the cards to the marker, which must be recording, and sets regions' `was_whitened`. */
void recent_hand_over(void);
/* No region is recent any more. Call it when old objects move, since that sets no card. */
void recent_forget(void);
