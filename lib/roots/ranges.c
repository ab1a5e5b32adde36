// SPDX-License-Identifier: MIT
#include "roots/ranges.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
/* A recursive mutex knows its holder by a thread id, which a fork changes. */
static __thread unsigned int depth;

void ranges_lock(void)
{
	if (depth++ == 0)
		pthread_mutex_lock(&mutex);
}

void ranges_unlock(void)
{
	if (--depth == 0)
		pthread_mutex_unlock(&mutex);
}

static int compare_starts(const void *a, const void *b)
{
	const struct root_range *first = a, *second = b;

	return compare_words(first->memory.start, second->memory.start);
}

static struct tree tree = { .compare = compare_starts };

bool ranges_add(struct root_range *range)
{
	return tree_add(&tree, range);
}

struct root_range *ranges_remove(uintptr_t start)
{
	return tree_remove(&tree, &(struct root_range){ .memory.start = start });
}

void ranges_each(void (*visit)(void *range, void *argument), void *argument)
{
	tree_each(&tree, visit, argument);
}
