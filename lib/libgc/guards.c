// SPDX-License-Identifier: MIT
#include "libgc/guards.h"
#include "libgc/internal.h"

/* Their upper bits are those of no address. */
#define FRONT_KEY UINT64_C(0xf407c3a9d15e6b82)
#define REAR_KEY UINT64_C(0xe9b5d2c7a3f1849d)
#define FREED_KEY UINT64_C(0xd6e3b8f59c27a14b)
#define FREED_PATTERN UINT64_C(0xdeadbeefdeadbeef)

#define WORD sizeof(uintptr_t)

bool has_guards;

static struct debug_header *front_of(struct range cell)
{
	return heap_memory(cell.start);
}

static uintptr_t *word_at(uintptr_t address)
{
	return heap_memory(address);
}

static uintptr_t after_body(struct range cell, size_t size)
{
	return (uintptr_t)body_of(cell.start) + align_up(size, WORD);
}

size_t guarded_size(size_t size)
{
	return size > MAX_CELL ? SIZE_MAX :
				 sizeof(struct debug_header) + align_up(size, WORD) + WORD;
}

size_t guarded_capacity(struct range cell)
{
	return range_size(cell) - guarded_size(0);
}

void guards_begin(void)
{
	for (size_t kind = 0; kind < CELL_KINDS; kind++)
		WRITE_ONCE(cells.kinds[kind].is_cleared, true);
	GC_register_displacement(sizeof(struct debug_header));
	store_release(has_guards, true);
}

void fill_words(struct range words, uintptr_t value)
{
	for (uintptr_t at = words.start; at < words.end; at += WORD)
		WRITE_ONCE(*word_at(at), value);
}

void guards_write(struct range cell, struct debug_header header)
{
	header.guard = cell.start ^ FRONT_KEY;
	*front_of(cell) = header;
	*word_at(after_body(cell, header.size)) = *word_at(cell.end - WORD) = cell.start ^ REAR_KEY;
}

/* A mark procedure may still see the object, and would follow the pattern. */
static uintptr_t freed_pattern(struct range cell)
{
	return cell_page_of(cell.start)->scan == SCAN_BY_CLIENT ? 0 : FREED_PATTERN;
}

void guards_mark_freed(struct range cell)
{
	front_of(cell)->guard = cell.start ^ FREED_KEY;
	fill_words((struct range){ after_body(cell, 0), cell.end }, freed_pattern(cell));
}

void guards_erase(struct range cell)
{
	front_of(cell)->guard = *word_at(cell.end - WORD) = 0;
}

enum guard_state guard_state(struct range cell)
{
	if (range_size(cell) < guarded_size(0))
		return UNGUARDED;

	uintptr_t front_key = front_of(cell)->guard ^ cell.start;

	if (front_key == FREED_KEY)
		return GUARDED_AND_FREED;
	if (front_key == FRONT_KEY || *word_at(cell.end - WORD) == (cell.start ^ REAR_KEY))
		return GUARDED;
	return UNGUARDED;
}

static uintptr_t find_write_after_free(struct range cell)
{
	const uintptr_t pattern = freed_pattern(cell);

	for (uintptr_t at = after_body(cell, 0); at < cell.end; at += WORD)
		if (*word_at(at) != pattern)
			return at;
	return 0;
}

uintptr_t guards_find_overwrite(struct range cell)
{
	const struct debug_header *header = front_of(cell);
	const uintptr_t rear = cell.start ^ REAR_KEY;
	size_t size = READ_ONCE(header->size);

	if (guard_state(cell) == GUARDED_AND_FREED)
		return find_write_after_free(cell);
	if (size > guarded_capacity(cell))
		return cell.start + offsetof(struct debug_header, size);
	if (header->guard != (cell.start ^ FRONT_KEY))
		return cell.start + offsetof(struct debug_header, guard);
	if (*word_at(after_body(cell, size)) != rear)
		return after_body(cell, size);
	return *word_at(cell.end - WORD) != rear ? cell.end - WORD : 0;
}
