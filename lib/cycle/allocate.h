/* SPDX-License-Identifier: MIT */
/* Allocation past the inline path, and the collections that it or the program asks for. */
#pragma once
#include "cycle/collector.h"

/* The caller is attached. Returns a zeroed object, or NULL through fail(). */
void *allocate(uint64_t header, size_t cell_size, bool fixed);

/* The caller is attached. A thorough collection also gives all free memory back to the kernel. */
void collect_now(enum scope scope, const char *cause);
/* A full collection that keeps nothing for soft references. */
void collect_as_last_resort(const char *cause);
/* A full collection and then `job`, in one world_exclusive: nothing is allocated in between. */
void collect_and_run(const char *cause, void (*job)(void *argument), void *argument);
