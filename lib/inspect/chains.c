// SPDX-License-Identifier: MIT
#include "inspect/chains.h"

#include <string.h>

/* Beyond this, paths are too varied to have much in common. */
enum { MAX_KEYS = 1 << 20 };

#define ROOT_KEY (UINT64_C(1) << 63)

static uint64_t key_of(uint32_t parent, uint32_t row, bool follows_gap)
{
	return ((uint64_t)parent << 32 | row) << 1 | follows_gap;
}

/* Where the key's step is kept, which is NO_STEP at first. NULL if there is no memory. */
static uint32_t *place_of(struct chains *chains, uint64_t key)
{
	size_t number = number_of(&chains->keys, key);

	if (number == chains->step_by_number.count)
		(void)array_append(chains->step_by_number, NO_STEP);
	return number < chains->step_by_number.count ? &chains->step_by_number.items[number] : NULL;
}

static uint32_t add_step(struct chains *chains, uint32_t parent, uint32_t row, bool follows_gap)
{
	uint32_t index = chains->steps.count;
	struct step step = { .parent = parent,
			     .row = row,
			     .loop_row = NO_ROW,
			     .follows_gap = follows_gap,
			     .root = index };

	if (parent != NO_STEP) {
		step.root = chains->steps.items[parent].root;
		step.depth = chains->steps.items[parent].depth + 1;
	}
	return array_append(chains->steps, step) ? index : NO_STEP;
}

uint32_t chains_add_root(struct chains *chains, uint64_t which, const struct root_group *words)
{
	uint64_t key = address_of(which) << 8 | words->kind << 2 | (words->is_inferred != 0) << 1 |
		       (words->is_past_end != 0);
	uint32_t *place = place_of(chains, key | ROOT_KEY);

	if (place && *place != NO_STEP)
		chains->roots.items[chains->steps.items[*place].row].words += words->words;
	else if (place && array_append(chains->roots, *words))
		*place = add_step(chains, NO_STEP, chains->roots.count - 1, false);
	return place ? *place : NO_STEP;
}

uint32_t chains_child(struct chains *chains, uint32_t parent, uint32_t row, bool follows_gap)
{
	uint32_t *place = place_of(chains, key_of(parent, row, follows_gap));

	if (place && *place == NO_STEP)
		*place = add_step(chains, parent, row, follows_gap);
	return place ? *place : NO_STEP;
}

/* Where the path has made the same move before. A row alone may come twice, as arrays do. */
static uint32_t find_loop(const struct step *steps, uint32_t holder, uint32_t row)
{
	for (uint32_t at = holder; steps[at].depth > 1; at = steps[at].parent)
		if (steps[at].row == row && steps[steps[at].parent].row == steps[holder].row)
			return at;
	return NO_STEP;
}

uint32_t chains_next(struct chains *chains, uint32_t holder, uint32_t row, bool is_sought)
{
	struct step *steps = chains->steps.items, *from = &steps[holder];

	if (from->depth && from->row == row)
		return holder;
	if (from->follows_gap && is_sought)
		return chains_child(chains, holder, row, false);
	if (from->follows_gap || (from->depth && steps[from->parent].follows_gap) ||
	    from->depth == MAX_CHAIN_DEPTH)
		return chains_child(chains, from->root, row, true);

	uint64_t key = key_of(holder, row, false);

	if (from->depth && chains->keys.count >= MAX_KEYS && !numbering_has(&chains->keys, key))
		return chains_child(chains, from->root, row, true);

	uint32_t *place = place_of(chains, key);

	if (!place || *place != NO_STEP)
		return place ? *place : NO_STEP;
	*place = find_loop(steps, holder, row);
	if (*place != NO_STEP)
		steps[*place].loop_row = from->row;
	else
		*place = add_step(chains, holder, row, false);
	return *place;
}

void chains_free(struct chains *chains)
{
	array_free(chains->steps);
	array_free(chains->roots);
	numbering_free(&chains->keys);
	array_free(chains->step_by_number);
}

static void add_offset(struct links *links, size_t offset)
{
	size_t count = links->offset_count, at = 0;

	if (count > MAX_OFFSETS)
		return;
	while (at < count && links->offsets[at] < offset)
		at++;
	if (at < count && links->offsets[at] == offset)
		return;
	if (count == MAX_OFFSETS || offset > UINT32_MAX) {
		links->offset_count = MAX_OFFSETS + 1;
		return;
	}
	memmove(&links->offsets[at + 1], &links->offsets[at], (count - at) * sizeof(uint32_t));
	links->offsets[at] = offset;
	links->offset_count++;
}

void links_add(struct links *links, enum pgc_link kind, size_t offset)
{
	links->kinds |= 1 << kind;
	if (kind == PGC_LINK_SLOT)
		add_offset(links, offset);
}

void links_merge(struct links *into, const struct links *from)
{
	into->kinds |= from->kinds;
	if (from->offset_count > MAX_OFFSETS)
		into->offset_count = MAX_OFFSETS + 1;
	for (size_t i = 0; i < min_size(from->offset_count, MAX_OFFSETS); i++)
		add_offset(into, from->offsets[i]);
}
