// SPDX-License-Identifier: MIT
#include "trace/gray.h"
#include "heap/regions.h"
#include "heap/slots.h"
#include "thread/workers.h"

#include <string.h>

enum { TREE_DEPTH = GRAY_OFFER / 4 }; /* half of it must fit an offer */

struct gray_hunger gray_hunger;

static struct gray *stacks;
static unsigned int stack_count;

static struct {
	/*
	 * Workers that may hold or make work. One stays active until it has taken back its offer
	 * and found no overflow, so at 0 there is no work anywhere, and none can appear.
	 */
	unsigned int active;
	bool has_overflow;
} cache_aligned trace;

int gray_init(void)
{
	os_unmap(stacks, stack_count * sizeof(*stacks));
	stack_count = workers_count();
	stacks = os_map(stack_count * sizeof(*stacks));
	return stacks ? 0 : fail(ENOMEM, "cannot reserve the stacks of %u workers", stack_count);
}

struct gray *gray_begin_spilling(struct range wanted, void (*spill)(uintptr_t slot))
{
	for (struct gray *gray = stacks; gray < stacks + stack_count; gray++) {
		gray->bottom = gray->top = gray->entries;
		gray->wanted = wanted;
		gray->spill = spill;
	}
	return gray_rejoin();
}

struct gray *gray_begin(struct range wanted)
{
	return gray_begin_spilling(wanted, NULL);
}

struct gray *gray_rejoin(void)
{
	trace.active = 1;
	return &stacks[0];
}

struct gray *gray_join(unsigned int worker)
{
	if (worker)
		__atomic_fetch_add(&trace.active, 1, __ATOMIC_SEQ_CST);
	return &stacks[worker];
}

/*
 * Overflow is flagged from the bit up to the trace, and taken from the trace down to the bit, all
 * in one total order: whoever clears a flag then sees everything that was flagged under it.
 */
static void flag_overflow(struct region *region)
{
	bool *flags[] = { &region->has_overflow, &trace.has_overflow };

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		if (!__atomic_load_n(flags[i], __ATOMIC_SEQ_CST))
			__atomic_store_n(flags[i], true, __ATOMIC_SEQ_CST);
}

static bool take_flag(bool *flag)
{
	return __atomic_load_n(flag, __ATOMIC_SEQ_CST) &&
	       __atomic_exchange_n(flag, false, __ATOMIC_SEQ_CST);
}

void gray_push_slow(struct gray *gray, uintptr_t slot)
{
	size_t offered = gray->bottom - gray->entries,
	       word = (slot - heap.base) >> heap.overflow_shift;

	if (offered >= GRAY_CAPACITY / 4) {
		memmove(gray->entries, gray->bottom,
			(gray->top - gray->bottom) * sizeof(uintptr_t));
		gray->bottom -= offered;
		gray->top -= offered;
		*gray->top++ = slot;
		return;
	}
	if (gray->spill) {
		gray->spill(slot);
		return;
	}
	ASSERT(!(slot & GRAY_REST));
	__atomic_fetch_or(&heap.overflow[word / BITS_PER_WORD], bit_mask(word), __ATOMIC_SEQ_CST);
	flag_overflow(region_of(slot));
}

/* Returns false if it stopped early, with the stack half full. */
static bool take_region_overflow(struct gray *gray, const struct region *region)
{
	const size_t step = (size_t)BITS_PER_WORD << heap.overflow_shift;
	struct range range = region_range(region);

	for (uintptr_t start = range.start; start < range.end; start += step) {
		uint64_t *word = &heap.overflow[(start - heap.base) / step];

		if (!__atomic_load_n(word, __ATOMIC_SEQ_CST))
			continue;
		if (gray->top - gray->entries > GRAY_CAPACITY / 2)
			return false;
		for (uint64_t bits = __atomic_exchange_n(word, 0, __ATOMIC_SEQ_CST); bits;
		     bits &= bits - 1)
			*gray->top++ =
				start + ((size_t)__builtin_ctzll(bits) << heap.overflow_shift);
	}
	return true;
}

static bool take_overflow(struct gray *gray)
{
	if (!take_flag(&trace.has_overflow))
		return false;
	for_each_region(region, USED_KINDS)
		if (take_flag(&region->has_overflow) && !take_region_overflow(gray, region)) {
			flag_overflow(region);
			break;
		}
	return gray->top > gray->bottom;
}

/*
 * The oldest entries are nearest to the roots, and in a tree each leads to more work than all that
 * follow. So every other one of them is offered. A deeper stack is rather from an array or from
 * cards, whose neighbours should stay together.
 */
void gray_offer(struct gray *gray)
{
	size_t depth = gray->top - gray->bottom, count = min_size((depth + 1) / 2, GRAY_OFFER);
	size_t stride = depth <= TREE_DEPTH ? 2 : 1;
	size_t kept = stride == 2 ? depth - count : 0;

	if (!count)
		return;
	spin_lock(&gray->offer.lock);
	for (size_t i = 0; i < count; i++)
		gray->offer.entries[i] = gray->bottom[stride * i];
	WRITE_ONCE(gray->offer.count, count);
	spin_unlock(&gray->offer.lock);
	while (kept--)
		gray->bottom[count + kept] = gray->bottom[2 * kept + 1];
	gray->bottom += count;
}

static bool steal(struct gray *thief, struct gray *victim)
{
	spin_lock(&victim->offer.lock);

	size_t count = victim->offer.count;

	memcpy(thief->top, victim->offer.entries, count * sizeof(uintptr_t));
	WRITE_ONCE(victim->offer.count, 0);
	spin_unlock(&victim->offer.lock);
	thief->top += count;
	return count;
}

/* Waits, inactive, until *victim or the overflow may have work; false if there is none. */
static bool await_work(struct gray **victim)
{
	unsigned int steps = 0;

	while (__atomic_load_n(&trace.active, __ATOMIC_SEQ_CST)) {
		for (unsigned int i = 0; i < stack_count; i++) {
			*victim = *victim + 1 < stacks + stack_count ? *victim + 1 : stacks;
			if (READ_ONCE((*victim)->offer.count) || READ_ONCE(trace.has_overflow))
				return true;
		}
		os_spin(&steps);
	}
	return false;
}

bool gray_find_work(struct gray *gray)
{
	struct gray *victim = gray;

	gray->bottom = gray->top = gray->entries;
	while (!steal(gray, victim) && !take_overflow(gray)) {
		__atomic_fetch_sub(&trace.active, 1, __ATOMIC_SEQ_CST);
		__atomic_fetch_add(&gray_hunger.workers, 1, __ATOMIC_RELAXED);

		bool hopeful = await_work(&victim);

		__atomic_fetch_sub(&gray_hunger.workers, 1, __ATOMIC_RELAXED);
		if (!hopeful)
			return false;
		__atomic_fetch_add(&trace.active, 1, __ATOMIC_SEQ_CST);
	}
	return true;
}

static force_inline void push_if_wanted(uintptr_t slot, enum slot_width width, void *argument)
{
	struct gray *gray = argument;
	uintptr_t value = slot_load(slot, width);

	if (range_contains(gray->wanted, address_of(value)) && (!(value & 1) || is_ambiguous(slot)))
		gray_push(gray, slot_pack(slot, width));
}

void gray_scan_rest(struct gray *gray, uintptr_t from)
{
	uintptr_t object = large_object_of(region_of(from));
	struct range part = { from, object + region_of(object)->large_size };

	/* The rest goes below this piece's slots, where a thief gets it first. */
	if (range_size(part) > LARGE_PIECE && gray->top < gray->entries + GRAY_CAPACITY) {
		part.end = from + LARGE_PIECE;
		*gray->top++ = part.end | GRAY_REST;
	}
	object_each_slot_in(object, *header_of(object), part, push_if_wanted, gray);
}

void gray_scan(struct gray *gray, uintptr_t object, uint64_t header)
{
	if (header_cell_size(header) || header_lists_slots(header))
		object_each_slot(object, header, push_if_wanted, gray);
	else
		gray_scan_rest(gray, object);
}
