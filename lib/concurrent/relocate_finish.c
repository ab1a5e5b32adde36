// SPDX-License-Identifier: MIT
/*
 * The rest of a step, in its pause or after it. Bringing a page up to date reads only the batch and
 * the movers' old cells, which no thread can reach any more, so pages can be repaired in any order,
 * and without a lock.
 */
#include "concurrent/batch.h"
#include "concurrent/relocate.h"
#include "event/event.h"
#include "heap/slots.h"
#include "thread/background.h"

#include <string.h>

/* Adjacent pages are restored in one call. A waiter for another page waits for so many more. */
enum { LONGEST_RUN = 8 };

static uint64_t post_pause_ns;

/* `distance` leads from a slot of the old cell to its copy. */
static force_inline void update_copy(uintptr_t slot, enum slot_width width, void *distance)
{
	slot_store(slot + *(uintptr_t *)distance, width, forwarded(slot_load(slot, width)));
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

/* Copies and updates what belongs in this part of the destination, which lies at `view`. */
static void fill(struct range part, uintptr_t view)
{
	bool is_revoked = view != part.start;
	size_t offset = part.start - batch->destination.start, end = offset + range_size(part);

	for (const struct mover *mover = mover_at(offset); offset < end; mover++) {
		size_t size = min_size(mover->offset + mover->size, end) - offset;
		uintptr_t from = mover->from + offset - mover->offset;
		uintptr_t object = mover->from + HEADER_SIZE, distance = view - from;
		uint64_t header = *header_of(object);

		memcpy(heap_memory(view), heap_memory(from), size);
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

/* Fills or updates the page, which lies at `view`. */
static void repair_page(const struct repair *repair, uintptr_t view)
{
	const uintptr_t *slots = &batch->slots[repair->first_slot];

	if (!repair->slot_count)
		fill(page_range(repair->page), view);
	for (size_t i = 0; i < repair->slot_count; i++) {
		uintptr_t slot = view + (packed_slot(slots[i]) - repair->page);
		enum slot_width width = packed_width(slots[i]);

		slot_store(slot, width, forwarded(slot_load(slot, width)));
	}
}

static void serve_run(uintptr_t page, size_t most)
{
	struct repair *first = &batch->repairs[first_repair_from(page)];
	const struct repair *end = batch->repairs + batch->repair_count;
	size_t count = 0;

	ASSERT(first < end && first->page == page);
	for (struct repair *repair = first; repair < end && count < most && !repair->is_done &&
					    repair->page == page + count * OS_PAGE_SIZE;
	     repair++, count++) {
		repair_page(repair,
			    (uintptr_t)pgc_barrier_view(heap.barrier, (void *)repair->page));
		repair->is_done = true;
	}

	int failed = count && pgc_barrier_restore(heap.barrier, (void *)page, count * OS_PAGE_SIZE);

	ASSERT(!failed);
}

/* Repairs and restores the first batch->repair_count pages, which are revoked. */
static void serve(struct service *self)
{
	uint64_t started = os_now_ns();

	for (size_t next = 0; next < batch->repair_count; next++)
		while (!batch->repairs[next].is_done) {
			void *awaited = pgc_barrier_awaited(heap.barrier);

			if (awaited)
				serve_run((uintptr_t)awaited, 1);
			else
				serve_run(batch->repairs[next].page, LONGEST_RUN);
		}
	WRITE_ONCE(post_pause_ns, os_now_ns() - started);
	service_rest(self);
}

uint64_t relocate_post_pause_ns(void)
{
	return READ_ONCE(post_pause_ns);
}

static void repair_in_place(size_t first)
{
	for (size_t i = first; i < batch->repair_count; i++) {
		if (i + PREFETCH_DEPTH < batch->repair_count)
			prefetch(batch->slots[batch->repairs[i + PREFETCH_DEPTH].first_slot]);
		repair_page(&batch->repairs[i], batch->repairs[i].page);
	}
	batch->repair_count = first;
}

void relocate_finish(void)
{
	fill(batch->destination, batch->destination.start);
	repair_in_place(0);
}

static void add_destination_pages(struct range pages)
{
	size_t count = range_size(pages) / OS_PAGE_SIZE, at = batch->repair_count;

	ASSERT(count <= MAX_DESTINATION_PAGES);
	for (; at && batch->repairs[at - 1].page >= pages.start; at--)
		batch->repairs[at - 1 + count] = batch->repairs[at - 1];
	for (size_t i = 0; i < count; i++)
		batch->repairs[at + i] = (struct repair){ .page = pages.start + i * OS_PAGE_SIZE };
	batch->repair_count += count;
}

void relocate_finish_concurrently(void)
{
	struct range all = batch->destination;
	/* The whole pages, which hold no other object. */
	struct range pages = { align_up(all.start, OS_PAGE_SIZE),
			       align_down(all.end, OS_PAGE_SIZE) };

	if (pages.start >= pages.end)
		pages.start = pages.end = all.end;
	fill((struct range){ all.start, pages.start }, all.start);
	fill((struct range){ pages.end, all.end }, pages.end);
	add_destination_pages(pages);
	for (size_t i = 0; i < batch->repair_count; i++)
		batch->revoked[i] = (void *)batch->repairs[i].page;

	ptrdiff_t taken = pgc_barrier_revoke(heap.barrier, batch->revoked, batch->repair_count);

	ASSERT(taken >= 0);
	repair_in_place(taken);
	post_pause.run = serve;
	service_wake(&post_pause);
}
