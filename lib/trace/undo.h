/* SPDX-License-Identifier: MIT */
/*
 * An undo log, so that an evacuation can be given up when far more survives than was planned for.
 *
 * Workers note each slot with its value before they follow it. An evacuation changes no other slot,
 * and forwards no object but the target of one, so the log is enough to restore both. Work is
 * counted in bytes: those of each copy, and at least UNDO_SLOT_WORK for each slot.
 */
#pragma once
#include "base/base.h"

enum { UNDO_SLOT_WORK = 32 };

struct undo_entry {
	uintptr_t slot, value; /* the slot is packed */
};

/* One worker's. It starts zeroed. */
struct undo_writer {
	struct undo_entry *top;
	ptrdiff_t credit; /* the work that it may do before it asks again */
};

/* No evacuation gets further than this. Returns 0, or -1 through fail(). */
int undo_open(size_t most_work);

/* Empties the log. It is exhausted at this time of os_now_ns, but not before `least_work`. */
void undo_begin(size_t least_work, uint64_t deadline);
/* Once true, it stays so. Slots have then been left out, and the evacuation must be undone. */
bool undo_is_exhausted(void);

bool undo_refill(struct undo_writer *writer);

/* Returns false if the slot must not be followed. */
static force_inline bool undo_note(struct undo_writer *writer, uintptr_t slot, uintptr_t value)
{
	if (unlikely(writer->credit < UNDO_SLOT_WORK) && !undo_refill(writer))
		return false;
	writer->credit -= UNDO_SLOT_WORK;
	*writer->top++ = (struct undo_entry){ slot, value };
	return true;
}

/* The last slot's target has been copied. */
static force_inline void undo_charge(struct undo_writer *writer, size_t cell_size)
{
	writer->credit -= (ptrdiff_t)left_of(cell_size, UNDO_SLOT_WORK);
}

/* The worker has noted its last slot. */
void undo_finish(struct undo_writer *writer);

/* After all have. Each copy is left as an object without pointers, to which nothing refers. */
void undo_all(void);
