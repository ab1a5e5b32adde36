/* SPDX-License-Identifier: MIT */
/*
 * The thread layer without a heap above it. A mark is an address in a range that is never mapped;
 * tests leave marks in roots, and ask which of them a scan reports.
 */
#pragma once
#include "support/child.h"

#include "base/base.h"

enum { MARK_COUNT = 64 };

/* Calls roots_init. */
void marks_init(void);

void *mark(unsigned int number);
/* Leaves the mark in *slot and nowhere else. */
void put_mark(void *volatile *slot, unsigned int number);

/* Stops the world, scans, and returns one bit for each mark that was reported. */
uint64_t find_marks(void);
uint64_t scan_for_marks(void); /* the same, from inside world_exclusive */
bool is_found(unsigned int number);

/* Runs `job` with the world stopped. */
void while_stopped(void (*job)(void));

/* With the world stopped: checks that no buffer is busy. */
void count_buffers(void);
/* Stops the world to count them. */
unsigned int attached_threads(void);
