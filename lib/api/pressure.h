/* SPDX-License-Identifier: MIT */
/* Memory outside the heap that only a collection can free. */
#pragma once
#include "base/base.h"

/*
 * Starts a collection whenever such memory has grown by half since its last low. That low includes
 * what came during the last cycle, so with doubling, slow cycles would raise it without end.
 */
struct pressure {
	const char *cause;
	size_t low;
};

/* The caller is attached and holds no lock. Growth by less than `slack` never starts one. */
void pressure_note(struct pressure *pressure, size_t bytes, size_t slack);
