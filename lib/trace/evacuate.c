// SPDX-License-Identifier: MIT
#include "trace/evacuate.h"
#include "base/options.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "space/old/old.h"
#include "space/young/young.h"
#include "thread/workers.h"
#include "trace/card_scan.h"
#include "trace/copier.h"

#include <string.h>

/*
 * Each young collection must scan the cards that point to what stays young. With more such pointers
 * than this, a large object or a region of pinned ones is better off old. Where nothing moves, an
 * old region's holes go unused, so the bar is higher.
 */
enum { POPULAR = 256 };

/* Locks bounce between CPUs, so they pay only if the last evacuation met objects in long runs. */
enum { LONG_RUN = 8, TELLING_CLAIMS = 1024 };
static bool has_long_runs;

/* Promoting fewer bytes with pointers than this is expected to take few faults. */
enum { LITTLE_PROMOTION = 32 * KIB };
static bool promoted_little;

static bool tenures_residents;

/* The caller has set HEADER_KEPT. */
static void note_kept(uintptr_t object)
{
	bitmap_set_atomic(heap.marks, granule_of(object));
	if (!READ_ONCE(region_of(object)->has_pins))
		WRITE_ONCE(region_of(object)->has_pins, true);
}

static force_inline void copy_cell(uintptr_t to, uintptr_t from, size_t size, uint64_t header)
{
	uintptr_t *target = header_of(to);
	const uintptr_t *source = header_of(from);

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

static force_inline void remember_if_old(uintptr_t slot)
{
	if (region_is(region_of(slot), OLD_KINDS))
		card_remember(slot);
}

static bool is_popular(const struct region *region)
{
	return READ_ONCE(region->references) > POPULAR;
}

static void count_reference(struct region *region)
{
	if (!is_popular(region))
		__atomic_fetch_add(&region->references, 1, __ATOMIC_RELAXED);
}

static force_inline struct reached evacuate_slot(uintptr_t slot, enum slot_width width,
						 struct copier *copier, enum claim_way way)
{
	uintptr_t value = slot_load(slot, width), object = address_of(value), tag = value - object;
	struct region *source = region_of(object);

	/* It was updated through another entry, or its target is old and lies among the young. */
	if (unlikely(!source->collected))
		return (struct reached){ 0 };
	if (copier->is_undoable && !undo_note(&copier->undo, slot_pack(slot, width), value))
		return (struct reached){ 0 };

	uint64_t header = load_acquire(*header_of(object));

	while (!(header & (HEADER_FORWARDED | HEADER_KEPT))) {
		size_t size = header_cell_size(header);
		bool stays_young = header_age(header) < copier->totals.tenuring_threshold &&
				   source->kind != REGION_OLD;
		struct copy_buffer *buffer =
			&copier->buffers[stays_young ? TO_SURVIVOR : old_destination(header)];

		if (unlikely(buffer->top + size > buffer->taken.end))
			buffer = copier_find_room(copier, header, stays_young);
		if (unlikely(!buffer)) {
			if (!claim_header(&copier->claimant, way, object, &header,
					  header | HEADER_KEPT))
				break;
			note_kept(object);
			remember_if_old(slot);
			return (struct reached){ object, header };
		}

		uintptr_t copy = buffer->top + HEADER_SIZE;

		if (!claim_header(&copier->claimant, way, object, &header, copy | HEADER_FORWARDED))
			break;
		buffer->top += size;
		if (copier->is_undoable)
			undo_charge(&copier->undo, size);
		prefetch(copy + 8 * CACHE_LINE);
		copier->totals.copied_from[source->kind] += size;
		if (buffer == &copier->buffers[TO_SURVIVOR]) {
			/* The age is below the threshold, so it cannot overflow. */
			header += 1u << HEADER_AGE_SHIFT;
			copier->totals.bytes_by_age[header_age(header)] += size;
			remember_if_old(slot);
		}
		copy_cell(copy, object, size, header);
		slot_store(slot, width, copy + tag);
		return (struct reached){ copy, header };
	}
	if (header & HEADER_FORWARDED) {
		object = header - HEADER_FORWARDED;
		slot_store(slot, width, object + tag);
	} else if (source->kind == REGION_LARGE || region_is(region_of(slot), OLD_KINDS)) {
		count_reference(source);
	}
	if (region_is(region_of(object), YOUNG_KINDS | LARGE_KINDS))
		remember_if_old(slot);
	if (unlikely((header & (HEADER_FORWARDED | HEADER_UNREACHED)) == HEADER_UNREACHED) &&
	    claim_header(&copier->claimant, way, object, &header, header & ~HEADER_UNREACHED))
		return (struct reached){ object, header };
	return (struct reached){ 0 };
}

static force_inline struct reached visit_alone(uintptr_t slot, enum slot_width width, void *copier)
{
	return evacuate_slot(slot, width, copier, CLAIM_ALONE);
}

static force_inline struct reached visit_by_object(uintptr_t slot, enum slot_width width,
						   void *copier)
{
	return evacuate_slot(slot, width, copier, CLAIM_BY_OBJECT);
}

static force_inline struct reached visit_by_page(uintptr_t slot, enum slot_width width,
						 void *copier)
{
	return evacuate_slot(slot, width, copier, CLAIM_BY_PAGE);
}

static no_inline void drain(struct gray *gray, struct copier *copier, enum claim_way way)
{
	if (way == CLAIM_ALONE)
		trace_drain(gray, visit_alone, copier);
	else if (way == CLAIM_BY_OBJECT)
		trace_drain(gray, visit_by_object, copier);
	else
		trace_drain(gray, visit_by_page, copier);
	claimant_rest(&copier->claimant, way);
}

static void evacuate_job(unsigned int worker, void *argument)
{
	struct evacuation *evacuation = argument;
	struct card_scanner scanner = { .reader = &young_cards,
					.next_region = &evacuation->next_card_region };
	struct copier copier = copier_new(evacuation);
	struct gray *gray = gray_join(worker);
	uint64_t started = os_now_ns();

	copier.is_undoable = evacuation->is_undoable;
	for (uint64_t since = started; !(copier.is_undoable && undo_is_exhausted()) &&
				       card_scan_for_evacuation(&scanner, gray);
	     since = os_now_ns()) {
		scanner.counts.card_work_ns += os_now_ns() - since;
		drain(gray, &copier, evacuation->way);
	}
	do
		drain(gray, &copier, evacuation->way);
	while (gray_find_work(gray));
	scanner.counts.work_ns = os_now_ns() - started;
	trace_counts_add(&evacuation->counts, &scanner.counts);
	undo_finish(&copier.undo);
	copier_finish(&copier);
}

static void pin(uintptr_t object, void *gray)
{
	uint64_t header = *header_of(object);

	if (region_of(object)->is_reclaim_candidate)
		count_reference(region_of(object));
	if ((header & HEADER_KEPT && !(header & HEADER_UNREACHED)) || !region_of(object)->collected)
		return;
	*header_of(object) = (header & ~HEADER_UNREACHED) | HEADER_KEPT;
	note_kept(object);
	gray_scan(gray, object, header);
}

/* It must not move, but is not alive yet. */
static void pin_unreached(uintptr_t object, void *gray)
{
	if (region_of(object)->kind == REGION_LARGE) {
		pin(object, gray);
	} else if (region_of(object)->collected && !(*header_of(object) & HEADER_KEPT)) {
		*header_of(object) |= HEADER_KEPT | HEADER_UNREACHED;
		note_kept(object);
	}
}

struct ambiguous_card {
	struct range range;
	struct gray *gray;
};

static force_inline void pin_from_word(uintptr_t word, enum slot_width width, void *argument)
{
	struct gray *gray = argument;
	uintptr_t address = slot_target(word, width);

	if (!range_contains(gray->wanted, address) || !region_head(region_of(address))->collected)
		return;
	objects_overlapping((struct range){ address - 1, address }, USED_KINDS, pin, gray);
	card_remember(word);
}

static void pin_from_words(uintptr_t object, void *argument)
{
	const struct ambiguous_card *card = argument;
	struct range part = range_overlap(card->range, object_range(object, *header_of(object)));

	object_each_slot_in(object, HEADER_UNTYPED, part, pin_from_word, card->gray);
}

/* The words of untyped objects are roots, as far as they lie on queued cards. */
static void pin_from_ambiguous(struct range rest, struct gray *gray)
{
	struct ambiguous_card card = { .gray = gray };

	for (; range_size(card.range = cards_next_queued(&young_cards, rest));
	     rest.start = card.range.end)
		objects_overlapping(card.range, OLD_KINDS, pin_from_words, &card);
}

void evacuate_pin_roots(struct evacuation *evacuation, root_source *roots)
{
	struct range wanted = { UINTPTR_MAX, 0 };

	young_begin_collection();
	regions_expect_few_stores(promoted_little && !evacuation->is_mixed);
	for_each_region(region, USED_KINDS) {
		struct range range = region_range(region);

		region_expect_updates(region);
		region->collected |= region_is(region, YOUNG_KINDS) || region->is_reclaim_candidate;
		if (region->is_reclaim_candidate) {
			*header_of(large_object_of(region)) |= HEADER_KEPT;
			range.end = large_object_of(region) + region->large_size;
		}
		if (region->collected || (region->group && evacuation->is_mixed))
			wanted = (struct range){ min_size(wanted.start, range.start),
						 max_size(wanted.end, range.end) };
	}
	wanted.start = min_size(wanted.start, wanted.end);
	cards_begin_scan(&young_cards);

	struct gray *gray = gray_begin(wanted);
	unsigned int kinds = evacuation->is_mixed ? USED_KINDS : USED_KINDS & ~KIND(REGION_OLD);

	evacuation->moving = trace_roots(roots, gray, kinds, pin,
					 evacuation->defers_inferred ? pin_unreached : pin);
	if (heap.has_ambiguous)
		for_each_region(region, OLD_KINDS)
			if (region->holds & HOLDS_AMBIGUOUS)
				pin_from_ambiguous(region_range(region), gray);
}

bool evacuate_reachable(struct evacuation *evacuation, struct copying_limit limit)
{
	uint64_t started = os_now_ns();

	evacuation->way = workers_awake() == 1 ? CLAIM_ALONE :
			  has_long_runs	       ? CLAIM_BY_PAGE :
						 CLAIM_BY_OBJECT;
	/* So that small heaps get to use both. */
	if (options.stress && evacuation->way != CLAIM_ALONE)
		evacuation->way = heap.collections % 2 ? CLAIM_BY_PAGE : CLAIM_BY_OBJECT;
	evacuation->next_card_region = heap.regions;
	evacuation->is_undoable = limit.ns;
	if (limit.ns)
		undo_begin(limit.least_bytes, started + limit.ns);
	workers_run(evacuate_job, evacuation);
	evacuation->is_undoable = false;
	if (evacuation->claims >= TELLING_CLAIMS)
		has_long_runs = evacuation->claims > LONG_RUN * evacuation->runs;
	evacuation->counts.elapsed_ns = os_now_ns() - started;
	return !limit.ns || !undo_is_exhausted();
}

static void unpin_all(struct region *region)
{
	struct range granules = region_granules(region);

	for_each_set_bit(granule, heap.marks, granules.start, granules.end)
		*header_of(object_at(granule)) &= ~(HEADER_KEPT | HEADER_UNREACHED);
	bitmap_clear_range(heap.marks, granules.start, granules.end);
}

void evacuate_undo(void)
{
	undo_all();
	regions_expect_few_stores(false);
	for_each_region(region, USED_KINDS) {
		bool has_only_copies = region->kind == REGION_SURVIVOR && !region->collected;

		if (region_is_tracked(region))
			cards_unqueue(&young_cards, region_range(region));
		if (region->has_pins)
			unpin_all(region);
		if (region->kind == REGION_LARGE && region->collected)
			*header_of(large_object_of(region)) &= ~HEADER_KEPT;
		region->collected = region->has_pins = false;
		region->references = 0;
		if (has_only_copies)
			region_free(region);
	}
}

static uintptr_t survivor(uintptr_t object)
{
	const struct region *region = region_of(object);

	if (!region->collected)
		return object;
	if (region->kind == REGION_LARGE)
		return region->references ? object : 0;

	uint64_t header = *header_of(object);

	return header & HEADER_FORWARDED ? header - HEADER_FORWARDED :
	       (header & (HEADER_KEPT | HEADER_UNREACHED)) == HEADER_KEPT ? object :
									    0;
}

static void reach_inferred(void *copier)
{
	struct gray *gray = gray_rejoin();

	for_each_region(region, SMALL_KINDS) {
		struct range granules = region_granules(region);

		if (region->has_pins)
			for_each_set_bit(granule, heap.marks, granules.start, granules.end)
				pin(object_at(granule), gray);
	}
	workers_run(evacuate_job, ((struct copier *)copier)->sum);
}

void evacuate_weak(struct evacuation *evacuation, weak_processor *process)
{
	struct copier copier = copier_new(evacuation);
	struct reachability trace = { .covers_old = evacuation->is_mixed,
				      .survivor = survivor,
				      .keep = slot_reachability_keep,
				      .drain = slot_reachability_drain,
				      .reach_inferred =
					      evacuation->defers_inferred ? reach_inferred : NULL,
				      .visit = visit_alone,
				      .argument = &copier };

	process(&trace, false);
	copier_finish(&copier);
}

/* Makes the objects that stayed the region's only ones. Returns the bytes of those of full age. */
static size_t age_residents(struct region *region, size_t full_age)
{
	struct range words = region_words(region);
	size_t aged_bytes = 0;

	region->live = 0;
	for (size_t word = words.start; word < words.end; word++) {
		uint64_t kept = heap.starts[word] = heap.marks[word];

		if (kept)
			heap.marks[word] = 0;
		for (; kept; kept &= kept - 1) {
			uint64_t *header = header_of(object_at_bit(word, kept));
			size_t size = header_cell_size(*header);

			aged_bytes += header_age(*header) >= full_age ? size : 0;
			region->live += size;
			*header = header_aged(*header & ~HEADER_KEPT);
		}
	}
	return aged_bytes;
}

static void settle_large(struct region *region)
{
	if (!region->references) {
		old_free_large(region);
		return;
	}
	*header_of(large_object_of(region)) &= ~HEADER_KEPT;
	region->is_reclaim_candidate = !is_popular(region);
	region->references = 0;
	region->collected = false;
}

static void settle(struct region *region)
{
	if (!region->collected)
		return;
	if (region->kind == REGION_LARGE) {
		settle_large(region);
		return;
	}
	if (!region->has_pins) {
		(region->kind == REGION_OLD ? old_free_region : region_free)(region);
		return;
	}
	region->collected = region->has_pins = false;

	bool has_aged = tenures_residents ? age_residents(region, 1) > 0 :
					    age_residents(region, options.tenuring_threshold) >=
						    heap.region_size / 8;
	bool stays_young = !has_aged && region_suits_eden(region) && !is_popular(region);

	region->references = 0;
	if (region->kind != REGION_OLD) {
		if (stays_young) {
			eden_adopt(region);
			return;
		}
		region_convert(region, REGION_OLD);
		cards_note(&young_cards, region_range(region));
	}
	if (region_is_tracked(region))
		cards_note_arrival(region_range(region));
	old_sweep(region);
}

void evacuate_tenure_residents(void)
{
	tenures_residents = true;
}

void evacuate_finish(struct evacuation *evacuation)
{
	promoted_little =
		evacuation->promoted - evacuation->promoted_pointer_free < LITTLE_PROMOTION;
	regions_expect_few_stores(false);
	workers_each_region(YOUNG_KINDS | KIND(REGION_LARGE) |
				    (evacuation->is_mixed ? KIND(REGION_OLD) : 0),
			    settle);
	tenures_residents = false;
	cards_end_scan(evacuation->counts.cards_scanned, evacuation->counts.cards_with_pointers,
		       evacuation->counts.busy_cards, evacuation->counts.card_work_ns);
}
