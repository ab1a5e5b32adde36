// SPDX-License-Identifier: MIT
#include "barrier/page_set.h"

#include "os/os.h"

#include <errno.h>

enum { FAN_OUT = 512 };

static size_t bits_above(size_t bits)
{
	return align_up(bits, FAN_OUT) / FAN_OUT;
}

int page_set_init(struct page_set *set, struct reservation *memory)
{
	size_t span = OS_PAGE_SIZE;

	*set = (struct page_set){ .memory = memory };
	for (int level = 0; level < PAGE_SET_LEVELS; level++, span *= FAN_OUT) {
		set->levels[level] = side_table_open(memory, 1, span);
		if (!set->levels[level]) {
			page_set_destroy(set);
			return fail(ENOMEM, "no address space for a set of pages");
		}
	}
	return 0;
}

void page_set_destroy(struct page_set *set)
{
	for (int level = 0; set->memory && level < PAGE_SET_LEVELS; level++)
		side_table_close(set->memory, set->levels[level]);
	*set = (struct page_set){ 0 };
}

void page_set_add(struct page_set *set, size_t from, size_t to)
{
	if (from >= to)
		return;
	set->count += to - from - bitmap_count(set->levels[0], from, to);
	for (int level = 0; level < PAGE_SET_LEVELS; level++) {
		bitmap_set_range(set->levels[level], from, to);
		from /= FAN_OUT;
		to = bits_above(to);
	}
}

static bool group_is_empty(const uint64_t *bits, size_t group)
{
	return !bitmap_count(bits, group * FAN_OUT, (group + 1) * FAN_OUT);
}

void page_set_remove(struct page_set *set, size_t from, size_t to)
{
	set->count -= bitmap_count(set->levels[0], from, to);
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

size_t page_set_next(const struct page_set *set, size_t from, size_t to)
{
	return next_in_level(set, 0, from, to);
}
