/* SPDX-License-Identifier: MIT */
/*
 * Lists from which an item leaves without a search. The item has two fields for it: `next`, and
 * `link`, which points to whatever points to the item, and is NULL while that is in no list.
 */
#pragma once
#include <stddef.h>

/* Both evaluate their arguments more than once. */

#define list_push(head, item, next, link)                   \
	do {                                                \
		(item)->link = &(head);                     \
		(item)->next = (head);                      \
		if ((item)->next)                           \
			(item)->next->link = &(item)->next; \
		(head) = (item);                            \
	} while (0)

/* The item keeps its `next`. */
#define list_remove(item, next, link)                      \
	do {                                               \
		*(item)->link = (item)->next;              \
		if ((item)->next)                          \
			(item)->next->link = (item)->link; \
		(item)->link = NULL;                       \
	} while (0)
