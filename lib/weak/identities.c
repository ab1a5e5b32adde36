// SPDX-License-Identifier: MIT
#include "weak/identities.h"

struct notes identities;

static uint64_t last_serial;

uint64_t identity_of(uintptr_t object)
{
	const struct region *region = region_of(object);

	if (region->kind == REGION_LARGE || region->holds & HOLDS_FIXED)
		return scramble(object);

	const struct weak_entry *entry = notes_find(&identities, object);

	if (entry)
		return entry->note;

	/* Odd, so that it is no object's address. */
	uint64_t hash = scramble(2 * last_serial++ + 1);

	return notes_add(&identities, object, hash) ? 0 : hash;
}
