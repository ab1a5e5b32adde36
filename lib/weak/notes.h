/* SPDX-License-Identifier: MIT */
/*
 * A word for each of some objects. It follows its object, and does not keep it alive. The entries
 * are a weak list, on whose terms they change; all zero, there are none.
 */
#pragma once
#include "trace/reachability.h"
#include "weak/weak_list.h"

/* Open addressing. A place holds an entry's index plus 1. */
struct note_index {
	uint32_t *places;
	size_t bytes; /* enough for the whole list, so that a look-up cannot fail */
	unsigned int bits; /* 0 if it is stale */
	size_t end; /* the entries up to here are in it */
};

struct notes {
	struct weak_list list; /* first, so that it leads here */
	struct note_index old_index, young_index;
	size_t removed; /* since notes_remove last closed the gaps */
};

/* Under the heap lock. The first may return NULL; the second returns 0, or -1 through fail(). */
struct weak_entry *notes_find(struct notes *notes, uintptr_t object);
int notes_add(struct notes *notes, uintptr_t object, uint64_t note);
/* Only where nothing moves. The entry may stay for a while, with 0 as its object. */
void notes_remove(struct notes *notes, struct weak_entry *entry);
/* Under the heap lock, outside slices. */
void notes_clear(struct notes *notes);

/* As for references, and after those. */
void notes_process(struct notes *notes, const struct reachability *trace);
void notes_forward(struct notes *notes, uintptr_t (*new_address)(uintptr_t object));
void notes_settle(struct notes *notes, bool (*is_young)(uintptr_t object));
/* In a pause that goes on to notes_settle: all entries count as young. */
void notes_unsettle(struct notes *notes);
/* On the terms of weak_list_prune. */
bool notes_drop_white(struct notes *notes, size_t *left);
