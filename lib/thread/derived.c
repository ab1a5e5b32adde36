// SPDX-License-Identifier: MIT
#include "thread/derived.h"

enum { SLACK = 256 };

static void report(uintptr_t value, struct root_visitor *visitor)
{
	if (value + SLACK - visitor->bounds.start <= range_size(visitor->bounds) + SLACK)
		visitor->visit(visitor, (struct range){ value - 1, value + SLACK + 1 });
}

void derived_prepare(void)
{
}

bool derived_scan(const struct context *context, const struct range *stacks, size_t stack_count,
		  struct root_visitor *visitor)
{
	(void)stacks;
	(void)stack_count;
	for (int i = 0; i < CONTEXT_REGISTERS; i++) {
		uintptr_t a = context->registers[i];

		report(a, visitor);
		for (int j = 0; j < CONTEXT_REGISTERS; j++) {
			uintptr_t b = context->registers[j];

			for (int scale = 1; b && scale <= 8; scale *= 2)
				report(a + b * scale, visitor);
			if (b)
				report(a - b, visitor);
		}
	}
	return true;
}
