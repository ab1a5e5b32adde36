// SPDX-License-Identifier: MIT
/*
 * Brings a page up to date. That reads only the batch and the movers' old cells, which no thread
 * can reach any more, so pages can be repaired in any order, and without a lock.
 */
#include "event/event.h"
#include "heap/slots.h"
#include "os/os.h"
#include "concurrent/batch.h"
#include "concurrent/relocate.h"

#include <string.h>

/* Adjacent pages are restored in one call. A waiter for another page waits for so many more. */
enum { LONGEST_RUN = 8 };

static uint64_t post_pause_ns;

/* `distance` leads from a slot of the old cell to its copy. */
static force_inline void update_copy(uintptr_t slot, void *distance)
{
	slot_store(slot + *(uintptr_t *)distance, forwarded(slot_load(slot)));
}

static const struct mover *mover_at(size_t offset)
{
	size_t first = 0;

	for (size_t end = batch->mover_count; end - first > 1;) {
		size_t middle = (first + end) / 2;

		if (batch->movers[middle].offset <= offset)
			first = middle;
		else
			end = middle;
	}
	return &batch->movers[first];
}

void batch_fill(struct range part, char *view)
{
	bool is_revoked = view != heap_memory(part.start);
	size_t offset = part.start - batch->destination.start, end = offset + range_size(part);

	for (const struct mover *mover = mover_at(offset); offset < end; mover++) {
		size_t size = min_size(mover->offset + mover->size, end) - offset;
		uintptr_t from = mover->from + offset - mover->offset;
		uintptr_t object = mover->from + HEADER_SIZE, distance = (uintptr_t)view - from;
		uint64_t header = *header_of(object);

		memcpy(view, heap_memory(from), size);
		if (size == mover->size)
			object_each_slot(object, header, update_copy, &distance);
		else
			object_each_slot_in(object, header,
					    (struct range){ max_size(from, object), from + size },
					    update_copy, &distance);
		view += size;
		offset += size;
	}
	event_relocated(range_size(part), is_revoked);
}

void batch_repair(const struct repair *repair, char *view)
{
	const uintptr_t *slots = &batch->slots[repair->first_slot];

	if (!repair->slot_count)
		batch_fill((struct range){ repair->page, repair->page + OS_PAGE_SIZE }, view);
	for (size_t i = 0; i < repair->slot_count; i++) {
		uintptr_t slot = (uintptr_t)view + (slots[i] - repair->page);

		slot_store(slot, forwarded(slot_load(slot)));
	}
}

static struct repair *repair_of(uintptr_t page)
{
	struct repair *first = batch->repairs;

	for (size_t count = batch->repair_count; count > 1; count -= count / 2)
		if (first[count / 2].page <= page)
			first += count / 2;
	ASSERT(first->page == page);
	return first;
}

static void serve_run(struct repair *first, size_t most)
{
	const struct repair *end = batch->repairs + batch->repair_count;
	size_t count = 0;

	for (struct repair *repair = first; repair < end && count < most && !repair->is_done &&
					    repair->page == first->page + count * OS_PAGE_SIZE;
	     repair++, count++) {
		batch_repair(repair, pgc_barrier_view(heap.barrier, (void *)repair->page));
		repair->is_done = true;
	}
	if (count)
		ASSERT(pgc_barrier_restore(heap.barrier, (void *)first->page,
					   count * OS_PAGE_SIZE) == 0);
}

void batch_serve(void)
{
	uint64_t started = os_now_ns();

	for (size_t next = 0; next < batch->repair_count;) {
		if (batch->repairs[next].is_done) {
			next++;
			continue;
		}

		void *awaited = pgc_barrier_awaited(heap.barrier);

		if (awaited)
			serve_run(repair_of((uintptr_t)awaited), 1);
		else
			serve_run(&batch->repairs[next], LONGEST_RUN);
	}
	WRITE_ONCE(post_pause_ns, os_now_ns() - started);
}

uint64_t relocate_post_pause_ns(void)
{
	return READ_ONCE(post_pause_ns);
}
