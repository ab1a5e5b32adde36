// SPDX-License-Identifier: MIT
#include "trace/ambiguous.h"
#include "heap/cards.h"
#include "heap/object.h"
#include "heap/regions.h"

struct card_visit {
	struct range card;
	struct root_visitor *visitor;
};

static void scan_part(uintptr_t object, void *argument)
{
	const struct card_visit *visit = argument;
	uintptr_t end = min_size(object + object_size(object, *header_of(object)), visit->card.end);

	for (uintptr_t word = max_size(object, visit->card.start); word < end;
	     word += sizeof(word)) {
		uintptr_t address = address_of(*heap_word(word));

		if (!range_contains(visit->visitor->bounds, address))
			continue;

		const struct region *region = region_of(address);

		if (!(region->kind == REGION_LARGE_TAIL ? region->head : region)->collected)
			continue;
		visit->visitor->visit(visit->visitor, (struct range){ address - 1, address });
		card_remember(word);
	}
}

bool ambiguous_dirty_words(struct root_visitor *visitor)
{
	for_each_region(region, OLD_KINDS) {
		struct range range = region_range(region);

		if (!(region->holds & HOLDS_AMBIGUOUS))
			continue;
		for_each_set_bit(card, cards.dirty, card_of(range.start), card_of(range.end)) {
			uintptr_t start = heap.base + (card << cards.shift);
			struct card_visit visit = { { start, start + ((size_t)1 << cards.shift) },
						    visitor };

			objects_overlapping(visit.card, OLD_KINDS, scan_part, &visit);
		}
	}
	return true;
}
