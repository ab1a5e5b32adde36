/* SPDX-License-Identifier: MIT */
/* What refers to objects without keeping them alive: references, identities, samples, loaders. */
#pragma once
#include "heap/metaspace.h"
#include "trace/reachability.h"

/* Under the heap lock. Returns 0, or -1 through fail(). */
int weak_add_loader(struct loader *loader);

/* As weak_list_prune: retires the loaders whose objects a cycle has removed, but not yet swept. */
bool weak_unload_removed(size_t *left);

/* Each trace calls this when the strong pointers have been followed. It is one or two phases. */
void weak_process(const struct reachability *trace, bool unloads);
/* A compaction calls this between its plan and its move. */
void weak_forward(uintptr_t (*new_address)(uintptr_t object));
/* Call when the regions have their new kinds. */
void weak_settle(void);

/*
 * Relocation moves no object that a reference or an identity names. The first reports those of the
 * young entries, in the pause that chooses the set. The second follows in slices, and returns false
 * if it had to yield. Whoever adds an entry later holds its objects.
 */
void weak_hold_young(void (*hold)(uintptr_t object));
bool weak_hold_old(bool restart, void (*hold)(uintptr_t object));
