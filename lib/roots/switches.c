// SPDX-License-Identifier: MIT
#include "roots/switches.h"

#include "roots/hidden/unwind.h"
#include "roots/scan.h"

/* Its bits above the address are no pointer's, and those within lead far from the stack. */
#define SEAL GOLDEN_RATIO

/*
 * Some libraries only start a fiber with swapcontext, and come back by longjmp. Their records
 * describe frames that are gone.
 */
static bool has_any_returned;

void switch_seal(struct switch_record *record, const void *return_address)
{
	record->return_address = (uintptr_t)return_address;
	store_release(record->seal, (uintptr_t)record ^ SEAL);
}

__attribute__((used)) void switch_unseal(struct switch_record *record)
{
	WRITE_ONCE(record->seal, 0);
	if (!READ_ONCE(has_any_returned))
		WRITE_ONCE(has_any_returned, true);
}

/* Later frames may have passed over a record that was left behind, and missed its seal. */
reads_any_memory static bool is_intact(const struct switch_record *record, struct range stack)
{
	const struct context *context = &record->context;
	struct context caller;
	struct frame frame;

	return is_parked(context) && !context->interrupted &&
	       unwind_step(context, (struct stacks){ &stack, 1 }, &frame, &caller) ==
		       UNWIND_STEPPED &&
	       caller.pc == record->return_address;
}

reads_any_memory const struct context *switch_next(struct range stack,
						   const struct context *previous)
{
	uintptr_t at = previous ? (uintptr_t)previous : align_up(stack.start, sizeof(at));

	if (!READ_ONCE(has_any_returned))
		return NULL;
	for (; at + sizeof(struct switch_record) <= stack.end; at += sizeof(at)) {
		const struct switch_record *record = (const struct switch_record *)at;

		if (unlikely(record->seal == (at ^ SEAL)) && is_intact(record, stack))
			return &record->context;
	}
	return NULL;
}
