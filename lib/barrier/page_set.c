// SPDX-License-Identifier: MIT
#include "barrier/backend.h"

enum { FAN_OUT = 512 };

static size_t bits_above(size_t bits)
{
	return align_up(bits, FAN_OUT) / FAN_OUT;
}

static size_t bit_of(const struct page_set *set, uintptr_t address)
{
	return (address - set->base) >> OS_PAGE_SHIFT;
}

int page_set_open(struct page_set *set, pgc_barrier *barrier)
{
	size_t span = OS_PAGE_SIZE;

	set->base = barrier->base;
	for (int level = 0; level < PAGE_SET_LEVELS; level++, span *= FAN_OUT) {
		set->levels[level] = barrier_table(barrier, 1, span);
		if (!set->levels[level])
			return fail(ENOMEM, "no address space for a set of pages");
	}
	return 0;
}

void page_set_add(struct page_set *set, struct range pages)
{
	size_t from = bit_of(set, pages.start), to = bit_of(set, pages.end);

	WRITE_ONCE(set->count, set->count + to - from - bitmap_count(set->levels[0], from, to));
	for (int level = 0; level < PAGE_SET_LEVELS && from < to; level++) {
		bitmap_set_range(set->levels[level], from, to);
		from /= FAN_OUT;
		to = bits_above(to);
	}
}

static bool group_is_empty(const uint64_t *bits, size_t group)
{
	return !bitmap_count(bits, group * FAN_OUT, (group + 1) * FAN_OUT);
}

void page_set_remove(struct page_set *set, struct range pages)
{
	size_t from = bit_of(set, pages.start), to = bit_of(set, pages.end);

	WRITE_ONCE(set->count, set->count - bitmap_count(set->levels[0], from, to));
	for (int level = 0; level < PAGE_SET_LEVELS && from < to; level++) {
		uint64_t *bits = set->levels[level];

		bitmap_clear_range(bits, from, to);
		/* Only the groups at the two ends can have members left. */
		from = from / FAN_OUT + !group_is_empty(bits, from / FAN_OUT);
		to = bits_above(to) - !group_is_empty(bits, bits_above(to) - 1);
	}
}

static size_t next_in_level(const struct page_set *set, int level, size_t from, size_t to)
{
	if (level == PAGE_SET_LEVELS - 1)
		return bitmap_next_set(set->levels[level], from, to);
	while (from < to) {
		size_t group = next_in_level(set, level + 1, from / FAN_OUT, bits_above(to));
		size_t end = min_size((group + 1) * FAN_OUT, to);

		from = bitmap_next_set(set->levels[level], max_size(from, group * FAN_OUT), end);
		if (from < end)
			return from;
	}
	return to;
}

uintptr_t page_set_next(const struct page_set *set, uintptr_t from, uintptr_t to)
{
	return set->base + next_in_level(set, 0, bit_of(set, from), bit_of(set, to)) * OS_PAGE_SIZE;
}

struct range page_set_next_run(const struct page_set *set, uintptr_t from, uintptr_t to)
{
	uintptr_t first = page_set_next(set, from, to);
	size_t end = bitmap_next_clear(set->levels[0], bit_of(set, first), bit_of(set, to));

	return (struct range){ first, set->base + end * OS_PAGE_SIZE };
}
