/* SPDX-License-Identifier: MIT */
#pragma once
#include "heap/reference.h"

/* Makes a reference like `model`, after checking its fields. Returns NULL through fail(). */
struct pgc_ref *reference_new(const char *call, const struct pgc_ref *model);

/* Under the heap lock, which keeps the collector off the queue. NULL if it is empty. */
struct pgc_ref *queue_pop(struct pgc_queue *queue);
