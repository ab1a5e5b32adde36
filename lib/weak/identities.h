/* SPDX-License-Identifier: MIT */
/* The identity hashes of objects that may move. A header has no room for one. */
#pragma once
#include "weak/notes.h"

/* An entry's note is the hash. */
extern struct notes identities;

/* Under the heap lock. Returns 0 through fail(). The caller keeps the object from relocation. */
uint64_t identity_of(uintptr_t object);
