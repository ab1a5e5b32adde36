// SPDX-License-Identifier: MIT
#include "trace/trace.h"
#include "base/options.h"

struct pinner {
	struct root_visitor visitor;
	struct gray *gray;
	unsigned int kinds;
	object_pinner *pin, *pin_inferred;
};

static void pin_range(struct root_visitor *visitor, struct range range)
{
	struct pinner *pinner = (struct pinner *)visitor;
	object_pinner *pin = visitor->is_inferring ? pinner->pin_inferred : pinner->pin;

	if (pin)
		objects_overlapping(range, pinner->kinds, pin, pinner->gray);
}

bool trace_roots(root_source *roots, struct gray *gray, unsigned int kinds, object_pinner *pin,
		 object_pinner *pin_inferred)
{
	struct pinner pinner = {
		{ .bounds = gray->wanted, .visit = pin_range }, gray, kinds, pin, pin_inferred
	};

	return roots(&pinner.visitor) && options.moving;
}
