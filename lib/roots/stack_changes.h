/* SPDX-License-Identifier: MIT */
/*
 * Which parts of a deep stack have changed: by cards where it can have them, or else by comparison
 * with a copy. Callers hold ranges_lock.
 */
#pragma once
#include "barrier/page_watch.h"
#include "os/array.h"

/* At first all zero, but for `end`. */
struct stack_changes {
	uintptr_t end; /* of the frames, of a fiber or an attached thread */
	struct page_watch watch;
	bool uses_cards; /* or else the copy */
	uint64_t next_try; /* no watch is started before this roots_epoch */
	struct range bounds; /* with the copy: a cache must keep what points there */
	ARRAY_OF(char[OS_PAGE_SIZE]) copy; /* from the last page inwards */
};

typedef void change_visitor(struct range changed, void *argument);

/*
 * Both take live pages, always with the same end, and report those that have changed since either
 * was last given them. Pages that the last call was not given may go unreported.
 *
 * A harvest reports every write. It returns false if there are no cards: compare then.
 */
bool stack_changes_harvest(struct stack_changes *changes, struct range pages, change_visitor *visit,
			   void *argument);
/* In a pause. It misses a write that changes no byte. Returns false for want of memory. */
bool stack_changes_compare(struct stack_changes *changes, struct range pages, change_visitor *visit,
			   void *argument);
/*
 * After reading `memory`: whether it has changed since that call in a way that the next could miss.
 * The kernel may write for a parked thread, which may then put the old bytes back.
 */
bool stack_changes_missed(const struct stack_changes *changes, struct range memory);

/* Whether it was refused them, and will not ask again yet. */
bool stack_changes_lacks_cards(const struct stack_changes *changes);

void stack_changes_close(struct stack_changes *changes);
