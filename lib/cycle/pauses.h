/* SPDX-License-Identifier: MIT */
/* The pauses that collectors are made of. They run in world_exclusive, with no background slice. */
#pragma once
#include "cycle/collector.h"
#include "event/event.h"
#include "trace/evacuate.h"

/* Stop and resume the world. */
void pause_begin(enum pause_kind kind, const char *name, const char *cause);
void pause_end(void);

/* Parts of pause_end, for a pause that needs them earlier: it has no workers after the first. */
void pause_rearm(void);
void pause_verify(void);

/* Where the running pause gets its roots. */
root_source *pause_roots(void);
/* Harvests the cards, unless this pause has. */
void pause_harvest(void);

/*
 * Collects the young generation in the running pause, with any old regions that are flagged, and
 * sizes it anew. Returns whether every survivor found room.
 */
bool pause_evacuate(bool is_mixed, size_t wanted);

/* The same without a trace: all that is young becomes old where it is. */
void pause_tenure_in_place(void);

/* A whole pause that marks the heap, and with `compacts` closes its gaps. Returns its scope. */
enum scope pause_full(const struct collection *collection, bool compacts);

/*
 * A young collection if that will do. A full one runs instead when the promotion to be expected
 * would not fit, and afterwards when promotion has failed.
 */
enum scope collect_generations(const struct collection *collection);

struct heap_usage measure_usage(void);
