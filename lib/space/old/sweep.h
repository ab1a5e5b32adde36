/* SPDX-License-Identifier: MIT */
/* Turns unswept regions into free regions and holes, in a background slice or a pause. */
#pragma once
#include <stdbool.h>

void sweep_empty_regions(void);

/* Sweeps one more region. Returns false if none was left. `restart` goes back to the first. */
bool sweep_next_region(bool restart);
