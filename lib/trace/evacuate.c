// SPDX-License-Identifier: MIT
#include "trace/evacuate.h"
#include "base/options.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/old.h"
#include "space/young.h"
#include "thread/workers.h"
#include "trace/card_scan.h"

#include <string.h>

#define COPY_BUFFER_SIZE (32 * KIB)

/* The first two are also the HOLDS_ flags of their pools. */
enum destination { TO_OLD, TO_OLD_NO_POINTERS = HOLDS_NO_POINTERS, TO_SURVIVOR, DESTINATIONS };

struct copy_buffer {
	uintptr_t top;
	struct range taken;
	size_t refused; /* no request of this size or more will succeed */
};

/* One worker's state. */
struct copier {
	struct copy_buffer buffers[DESTINATIONS];
	struct evacuation totals;
};

static void retire(struct copier *copier, enum destination destination)
{
	struct copy_buffer *buffer = &copier->buffers[destination];

	if (!buffer->top)
		return;
	if (destination == TO_SURVIVOR) {
		survivor_commit(buffer->taken, buffer->top);
	} else {
		old_commit(destination, buffer->taken, buffer->top);
		copier->totals.promoted += buffer->top - buffer->taken.start;
	}
	buffer->taken = (struct range){ 0 };
	buffer->top = 0;
}

static bool make_room(struct copier *copier, enum destination destination, size_t size)
{
	struct copy_buffer *buffer = &copier->buffers[destination];

	if (buffer->top + size <= buffer->taken.end)
		return true;
	if (size >= buffer->refused)
		return false;
	retire(copier, destination);

	/* Buffers must not split a small survivor space before it has held anything. */
	size_t share = align_down(young.survivor_size / (8 * (size_t)workers_count()), GRANULE);

	buffer->taken =
		destination == TO_SURVIVOR ?
			survivor_take(size, max_size(size, min_size(share, COPY_BUFFER_SIZE))) :
			old_take(destination, size, max_size(size, COPY_BUFFER_SIZE));
	buffer->top = buffer->taken.start;
	if (!buffer->top)
		buffer->refused = size;
	return buffer->top;
}

static inline enum destination old_destination(uint64_t header)
{
	return header_has_pointers(header) ? TO_OLD : TO_OLD_NO_POINTERS;
}

/* A buffer with room for the object; NULL if the object must stay. */
static no_inline struct copy_buffer *find_room(struct copier *copier, uint64_t header)
{
	struct evacuation *totals = &copier->totals;
	size_t size = header_cell_size(header);

	if (!totals->moving)
		return NULL;
	if (header_age(header) < totals->tenuring_threshold) {
		if (make_room(copier, TO_SURVIVOR, size))
			return &copier->buffers[TO_SURVIVOR];
		totals->survivors_overflowed = true;
		/* The space is full, so spare the objects to come this detour. */
		if (size <= PGC_INLINE_MAX)
			totals->tenuring_threshold = 0;
	}
	if (make_room(copier, old_destination(header), size))
		return &copier->buffers[old_destination(header)];
	totals->promotion_failed = true;
	return NULL;
}

/* The caller has set HEADER_KEPT. */
static void note_kept(uintptr_t object)
{
	bitmap_set_atomic(heap.marks, granule_of(object));
	if (!READ_ONCE(region_of(object)->has_pins))
		WRITE_ONCE(region_of(object)->has_pins, true);
}

static force_inline void copy_cell(uintptr_t to, uintptr_t from, size_t size, uint64_t header)
{
	uintptr_t *target = heap_word(to - HEADER_SIZE);
	const uintptr_t *source = heap_word(from - HEADER_SIZE);

	target[0] = header;
	target[1] = source[1];
	if (size > 8 * GRANULE) {
		memcpy(target + 2, source + 2, size - GRANULE);
		return;
	}
	for (size_t word = 2; word < size / sizeof(uintptr_t); word += 2) {
		memcpy(target + word, source + word, GRANULE);
		/* Keeps the compiler from making a call of this short loop. */
		__asm__("" : "+r"(word));
	}
}

/*
 * The winner of the header copies the object afterwards. Others need only the copy's address, and
 * the kind of its region, which the release and acquire on the header carry over to them.
 */
static force_inline bool claim(uintptr_t object, uint64_t *header, uint64_t claimed, bool alone)
{
	if (alone)
		*header_of(object) = claimed;
	return alone || __atomic_compare_exchange_n(header_of(object), header, claimed, false,
						    __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

static force_inline void remember_if_old(uintptr_t slot)
{
	if (region_is(region_of(slot), OLD_KINDS))
		card_remember(slot);
}

static force_inline struct reached evacuate_slot(uintptr_t slot, struct copier *copier, bool alone)
{
	uintptr_t object = READ_ONCE(*heap_word(slot));

	/* It was updated through another entry, or its target is old and lies among the young. */
	if (unlikely(!region_of(object)->collected))
		return (struct reached){ 0 };

	uint64_t header = load_acquire(*header_of(object));

	while (!(header & (HEADER_FORWARDED | HEADER_KEPT))) {
		size_t size = header_cell_size(header);
		bool is_young = header_age(header) < copier->totals.tenuring_threshold;
		struct copy_buffer *buffer =
			&copier->buffers[is_young ? TO_SURVIVOR : old_destination(header)];

		if (unlikely(buffer->top + size > buffer->taken.end))
			buffer = find_room(copier, header);
		if (unlikely(!buffer)) {
			if (!claim(object, &header, header | HEADER_KEPT, alone))
				break;
			note_kept(object);
			remember_if_old(slot);
			return (struct reached){ object, header };
		}

		uintptr_t copy = buffer->top + HEADER_SIZE;

		if (!claim(object, &header, copy | HEADER_FORWARDED, alone))
			break;
		buffer->top += size;
		copier->totals.survived_again += header_age(header) ? size : 0;
		if (buffer == &copier->buffers[TO_SURVIVOR]) {
			/* The age is below the threshold, so it cannot overflow. */
			header += 1u << HEADER_AGE_SHIFT;
			copier->totals.bytes_by_age[header_age(header)] += size;
			remember_if_old(slot);
		}
		copy_cell(copy, object, size, header);
		WRITE_ONCE(*heap_word(slot), copy);
		return (struct reached){ copy, header };
	}
	if (header & HEADER_FORWARDED) {
		object = header - HEADER_FORWARDED;
		WRITE_ONCE(*heap_word(slot), object);
	}
	if (region_is(region_of(object), YOUNG_KINDS))
		remember_if_old(slot);
	return (struct reached){ 0 };
}

static force_inline struct reached visit_alone(uintptr_t slot, void *copier)
{
	return evacuate_slot(slot, copier, true);
}

static force_inline struct reached visit_shared(uintptr_t slot, void *copier)
{
	return evacuate_slot(slot, copier, false);
}

static no_inline void drain(struct gray *gray, struct copier *copier)
{
	if (workers_count() == 1)
		trace_drain(gray, visit_alone, copier);
	else
		trace_drain(gray, visit_shared, copier);
}

static void add_totals(struct evacuation *sum, const struct evacuation *part)
{
	static struct spinlock lock;

	spin_lock(&lock);
	for (size_t age = 0; age < AGE_COUNT; age++)
		sum->bytes_by_age[age] += part->bytes_by_age[age];
	sum->promoted += part->promoted;
	sum->survived_again += part->survived_again;
	sum->cards_scanned += part->cards_scanned;
	sum->cards_with_pointers += part->cards_with_pointers;
	sum->survivors_overflowed |= part->survivors_overflowed;
	sum->promotion_failed |= part->promotion_failed;
	spin_unlock(&lock);
}

static void evacuate_job(unsigned int worker, void *argument)
{
	struct evacuation *evacuation = argument;
	struct card_scanner scanner = { .next_region = &evacuation->next_card_region };
	struct copier copier = { .totals = { .tenuring_threshold = evacuation->tenuring_threshold,
					     .moving = evacuation->moving } };
	struct gray *gray = gray_join(worker);

	for (size_t i = 0; i < DESTINATIONS; i++)
		copier.buffers[i].refused = SIZE_MAX;
	while (card_scan_step(&scanner, gray))
		drain(gray, &copier);
	do
		drain(gray, &copier);
	while (gray_find_work(gray));
	for (size_t i = 0; i < DESTINATIONS; i++)
		retire(&copier, i);
	copier.totals.cards_scanned = scanner.cards_scanned;
	copier.totals.cards_with_pointers = scanner.cards_with_pointers;
	add_totals(evacuation, &copier.totals);
}

static void pin(uintptr_t object, void *gray)
{
	uint64_t header = *header_of(object);

	if (header & HEADER_KEPT)
		return;
	*header_of(object) = header | HEADER_KEPT;
	note_kept(object);
	gray_scan(gray, object, header);
}

void evacuate_pin_roots(struct evacuation *evacuation, struct range young_range, root_source *roots)
{
	for_each_region(region, YOUNG_KINDS)
		region->collected = true;
	evacuation->moving = trace_roots(roots, gray_begin(young_range), YOUNG_KINDS, pin);
}

void evacuate_reachable(struct evacuation *evacuation)
{
	cards_begin_scan();
	evacuation->next_card_region = heap.regions;
	workers_run(evacuate_job, evacuation);
}

/* Makes the objects that stayed the region's only ones. Returns the bytes of those of full age. */
static size_t age_residents(struct region *region)
{
	struct range granules = region_granules(region);
	size_t aged_bytes = 0;

	region->live = 0;
	for (size_t first = granules.start; first < granules.end; first += BITS_PER_WORD) {
		uint64_t kept = heap.starts[first / BITS_PER_WORD] =
			heap.marks[first / BITS_PER_WORD];

		if (kept)
			heap.marks[first / BITS_PER_WORD] = 0;
		for (; kept; kept &= kept - 1) {
			uint64_t *header = header_of(object_at(first + __builtin_ctzll(kept)));
			size_t size = header_cell_size(*header);

			aged_bytes += header_age(*header) >= options.tenuring_threshold ? size : 0;
			region->live += size;
			*header = header_aged(*header & ~HEADER_KEPT);
		}
	}
	return aged_bytes;
}

static void settle(struct region *region)
{
	if (!region->collected)
		return;
	if (!region->has_pins) {
		region_free(region);
		return;
	}
	region->collected = region->has_pins = false;

	/* Only promotion fills an old region's holes, so without moving they must be few. */
	size_t worth_tenuring = heap.region_size / (options.moving ? 8 : 2);

	if (age_residents(region) < worth_tenuring && region_suits_eden(region)) {
		eden_adopt(region);
		return;
	}
	region_convert(region, REGION_OLD);
	old_sweep(region);
	cards_remember_range(region_range(region));
}

void evacuate_finish(struct evacuation *evacuation)
{
	workers_each_region(YOUNG_KINDS, settle);
	barrier_note_scan(heap.barrier, evacuation->cards_scanned, evacuation->cards_with_pointers);
}
