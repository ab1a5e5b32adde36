// SPDX-License-Identifier: MIT
#include "os/numbering.h"

#include "os/os.h"

enum { FIRST_BITS = 8 };

static size_t capacity_of(const struct numbering *numbering)
{
	return numbering->slots ? (size_t)1 << numbering->bits : 0;
}

/* The key's slot, or the empty one that it would take. */
static struct numbered *slot_for(const struct numbering *numbering, uint64_t key)
{
	size_t at = hash_word(key, numbering->bits);

	while (numbering->slots[at].number_plus_1 && numbering->slots[at].key != key)
		at = (at + 1) & (capacity_of(numbering) - 1);
	return &numbering->slots[at];
}

static bool grow(struct numbering *numbering)
{
	unsigned int bits = numbering->slots ? numbering->bits + 1 : FIRST_BITS;
	struct numbering larger = { os_map(sizeof(struct numbered) << bits), numbering->count,
				    bits };

	if (!larger.slots)
		return false;
	for (size_t i = 0; i < capacity_of(numbering); i++)
		if (numbering->slots[i].number_plus_1)
			*slot_for(&larger, numbering->slots[i].key) = numbering->slots[i];
	numbering_free(numbering);
	*numbering = larger;
	return true;
}

size_t number_of(struct numbering *numbering, uint64_t key)
{
	if (2 * numbering->count >= capacity_of(numbering) && !grow(numbering))
		return NO_NUMBER;

	struct numbered *slot = slot_for(numbering, key);

	if (!slot->number_plus_1)
		*slot = (struct numbered){ key, ++numbering->count };
	return slot->number_plus_1 - 1;
}

bool numbering_has(const struct numbering *numbering, uint64_t key)
{
	return numbering->slots && slot_for(numbering, key)->number_plus_1;
}

void numbering_free(struct numbering *numbering)
{
	os_unmap(numbering->slots, capacity_of(numbering) * sizeof(struct numbered));
	*numbering = (struct numbering){ 0 };
}
