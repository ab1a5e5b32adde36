/* SPDX-License-Identifier: MIT */
/*
 * Marks the whole heap. Afterwards every granule of a live object has its bit in heap.marks (of a
 * large one, the first), exactly the live objects have start bits, each region knows its live
 * bytes, and dead large objects are gone.
 */
#pragma once
#include "trace/reachability.h"

/* After young_begin_collection. Returns whether objects may move. */
bool mark_heap(root_source *roots, weak_processor *process);

/* What the last such marking found alive, without the gaps that compaction leaves. */
extern size_t marked_live_bytes;
