/* SPDX-License-Identifier: MIT */
/*
 * An ordered set of the caller's items, with no lock. Each item begins with a node. Unlike tsearch
 * it calls no malloc, which may be the program's and take a lock that a pause needs.
 */
#pragma once
#include "base/base.h"

struct tree_node {
	struct tree_node *left, *right;
};

struct tree {
	int (*compare)(const void *a, const void *b);
	struct tree_node *root;
};

static inline int compare_words(uintptr_t a, uintptr_t b)
{
	return (a > b) - (a < b);
}

/* For a tree whose items have their key in the word after the node. */
int compare_keys(const void *a, const void *b);

/* Returns false if it holds an equal item. */
bool tree_add(struct tree *tree, void *item);
/* Both return the item that equals `key`, or NULL. */
void *tree_find(struct tree *tree, const void *key);
void *tree_remove(struct tree *tree, const void *key);

/* In ascending order. `visit` may free its item, if the tree is then thrown away. */
void tree_each(const struct tree *tree, void (*visit)(void *item, void *argument), void *argument);
