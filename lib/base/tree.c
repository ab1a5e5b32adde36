// SPDX-License-Identifier: MIT
#include "base/tree.h"

#include <errno.h>
#include <search.h>
#include <stddef.h>

int tree_add(struct tree *tree, void *item)
{
	void **node = tsearch(item, &tree->root, tree->compare);

	if (!node)
		return ENOMEM;
	return *node == item ? 0 : EEXIST;
}

void *tree_replace(struct tree *tree, void *item)
{
	void **node = tsearch(item, &tree->root, tree->compare);

	if (!node)
		return item;

	void *former = *node;

	*node = item;
	return former == item ? NULL : former;
}

void *tree_find(const struct tree *tree, const void *key)
{
	void **node = tfind(key, &tree->root, tree->compare);

	return node ? *node : NULL;
}

void *tree_remove(struct tree *tree, const void *key)
{
	void *item = tree_find(tree, key);

	if (item)
		tdelete(key, &tree->root, tree->compare);
	return item;
}

struct walk {
	void (*visit)(void *item, void *argument);
	void *argument;
};

static void visit_node(const void *node, VISIT order, void *data)
{
	const struct walk *walk = data;

	/* In this interface, postorder means between the two children. */
	if (order == postorder || order == leaf)
		walk->visit(*(void *const *)node, walk->argument);
}

void tree_each(const struct tree *tree, void (*visit)(void *item, void *argument), void *argument)
{
	twalk_r(tree->root, visit_node, &(struct walk){ visit, argument });
}
