// SPDX-License-Identifier: MIT
/* A treap, whose priorities are hashes of the nodes' addresses. */
#include "base/tree.h"

int compare_keys(const void *a, const void *b)
{
	const struct tree_node *first = a, *second = b;

	return compare_words(*(const uintptr_t *)(first + 1), *(const uintptr_t *)(second + 1));
}

static uint64_t priority(const struct tree_node *node)
{
	return scramble((uintptr_t)node);
}

/* The link that leads to the item that equals `key`, or would. */
static struct tree_node **link_to(struct tree *tree, const void *key)
{
	struct tree_node **link = &tree->root;

	for (int order; *link && (order = tree->compare(key, *link));)
		link = order < 0 ? &(*link)->left : &(*link)->right;
	return link;
}

void *tree_find(struct tree *tree, const void *key)
{
	return *link_to(tree, key);
}

bool tree_add(struct tree *tree, void *item)
{
	struct tree_node *node = item, **link = &tree->root;
	struct tree_node **lower = &node->left, **higher = &node->right;

	if (tree_find(tree, item))
		return false;
	while (*link && priority(*link) > priority(node))
		link = tree->compare(item, *link) < 0 ? &(*link)->left : &(*link)->right;
	/* What hung there is split between the node's two sides. */
	for (struct tree_node *rest = *link; rest;) {
		if (tree->compare(rest, item) < 0) {
			*lower = rest;
			rest = *(lower = &rest->right);
		} else {
			*higher = rest;
			rest = *(higher = &rest->left);
		}
	}
	*lower = *higher = NULL;
	*link = node;
	return true;
}

void *tree_remove(struct tree *tree, const void *key)
{
	struct tree_node **link = link_to(tree, key), *node = *link;

	if (!node)
		return NULL;

	struct tree_node *lower = node->left, *higher = node->right;

	while (lower && higher) {
		if (priority(lower) > priority(higher)) {
			*link = lower;
			lower = *(link = &lower->right);
		} else {
			*link = higher;
			higher = *(link = &higher->left);
		}
	}
	*link = lower ? lower : higher;
	return node;
}

static void walk(struct tree_node *node, void (*visit)(void *item, void *argument), void *argument)
{
	for (struct tree_node *next; node; node = next) {
		next = node->right;
		walk(node->left, visit, argument);
		visit(node, argument);
	}
}

void tree_each(const struct tree *tree, void (*visit)(void *item, void *argument), void *argument)
{
	walk(tree->root, visit, argument);
}
