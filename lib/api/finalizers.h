/* SPDX-License-Identifier: MIT */
/* The work that a pause leaves: finalizers, and the freeing of dead loaders. No lock is held. */
#pragma once
#include "weak/finalizer_calls.h"

/* After anything that may have collected. */
void finalizers_poll(void);

/* Waits for the finalizer thread, for as long as that gets on. Returns finalizers_finished(). */
uint32_t finalizers_catch_up(void);
