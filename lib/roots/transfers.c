// SPDX-License-Identifier: MIT
/* What must not move while the kernel works for a thread that is parked in a call. */
#include "heap/model.h"
#include "roots/scan.h"
#include "thread/waits.h"

/* Old requests of ioctl do not state their size. Their structs are smaller than this. */
enum { UNSIZED_REQUEST = 256 };

/* To update a slot could undo the kernel's store, so what the slots hold must stay in place. */
static void pin_referents(uintptr_t object, void *argument)
{
	const struct transfer_walk *walk = argument;
	uintptr_t end = min_size(walk->buffer.end, object + object_model->size(object));

	if (header_has_pointers(object_model->header(object)))
		scan_words((struct range){ align_down(walk->buffer.start, SLOT_SIZE),
					   align_up(end, SLOT_SIZE) },
			   walk->argument);
}

/* The kernel copied the buffer's address as the call began, and would not see it updated. */
static void pin_outgoing(struct transfer_walk *walk)
{
	scan_values(&(uintptr_t){ walk->buffer.start }, 1, walk->argument);
}

static void pin_incoming(struct transfer_walk *walk)
{
	uintptr_t start = walk->buffer.start;

	pin_outgoing(walk);
	object_model->each_held((struct range){ start, start + 1 }, false, pin_referents, walk);
}

static void walk_if_moving(struct transfer_walk *walk, const struct transfer *transfer)
{
	size_t least = transfer->form == TRANSFER_REQUEST ? UNSIZED_REQUEST : 0;

	if (object_model && object_model->can_move)
		transfer_walk(walk, transfer, max_size(transfer->count, least));
}

void scan_transfer(const struct transfer *transfer, struct root_visitor *visitor)
{
	walk_if_moving(&(struct transfer_walk){ transfer->is_incoming ? pin_incoming : pin_outgoing,
						visitor, .bytes_left = SIZE_MAX },
		       transfer);
}

static void note_slots(uintptr_t object, void *has_slots)
{
	*(bool *)has_slots |= header_has_pointers(object_model->header(object));
}

static void find_slots(struct transfer_walk *walk)
{
	uintptr_t start = walk->buffer.start;

	object_model->each_held((struct range){ start, start + 1 }, false, note_slots,
				walk->argument);
}

bool transfer_reads_slots(const struct transfer *transfer)
{
	bool has_slots = false;

	if (transfer->is_incoming)
		walk_if_moving(
			&(struct transfer_walk){ find_slots, &has_slots, .bytes_left = SIZE_MAX },
			transfer);
	return has_slots;
}
