/* SPDX-License-Identifier: MIT */
/*
 * Gives the free memory of a heap of cells back to the kernel once the program has all but stopped
 * allocating. It starts no collection: a program that sleeps gets no signal.
 */
#pragma once

/* After anything that may have collected, with no lock held. Its thread does that once. */
void scavenger_start(void);
