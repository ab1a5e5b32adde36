/* SPDX-License-Identifier: MIT */
/* Fits the settings in `sizing` to what collections measure. Called in the pause. */
#pragma once
#include "trace/evacuate.h"

void adapt_after_young(const struct evacuation *evacuation, uint64_t pause_ns);
/* When the live data has been measured, which took the program this long. */
void adapt_growth(bool was_asked_for, uint64_t pause_ns);
