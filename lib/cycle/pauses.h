/* SPDX-License-Identifier: MIT */
/* What all pauses share. They run in world_exclusive, with no background slice. */
#pragma once
#include "event/event.h"
#include "policy/collector.h"
#include "trace/evacuate.h"

/* Stop and resume the world. */
void pause_begin(enum pause_kind kind, const char *name, const char *cause);
void pause_end(void);
/* In place of the first, for a full collection. It abandons the cycle. */
void pause_begin_full(const struct collection *collection);

/* Parts of pause_end, for a pause that needs them earlier: it has no workers after the first. */
void pause_rearm(void);
void pause_verify(void);

/* Where the running pause gets its roots. */
root_source *pause_roots(void);
bool pause_scan_roots(struct root_visitor *visitor, bool only_young);
/* Harvests the cards, unless this pause has. */
void pause_harvest(void);

uint64_t pause_length(void);

/* Each sizes the heap anew, by what the running pause has found. */
void pause_learn_young(const struct evacuation *evacuation, size_t wanted);
void pause_learn_full(const struct collection *collection);

struct heap_usage measure_usage(void);
