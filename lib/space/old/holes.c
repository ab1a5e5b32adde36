// SPDX-License-Identifier: MIT
#include "space/old/holes.h"
#include "heap/object.h"

/* Up to this size each has its own class; beyond, a class spans a power of two. */
enum { EXACT_SHIFT = 9, EXACT_CLASSES = (1 << EXACT_SHIFT) / GRANULE, QUICK_SEARCH = 4 };

static unsigned int class_of(size_t size)
{
	return size >> EXACT_SHIFT ? EXACT_CLASSES + floor_log2(size) - EXACT_SHIFT :
				     size / GRANULE;
}

static struct hole *hole_at(unsigned int class, uintptr_t address)
{
	return class >= class_of(WIDE_HOLE) ? &heap.wide_holes[(address - heap.base) / WIDE_HOLE] :
					      heap_memory(address);
}

static void prepend(struct holes *holes, unsigned int class, uintptr_t first, uintptr_t last)
{
	hole_at(class, last)->next = holes->first[class];
	if (!holes->first[class])
		holes->last[class] = last;
	holes->first[class] = first;
	holes->nonempty |= bit_mask(class);
}

void holes_add(struct holes *holes, struct range hole)
{
	unsigned int class = class_of(range_size(hole));

	if (!range_size(hole))
		return;
	hole_at(class, hole.start)->size = range_size(hole);
	prepend(holes, class, hole.start, hole.start);
	holes->bytes += range_size(hole);
}

void holes_merge(struct holes *into, const struct holes *from)
{
	for_each_set_bit(class, &from->nonempty, 0, HOLE_CLASSES)
		prepend(into, class, from->first[class], from->last[class]);
	into->bytes += from->bytes;
}

struct range holes_take(struct holes *holes, size_t size, bool thorough)
{
	unsigned int class = class_of(size);
	uintptr_t *link = &holes->first[class];

	for (size_t tries = thorough ? SIZE_MAX : QUICK_SEARCH;
	     *link && hole_at(class, *link)->size < size && --tries;)
		link = &hole_at(class, *link)->next;
	if (!*link || hole_at(class, *link)->size < size) {
		class = bitmap_next_set(&holes->nonempty, class + 1, HOLE_CLASSES);
		if (class == HOLE_CLASSES)
			return (struct range){ 0 };
		link = &holes->first[class];
	}

	struct range hole = { *link, *link + hole_at(class, *link)->size };

	*link = hole_at(class, hole.start)->next;
	if (!holes->first[class])
		holes->nonempty &= ~bit_mask(class);
	holes->bytes -= range_size(hole);
	return hole;
}
