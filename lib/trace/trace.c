// SPDX-License-Identifier: MIT
#include "trace/trace.h"

struct pinner {
	struct root_visitor visitor;
	struct gray *gray;
	unsigned int kinds;
	object_visitor *pin, *pin_inferred;
};

static void pin_with(object_visitor *pin, uintptr_t object, struct pinner *pinner)
{
	/* It may still be young after this pause. */
	pinner->visitor.wants_again |= region_of(object)->collected;
	pin(object, pinner->gray);
}

static void pin_plainly(uintptr_t object, void *pinner)
{
	pin_with(((struct pinner *)pinner)->pin, object, pinner);
}

static void pin_as_inferred(uintptr_t object, void *pinner)
{
	pin_with(((struct pinner *)pinner)->pin_inferred, object, pinner);
}

static void pin_range(struct root_visitor *visitor, struct range range)
{
	struct pinner *pinner = (struct pinner *)visitor;

	/* A word that points to a header is the end of the object before, or a hidden pointer. */
	if (!visitor->is_inferring && range.end % GRANULE == HEADER_SIZE + 1 &&
	    range_size(range) > 1) {
		range.end--;
		if (pinner->pin_inferred)
			objects_overlapping((struct range){ range.end, range.end + 1 },
					    pinner->kinds, pin_as_inferred, pinner);
	}
	if (!visitor->is_inferring)
		objects_overlapping(range, pinner->kinds, pin_plainly, pinner);
	else if (pinner->pin_inferred)
		objects_overlapping(range, pinner->kinds, pin_as_inferred, pinner);
}

bool trace_roots(root_source *roots, struct gray *gray, unsigned int kinds, object_visitor *pin,
		 object_visitor *pin_inferred)
{
	struct pinner pinner = {
		{ .bounds = gray->wanted, .visit = pin_range }, gray, kinds, pin, pin_inferred
	};

	return roots(&pinner.visitor);
}

void trace_counts_add(struct trace_counts *sum, const struct trace_counts *part)
{
	__atomic_fetch_add(&sum->cards_scanned, part->cards_scanned, __ATOMIC_RELAXED);
	__atomic_fetch_add(&sum->cards_with_pointers, part->cards_with_pointers, __ATOMIC_RELAXED);
	__atomic_fetch_add(&sum->repeated_cards, part->repeated_cards, __ATOMIC_RELAXED);
	__atomic_fetch_add(&sum->busy_cards, part->busy_cards, __ATOMIC_RELAXED);
	__atomic_fetch_add(&sum->work_ns, part->work_ns, __ATOMIC_RELAXED);
	__atomic_fetch_add(&sum->card_work_ns, part->card_work_ns, __ATOMIC_RELAXED);
}
