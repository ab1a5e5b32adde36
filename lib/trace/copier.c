// SPDX-License-Identifier: MIT
#include "trace/copier.h"
#include "heap/cards.h"
#include "space/old/old.h"
#include "space/young/young.h"
#include "thread/workers.h"

#define COPY_BUFFER_SIZE (32 * KIB)
#define TOLERABLE_WASTE (COPY_BUFFER_SIZE / 64)

static void count_promotion(struct copier *copier, enum destination destination)
{
	const struct copy_buffer *buffer = &copier->buffers[destination];
	size_t bytes = buffer->top - buffer->taken.start;

	copier->totals.promoted += bytes;
	copier->totals.promoted_pointer_free += destination & HOLDS_NO_POINTERS ? bytes : 0;
}

static void retire(struct copier *copier, enum destination destination)
{
	struct copy_buffer *buffer = &copier->buffers[destination];

	if (!buffer->top)
		return;
	if (destination == TO_SURVIVOR) {
		survivor_commit(buffer->taken, buffer->top);
	} else {
		const struct region *region = region_of(buffer->taken.start);

		count_promotion(copier, destination);
		if (buffer->recycler.region) {
			recycler_close(&buffer->recycler, buffer->top);
		} else {
			old_commit(buffer->taken, buffer->top);
			if (region_is_tracked(region))
				cards_note_arrival(
					(struct range){ buffer->taken.start, buffer->top });
		}
	}
	buffer->taken = (struct range){ 0 };
	buffer->top = 0;
}

static void recycle(struct copier *copier, enum destination destination, size_t size)
{
	struct copy_buffer *buffer = &copier->buffers[destination];

	if (buffer->recycler.region)
		count_promotion(copier, destination);
	else
		retire(copier, destination);
	buffer->taken = recycler_next(&buffer->recycler, buffer->top, destination, size);
	buffer->top = buffer->taken.start;
}

static struct range take_old(enum destination destination, size_t size)
{
	unsigned int holds = destination & HOLDS_NO_POINTERS;
	bool is_for_one = destination >= BESIDE_OLD && size >= WIDE_HOLE;
	size_t most = max_size(size, is_for_one ? 0 : COPY_BUFFER_SIZE);
	struct range taken = old_take(holds, size, most);

	/* What has no pointers may lie among what has, if there is no other room. */
	return taken.start || !holds ? taken : old_take(0, size, most);
}

static struct range take_survivor(size_t size)
{
	/* Buffers must not split a small survivor space before it has held anything. */
	size_t share = align_down(young.survivor_size / (8 * (size_t)workers_count()), GRANULE);

	return survivor_take(size, max_size(size, min_size(share, COPY_BUFFER_SIZE)));
}

static bool make_room(struct copier *copier, enum destination destination, size_t size)
{
	struct copy_buffer *buffer = &copier->buffers[destination];

	if (buffer->top + size <= buffer->taken.end)
		return true;
	if (buffer->refused && size >= buffer->refused)
		return false;
	retire(copier, destination);
	buffer->taken =
		destination == TO_SURVIVOR ? take_survivor(size) : take_old(destination, size);
	buffer->top = buffer->taken.start;
	if (!buffer->top)
		buffer->refused = size;
	return buffer->top;
}

static size_t room_in(const struct copy_buffer *buffer)
{
	return buffer->taken.end - buffer->top;
}

/* Small holes come first. */
static enum destination choose_old(struct copier *copier, uint64_t header)
{
	enum destination destination = old_destination(header);
	const struct copy_buffer *buffer = &copier->buffers[destination];
	size_t size = header_cell_size(header);

	if (size <= room_in(buffer))
		return destination;
	if (!buffer->recycler.region && room_in(buffer) > TOLERABLE_WASTE)
		return destination + BESIDE_OLD;
	if (size < WIDE_HOLE)
		recycle(copier, destination, size);
	return buffer->recycler.region && size > room_in(buffer) ? destination + BESIDE_OLD :
								   destination;
}

struct copy_buffer *copier_find_room(struct copier *copier, uint64_t header, bool stays_young)
{
	struct evacuation *totals = &copier->totals;
	size_t size = header_cell_size(header);

	if (!totals->moving)
		return NULL;
	if (stays_young) {
		if (make_room(copier, TO_SURVIVOR, size))
			return &copier->buffers[TO_SURVIVOR];
		totals->survivors_overflowed = true;
		/* The space is full, so spare the objects to come this detour. */
		if (size <= PGC_INLINE_MAX)
			totals->tenuring_threshold = 0;
	}

	enum destination destination = choose_old(copier, header);

	if (make_room(copier, destination, size))
		return &copier->buffers[destination];
	totals->promotion_failed = true;
	return NULL;
}

struct copier copier_new(struct evacuation *evacuation)
{
	static struct spinlock page_locks[PAGE_LOCKS];

	return (struct copier){ .claimant.page_locks = page_locks,
				.sum = evacuation,
				.totals = { .tenuring_threshold = evacuation->tenuring_threshold,
					    .moving = evacuation->moving } };
}

void copier_finish(struct copier *copier)
{
	static struct spinlock lock;
	struct evacuation *sum = copier->sum, *part = &copier->totals;

	for (size_t i = 0; i < DESTINATIONS; i++)
		retire(copier, i);
	spin_lock(&lock);
	for (size_t age = 0; age < AGE_COUNT; age++)
		sum->bytes_by_age[age] += part->bytes_by_age[age];
	sum->promoted += part->promoted;
	sum->promoted_pointer_free += part->promoted_pointer_free;
	for (size_t kind = 0; kind < ARRAY_SIZE(sum->copied_from); kind++)
		sum->copied_from[kind] += part->copied_from[kind];
	sum->claims += copier->claimant.claims;
	sum->runs += copier->claimant.runs;
	sum->survivors_overflowed |= part->survivors_overflowed;
	sum->promotion_failed |= part->promotion_failed;
	spin_unlock(&lock);
}
