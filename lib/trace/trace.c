// SPDX-License-Identifier: MIT
#include "trace/trace.h"
#include "base/options.h"

struct pinner {
	struct root_visitor visitor;
	struct gray *gray;
	unsigned int kinds;
	void (*pin)(uintptr_t object, void *gray);
};

static void pin_range(struct root_visitor *visitor, struct range range)
{
	struct pinner *pinner = (struct pinner *)visitor;

	objects_overlapping(range, pinner->kinds, pinner->pin, pinner->gray);
}

bool trace_roots(root_source *roots, struct gray *gray, unsigned int kinds,
		 void (*pin)(uintptr_t object, void *gray))
{
	struct pinner pinner = { { gray->wanted, pin_range }, gray, kinds, pin };

	return roots(&pinner.visitor) && options.moving;
}
