/* SPDX-License-Identifier: MIT */
/* An ordered set of the caller's items, with no lock. Only adding and removing use malloc. */
#pragma once

struct tree {
	int (*compare)(const void *a, const void *b);
	void *root;
};

/* Returns 0, ENOMEM, or EEXIST if it holds another item that is equal. */
int tree_add(struct tree *tree, void *item);
/* Adds it in place of an equal one. Returns what is left over: that, NULL, or `item` for ENOMEM. */
void *tree_replace(struct tree *tree, void *item);
/* Both return the item that equals `key`, or NULL. */
void *tree_find(const struct tree *tree, const void *key);
void *tree_remove(struct tree *tree, const void *key);

/* In ascending order. */
void tree_each(const struct tree *tree, void (*visit)(void *item, void *argument), void *argument);
