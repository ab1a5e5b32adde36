// SPDX-License-Identifier: MIT
#include "trace/undo.h"
#include "heap/slots.h"
#include "os/os.h"

#include <errno.h>

enum { CHUNK_WORK = 16 * KIB };

/* One worker's entries, up to one with no slot. */
struct chunk {
	struct undo_entry entries[CHUNK_WORK / UNDO_SLOT_WORK + 1];
};

static struct {
	struct chunk *chunks; /* not static data, which is a root */
	size_t least_work, most_work;
	uint64_t deadline;
	size_t work, chunks_used;
	bool is_exhausted;
} undo;

int undo_open(size_t most_work)
{
	os_unmap(undo.chunks, undo.most_work / CHUNK_WORK * sizeof(*undo.chunks));
	undo.most_work = align_up(most_work, CHUNK_WORK);
	undo.chunks = os_map(undo.most_work / CHUNK_WORK * sizeof(*undo.chunks));
	return undo.chunks ? 0 : fail(ENOMEM, "no memory for the undo log");
}

void undo_begin(size_t least_work, uint64_t deadline)
{
	undo.least_work = least_work;
	undo.deadline = deadline;
	undo.work = undo.chunks_used = 0;
	undo.is_exhausted = false;
}

bool undo_is_exhausted(void)
{
	return READ_ONCE(undo.is_exhausted);
}

void undo_finish(struct undo_writer *writer)
{
	if (writer->top)
		writer->top->slot = 0;
}

bool undo_refill(struct undo_writer *writer)
{
	if (undo_is_exhausted())
		return false;

	/* Each chunk costs all of its work at least, so the chunks cannot run out first. */
	size_t debt = writer->credit < 0 ? -writer->credit : 0;
	size_t work = __atomic_add_fetch(&undo.work, CHUNK_WORK + debt, __ATOMIC_RELAXED);

	if (work > undo.most_work || (work > undo.least_work && os_now_ns() > undo.deadline)) {
		WRITE_ONCE(undo.is_exhausted, true);
		return false;
	}
	undo_finish(writer);
	writer->top =
		undo.chunks[__atomic_fetch_add(&undo.chunks_used, 1, __ATOMIC_RELAXED)].entries;
	writer->credit = CHUNK_WORK;
	return true;
}

/* In any order: a slot that was noted twice had the same value both times. */
static void restore(struct undo_entry entry)
{
	uint64_t *header = header_of(address_of(entry.value));
	uintptr_t slot = packed_slot(entry.slot);
	enum slot_width width = packed_width(entry.slot);

	if (slot_load(slot, width) != entry.value)
		slot_store(slot, width, entry.value);
	if (*header & HEADER_FORWARDED) {
		uint64_t *of_copy = header_of(*header - HEADER_FORWARDED);

		*header = *of_copy;
		*of_copy = header_with_cell_size(HEADER_BYTES, header_cell_size(*header));
	}
}

void undo_all(void)
{
	for (size_t i = 0; i < undo.chunks_used; i++)
		for (const struct undo_entry *entry = undo.chunks[i].entries; entry->slot; entry++)
			restore(*entry);
}
