/* SPDX-License-Identifier: MIT */
/* Pauses, for every algorithm. They run in world_exclusive, with no background slice. */
#pragma once
#include "cycle/collector.h"
#include "roots/roots.h"

/* Stop and resume the world. */
void pause_begin(enum pause_kind kind, const char *name, const char *cause);
void pause_end(void);
/* The next pause has so little to do that it wakes no helper. */
void pause_next_alone(void);

/*
 * Between those: collects the young generation, and sizes it anew. Without a `collection`, it is
 * part of other work. Returns whether every survivor found room.
 */
bool pause_collect_young(const struct collection *collection);

/* The last step of that, for a young collection that is run otherwise. No pause need be running. */
void pause_learn_young(const struct evacuation *found, uint64_t pause_ns);

/* Whole pauses. The second abandons the cycle, and returns the scope that it covered. */
bool pause_young(const struct collection *collection);
enum scope pause_full(const struct collection *collection);

/* Parts of pause_end, for a pause that needs them earlier: it has no workers after the first. */
void pause_rearm(void);
void pause_verify(void);

/* Where the running pause gets its roots. */
bool pause_scan_roots(struct root_visitor *visitor, bool only_young);
bool pause_scan_all_roots(struct root_visitor *visitor);
/* Harvests the cards, unless this pause has. */
void pause_harvest(void);

uint64_t pause_length(void);

struct heap_usage measure_usage(void);
