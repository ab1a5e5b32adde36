// SPDX-License-Identifier: MIT
/*
 * qsort merges through malloc memory, where a pointer may have its only copy. A sort only permutes
 * the array, so a copy of its pointers keeps every object alive and in place, whatever libc does.
 */
#include <pagegc.h>

#include "os/rebind.h"
#include "roots/holds.h"

#include <stdlib.h>

WRAPS_LIBC(qsort)
WRAPS_LIBC(qsort_r)

enum { MAX_POINTERS_ON_STACK = 128 };

struct sort {
	char *array;
	size_t count, size;
	int (*compare)(const void *, const void *);
	int (*compare_with)(const void *, const void *, void *); /* if there is no `compare` */
	void *argument;
};

static void sort_in_libc(const struct sort *sort)
{
	if (sort->compare)
		LIBC(qsort)(sort->array, sort->count, sort->size, sort->compare);
	else
		(LIBC(qsort_r))(sort->array, sort->count, sort->size, sort->compare_with,
				sort->argument);
}

static bool is_less(const struct sort *sort, size_t first, size_t second)
{
	const void *a = sort->array + first * sort->size, *b = sort->array + second * sort->size;

	return (sort->compare ? sort->compare(a, b) : sort->compare_with(a, b, sort->argument)) < 0;
}

#define SWAP_AS(type, a, b, size)                                                           \
	for (__typeof__(type) *x = (void *)(a), *y = (void *)(b); (char *)x < (a) + (size); \
	     x++, y++)                                                                      \
	WRITE_ONCE(*x, __atomic_exchange_n(y, READ_ONCE(*x), __ATOMIC_RELAXED))

/* In the largest units that fit, so that no pointer or narrow reference is ever in pieces. */
static void swap(const struct sort *sort, size_t first, size_t second)
{
	char *a = sort->array + first * sort->size, *b = sort->array + second * sort->size;
	const size_t alignment = (uintptr_t)sort->array | sort->size;

	if (alignment % sizeof(uintptr_t) == 0)
		SWAP_AS(uintptr_t, a, b, sort->size);
	else if (alignment % sizeof(uint32_t) == 0)
		SWAP_AS(uint32_t, a, b, sort->size);
	else
		SWAP_AS(char, a, b, sort->size);
}

static void sift_down(const struct sort *sort, size_t parent, size_t count)
{
	for (size_t child; (child = 2 * parent + 1) < count; parent = child) {
		child += child + 1 < count && is_less(sort, child, child + 1);
		if (!is_less(sort, parent, child))
			return;
		swap(sort, parent, child);
	}
}

/* A heapsort. Without memory, libc's sort is not stable either. */
static void sort_in_place(const struct sort *sort)
{
	for (size_t parent = sort->count / 2; parent--;)
		sift_down(sort, parent, sort->count);
	for (size_t count = sort->count; --count;) {
		swap(sort, 0, count);
		sift_down(sort, 0, count);
	}
}

/* Built with -fexceptions, for a comparison that throws or is cancelled. */
static void release(struct hold **local)
{
	hold_remove((uintptr_t)local);
}

static void sort_holding_pointers(const struct sort *sort)
{
	const uintptr_t start = (uintptr_t)sort->array;
	const struct range array = { start, start + sort->count * sort->size };
	size_t count = sort->count > 1 ? copy_heap_words(&array, 1, NULL, 0) : 0;

	if (count <= MAX_POINTERS_ON_STACK) {
		uintptr_t copies[count + 1];

		if (!count || copy_heap_words(&array, 1, copies, count) <= count) {
			sort_in_libc(sort);
			PGC_KEEP_ALIVE(copies);
			return;
		}
	}

	__attribute__((cleanup(release))) struct hold *local = NULL;
	const struct hold hold = { .key = (uintptr_t)&local, .is_of_frame = true, .count = count };

	if (hold_add(&hold, &array, 1))
		sort_in_libc(sort);
	else
		sort_in_place(sort);
}

WEAK_EXPORT void qsort(void *array, size_t count, size_t size,
		       int (*compare)(const void *, const void *))
{
	sort_holding_pointers(&(struct sort){ array, count, size, .compare = compare });
}

WEAK_EXPORT void qsort_r(void *array, size_t count, size_t size,
			 int (*compare)(const void *, const void *, void *), void *argument)
{
	sort_holding_pointers(
		&(struct sort){ array, count, size, .compare_with = compare, argument });
}
