/* SPDX-License-Identifier: MIT */
/* The one tracing loop. Each kind of trace inlines it with its own visitor. */
#pragma once
#include "heap/slots.h"
#include "roots/roots.h"
#include "trace/gray.h"

/* An object that a visit reached first, and whose slots are to be followed. 0 if there is none. */
struct reached {
	uintptr_t object;
	uint64_t header;
};

typedef struct reached trace_visitor(uintptr_t slot, enum slot_width width, void *state);

/* roots_scan, or something that stands in for it. */
typedef bool root_source(struct root_visitor *visitor);

/*
 * Calls `pin` for the objects of these kinds that roots hold, and `pin_inferred`, unless it is
 * NULL, for those that hidden pointers may. Both get `gray`. Returns whether others may move.
 */
bool trace_roots(root_source *roots, struct gray *gray, unsigned int kinds, object_visitor *pin,
		 object_visitor *pin_inferred);

/* What a trace has cost. */
struct trace_counts {
	size_t cards_scanned, cards_with_pointers;
	size_t repeated_cards; /* that the last collection scanned too */
	size_t busy_cards; /* with pointers to young objects */
	uint64_t elapsed_ns, work_ns, card_work_ns; /* the last two are sums over the workers */
};

/* Workers may call it at the same time. */
void trace_counts_add(struct trace_counts *sum, const struct trace_counts *part);

/*
 * The loop has two modes. While targets mostly lie near each other, it follows each entry at once.
 * Neighbours then stay neighbours when they are copied, and workers keep out of each other's cache
 * lines. Otherwise entries wait in a short queue while their targets are fetched.
 *
 * A near target earns credit and a far one costs some. Without credit, the queue is used until the
 * next trial.
 */
#ifndef PREFETCH_DEPTH
#define PREFETCH_DEPTH 16
#endif
enum { NEARBY = 512, STRIDES_AHEAD = 64 };
enum { FIRST_CREDIT = 384, MOST_CREDIT = 2048, JUMP_COST = 4, QUEUED_PER_TRIAL = 8192 };

/* The stack's hot fields, where the compiler can keep them in registers. */
struct pusher {
	uintptr_t *top;
	struct range wanted;
	long credit; /* while there is some, a follower may take near entries itself */
};

/* The caller has made sure of room. With a branch, the next entry need not wait for this value. */
static force_inline void push_unchecked(uintptr_t slot, enum slot_width width, void *argument)
{
	struct pusher *pusher = argument;

	if (points_into(pusher->wanted, slot_load(slot, width)))
		*pusher->top++ = slot_pack(slot, width);
}

/* What the loop does with an entry: finds its target, may fetch that, and then follows it. */
typedef uintptr_t entry_locator(uintptr_t entry);
typedef void target_fetcher(uintptr_t target);
typedef void entry_follower(uintptr_t entry, struct gray *gray, struct pusher *pusher,
			    trace_visitor *visit, void *state);

/* Works until this worker's own stack is empty. */
static force_inline void trace_loop(struct gray *gray, entry_locator *locate, target_fetcher *fetch,
				    entry_follower *follow, trace_visitor *visit, void *state,
				    long jump_cost)
{
	struct pusher pusher = { gray->top, gray->wanted, FIRST_CREDIT };
	uintptr_t queue[PREFETCH_DEPTH], last = 0;
	size_t head = 0, tail = 0;

	for (;;) {
		uintptr_t entry;

		if (likely(pusher.top > gray->bottom)) {
			entry = *--pusher.top;

			uintptr_t target = locate(entry);

			if (pusher.credit <= 0) {
				pusher.credit = pusher.credit < -QUEUED_PER_TRIAL ?
							FIRST_CREDIT :
							pusher.credit - 1;
				fetch(target);
				queue[tail++ % PREFETCH_DEPTH] = entry;
				if (tail - head < PREFETCH_DEPTH)
					continue;
				entry = queue[head++ % PREFETCH_DEPTH];
			} else if (likely(target - last + NEARBY < 2 * NEARBY)) {
				pusher.credit++;
				prefetch(target + STRIDES_AHEAD * (target - last));
			} else {
				pusher.credit = (pusher.credit < MOST_CREDIT ? pusher.credit :
									       MOST_CREDIT) -
						jump_cost;
			}
			last = target;
		} else if (head != tail) {
			entry = queue[head++ % PREFETCH_DEPTH];
		} else {
			break;
		}
		if (unlikely(READ_ONCE(gray_hunger.workers)) && !READ_ONCE(gray->offer.count)) {
			/*
			 * The queue may hold the entries that lead to the most work. They go
			 * back only while there is room: a GRAY_REST entry cannot overflow.
			 */
			while (tail != head && pusher.top < gray->entries + GRAY_CAPACITY)
				*pusher.top++ = queue[--tail % PREFETCH_DEPTH];
			gray->top = pusher.top;
			gray_offer(gray);
		}
		follow(entry, gray, &pusher, visit, state);
	}
	gray->bottom = gray->top = gray->entries;
}

/* The entries for objects with headers are packed slots. Only a narrow heap has to unpack them. */
static force_inline uintptr_t target_of_wide(uintptr_t entry)
{
	return slot_target(entry & ~GRAY_REST, SLOT_WIDE);
}

static force_inline uintptr_t target_of_packed(uintptr_t entry)
{
	return slot_target(packed_slot(entry & ~GRAY_REST), packed_width(entry));
}

static force_inline struct reached visit_entry(uintptr_t entry, bool is_packed,
					       trace_visitor *visit, void *state)
{
	return is_packed ? visit(packed_slot(entry), packed_width(entry), state) :
			   visit(entry, SLOT_WIDE, state);
}

/* Even a small cell often reaches into the next line. */
static force_inline void fetch_object(uintptr_t object)
{
	prefetch(object - HEADER_SIZE);
	prefetch(object + 2 * GRANULE);
}

/* Takes any value. */
static force_inline void fetch_bit(const uint64_t *table, uintptr_t object)
{
	prefetch((uintptr_t)table + (object - heap.base) / GRANULE / 8);
}

enum { SHORT_ARRAY_WORDS = 64 };

static force_inline bool is_short_pointer_array(uint64_t header, enum slot_width width)
{
	/* The cell size of a large object is 0. */
	return (header & (HEADER_UNTYPED | HEADER_NARROW)) ==
		       (HEADER_POINTERS | (width == SLOT_NARROW ? HEADER_NARROW : 0)) &&
	       header_cell_size(header) - 1 < (size_t)SHORT_ARRAY_WORDS * width;
}

/* Returns false unless the header alone tells the slots, they have this width, and all fit. */
static force_inline bool push_few(struct reached reached, enum slot_width width,
				  const struct gray *gray, struct pusher *pusher,
				  slot_visitor *push)
{
	const uintptr_t *nearly_full = gray->entries + GRAY_CAPACITY - SHORT_ARRAY_WORDS;

	if (likely(header_lists(reached.header, width) && pusher->top < nearly_full)) {
		header_each_slot(reached.object, reached.header, width, push, pusher);
		return true;
	}
	if (!is_short_pointer_array(reached.header, width) || pusher->top >= nearly_full)
		return false;
	for (size_t word = (header_cell_size(reached.header) - HEADER_SIZE) / width; word--;)
		push(reached.object + word * width, width, pusher);
	return true;
}

/* `push` is for the slots that a header alone tells, and need not check for room. */
static force_inline void follow_reached(struct reached reached, bool is_packed, struct gray *gray,
					struct pusher *pusher, slot_visitor *push)
{
	if (is_packed && reached.header & HEADER_NARROW ?
		    push_few(reached, SLOT_NARROW, gray, pusher, push) :
		    push_few(reached, SLOT_WIDE, gray, pusher, push))
		return;
	if (reached.object) {
		gray->top = pusher->top;
		gray_scan(gray, reached.object, reached.header);
		pusher->top = gray->top;
	}
}

static force_inline void follow_entry(uintptr_t entry, bool is_packed, struct gray *gray,
				      struct pusher *pusher, trace_visitor *visit, void *state)
{
	if (unlikely(entry & GRAY_REST)) {
		gray->top = pusher->top;
		gray_scan_rest(gray, entry & ~GRAY_REST);
		pusher->top = gray->top;
	} else {
		follow_reached(visit_entry(entry, is_packed, visit, state), is_packed, gray, pusher,
			       push_unchecked);
	}
}

static force_inline void follow_wide(uintptr_t entry, struct gray *gray, struct pusher *pusher,
				     trace_visitor *visit, void *state)
{
	follow_entry(entry, false, gray, pusher, visit, state);
}

static force_inline void follow_packed(uintptr_t entry, struct gray *gray, struct pusher *pusher,
				       trace_visitor *visit, void *state)
{
	follow_entry(entry, true, gray, pusher, visit, state);
}

/* The loop for objects with headers. */
static force_inline void trace_slots(struct gray *gray, target_fetcher *fetch, trace_visitor *visit,
				     void *state)
{
	if (heap.is_narrow)
		trace_loop(gray, target_of_packed, fetch, follow_packed, visit, state, JUMP_COST);
	else
		trace_loop(gray, target_of_wide, fetch, follow_wide, visit, state, JUMP_COST);
}

static force_inline void trace_drain(struct gray *gray, trace_visitor *visit, void *state)
{
	trace_slots(gray, fetch_object, visit, state);
}
