/* SPDX-License-Identifier: MIT */
/* The pauses that collectors are made of. They run in world_exclusive. */
#pragma once
#include "cycle/collector.h"
#include "event/event.h"
#include "trace/evacuate.h"

/*
 * A young collection if that will do. A full one runs instead when the promotion to be expected
 * would not fit, and afterwards when promotion has failed.
 */
enum scope collect_generations(const struct collection *collection);

struct heap_usage measure_usage(void);
