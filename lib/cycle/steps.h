/* SPDX-License-Identifier: MIT */
/* The steps of a cycle, and the decisions around one, that concurrent collectors share. */
#pragma once
#include "policy/collector.h"
#include "cycle/marking.h"

bool step_sweep(void);

/* Notes how a young collection's promotion went. */
void note_promotion(bool succeeded);

/* Whether only a full collection can serve this request: the program has outrun the cycles. */
bool needs_full_collection(const struct collection *collection);

void abandon_moving_cycle(void);
