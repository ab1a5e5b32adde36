/* SPDX-License-Identifier: MIT */
/* Fits the settings in `sizing` to what collections measure. Called in the pause. */
#pragma once
#include "cycle/collector.h"
#include "trace/evacuate.h"

void adapt_after_young(const struct evacuation *evacuation, uint64_t pause_ns);
void adapt_after_full(const struct collection *collection, uint64_t pause_ns);
