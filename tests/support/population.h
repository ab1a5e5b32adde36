/* SPDX-License-Identifier: MIT */
/* Many objects at a time, and what they do to the heap and the process, for a test's child. */
#pragma once
#include "base/base.h"
#include "support/child.h"

#include <pagegc.h>

/* Like CHECK, but a failure shows the figures. */
#define CHECK_BETWEEN(value, low, high) check_between(__FILE__, __LINE__, #value, value, low, high)
#define CHECK_AT_MOST(value, high) CHECK_BETWEEN(value, 0, high)
#define CHECK_AT_LEAST(value, low) CHECK_BETWEEN(value, low, SIZE_MAX)
#define CHECK_EQUAL(value, wanted) CHECK_BETWEEN(value, wanted, wanted)
void check_between(const char *file, int line, const char *what, size_t value, size_t low,
		   size_t high);

struct item {
	struct item *next;
	uint64_t rank; /* the length of the list from here on */
};

const pgc_type *item_type(void);
/* What an item takes of the heap. */
size_t item_cell(void);
/* NULL if the heap is full. */
struct item *new_item(struct item *next);
struct item *new_list(size_t length);
void check_list(const struct item *list, size_t length);

bool is_zero(const void *memory, size_t size);
/* Fills memory with bytes that are never zero, and depend on the seed and on their place. */
void *stamp(void *memory, size_t size, size_t seed);
bool has_stamp(const void *memory, size_t size, size_t seed);

/* Stamped byte objects that only the heap refers to, so that they are free to move. */
struct crowd {
	void **members; /* a fixed array; a test may clear slots */
	uintptr_t *addresses; /* as last seen, in malloc memory */
	size_t count, size;
};

struct crowd new_crowd(size_t count, size_t size);
/* Checks the members, and counts those that have moved since the last call. */
size_t crowd_moved(const struct crowd *crowd);

/* Allocates about this much, checks that it is zeroed, soils it and drops it. */
void make_garbage(size_t bytes);
/* Clears stale pointers from the stack first. */
void collect_young(void);
void collect_all(void);

struct pgc_stats heap_stats(void);
size_t survivor_bytes(void);
/* If so, they have headers too. */
bool objects_may_move(void);

/* A size from /proc/self/status, such as "VmRSS". */
size_t process_bytes(const char *field);
size_t count_mappings(void);
