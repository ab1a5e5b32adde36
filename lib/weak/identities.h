/* SPDX-License-Identifier: MIT */
/* The identity hashes of objects that may move. A header has no room for one. */
#pragma once
#include "trace/reachability.h"
#include "weak/weak_list.h"

/* An entry's note is the hash. */
extern struct weak_list identities;

/* Under the heap lock. Returns 0 through fail(). The caller keeps the object from relocation. */
uint64_t identity_of(uintptr_t object);

/* As for references, and after those. */
void identities_process(const struct reachability *trace);
void identities_forward(uintptr_t (*new_address)(uintptr_t object));
void identities_settle(void);
/* On the terms of weak_list_prune. */
bool identities_drop_white(size_t *left);
