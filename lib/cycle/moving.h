/* SPDX-License-Identifier: MIT */
/* For objects with headers: young ones are evacuated, and a full collection compacts. */
#pragma once
#include "cycle/pauses.h"

extern const struct algorithm moving_algorithm;

/* Whether only a full collection can serve this request: the program has outrun the cycles. */
bool needs_full_collection(const struct collection *collection);
