// SPDX-License-Identifier: MIT
#include "thread/ranges.h"

#include <errno.h>
#include <pthread.h>
#include <search.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void *tree;

void ranges_lock(void)
{
	pthread_mutex_lock(&mutex);
}

void ranges_unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

static int compare_starts(const void *a, const void *b)
{
	const struct range *first = a, *second = b;

	return (first->start > second->start) - (first->start < second->start);
}

int ranges_add(struct range *range)
{
	struct range **node = tsearch(range, &tree, compare_starts);

	if (!node)
		return ENOMEM;
	return *node == range ? 0 : EEXIST;
}

struct range *ranges_remove(uintptr_t start)
{
	struct range key = { start, start };
	struct range **node = tfind(&key, &tree, compare_starts);
	struct range *range = node ? *node : NULL;

	if (range)
		tdelete(&key, &tree, compare_starts);
	return range;
}

struct walk {
	void (*visit)(struct range range, void *argument);
	void *argument;
};

static void visit_node(const void *node, VISIT order, void *data)
{
	const struct walk *walk = data;

	if (order == postorder || order == leaf)
		walk->visit(**(struct range *const *)node, walk->argument);
}

void ranges_each(void (*visit)(struct range range, void *argument), void *argument)
{
	twalk_r(tree, visit_node, &(struct walk){ visit, argument });
}
