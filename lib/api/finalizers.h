/* SPDX-License-Identifier: MIT */
/* The work that a pause leaves: finalizers, and the freeing of dead loaders. No lock is held. */
#pragma once
#include "base/base.h"

/* After anything that may have collected. */
void finalizers_poll(void);

/* Waits for the finalizer thread, for as long as that gets on. Returns finalizers_finished(). */
uint32_t finalizers_catch_up(void);
uint32_t finalizers_finished(void);

/* For both interfaces. Under the heap lock: a finalizer has returned. */
void finalizers_note_finished(bool is_last);
/*
 * Waits until `is_any_left`, which is called under the heap lock, says no, or until some time past
 * `deadline`. Returns false if no finalizer has returned for `patience_ns`.
 */
bool finalizers_await(bool (*is_any_left)(void), uint64_t patience_ns, uint64_t deadline);

void finalizers_fork_child(void);
