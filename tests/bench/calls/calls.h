/* SPDX-License-Identifier: MIT */
/*
 * Groups of libgc's calls, each in a small program's pattern: it serves requests, of which most
 * leave only garbage, and some replace a random part of the live data. Both the work and the live
 * data grow with `scale`. Whatever is dropped or left is checked.
 */
#pragma once
#define GC_THREADS
#include <gc/gc.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define INLINE static inline __attribute__((always_inline))
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

enum { KEPT_ONE_IN = 8, LIST_LENGTH = 8, LIVE_LISTS = 40 };

struct group {
	const char *name;
	void (*run)(void);
};

/* Each list ends with an empty group. */
extern const struct group allocation_groups[], tracing_groups[], runtime_groups[];

/* 100 is the small size. */
extern size_t scale;

__attribute__((noreturn)) void fail(const char *file, int line, const char *condition);

INLINE uint32_t random_below(uint64_t *state, uint32_t limit)
{
	*state = *state * 6364136223846793005 + 1442695040888963407;
	return (*state >> 32) * limit >> 32;
}

struct node {
	const void *type;
	struct node *next;
	size_t value;
};

typedef void *maker(size_t size);
typedef void dropper(void *object);

INLINE struct node *make_list(maker *make, size_t first_value)
{
	static const uint8_t sizes[LIST_LENGTH] = { 24, 24, 40, 24, 56, 32, 24, 104 };
	struct node *list = NULL;

	for (size_t i = LIST_LENGTH; i--;) {
		struct node *node = make(sizes[i]);

		CHECK(node && !node->value);
		node->next = list;
		node->value = first_value + i;
		list = node;
	}
	return list;
}

/* `drop` may be NULL. */
INLINE void drop_list(struct node *list, size_t first_value, dropper *drop)
{
	for (size_t i = 0; i < LIST_LENGTH; i++) {
		struct node *node = list;

		CHECK(node->value == first_value + i);
		list = node->next;
		if (drop)
			drop(node);
	}
	CHECK(!list);
}

/* The list at each index starts with that value. */
INLINE struct node **make_lists(maker *make, size_t count)
{
	struct node **lists = GC_MALLOC(count * sizeof(struct node *));

	CHECK(lists);
	for (size_t i = 0; i < count; i++)
		lists[i] = make_list(make, i);
	return lists;
}

INLINE void drop_lists(struct node **lists, size_t count, dropper *drop)
{
	for (size_t i = 0; i < count; i++)
		drop_list(lists[i], i, drop);
}

/* Each request makes a list of small objects. */
INLINE void serve_lists(maker *make, dropper *drop, size_t requests)
{
	size_t count = LIVE_LISTS * scale;
	struct node **live = make_lists(make, count);
	uint64_t random = 1;

	for (size_t i = 0; i < requests * scale; i++) {
		size_t index = random_below(&random, count);
		struct node *list = make_list(make, index), *dropped = list;

		if (i % KEPT_ONE_IN == 0) {
			dropped = live[index];
			live[index] = list;
		}
		drop_list(dropped, index, drop);
	}
	drop_lists(live, count, drop);
}
