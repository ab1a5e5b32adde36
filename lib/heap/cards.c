// SPDX-License-Identifier: MIT
#include "heap/cards.h"
#include "heap/regions.h"

/* These cost less than lifting a watch and restoring it. */
enum { FEW_FAULTS = 8 };

struct card_reader young_cards, closed_cards, cycle_cards;

/* All but the young collection, whose cards come first. */
static struct card_reader *readers;

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable */
#define for_each_other_reader(reader)                                                 \
	for (struct card_reader *reader = readers; reader; (reader) = (reader)->next) \
		if ((reader)->is_recording)
/* NOLINTEND(bugprone-macro-parentheses) */

static uint64_t *seen; /* what young collections last scanned, to tell which cards repeat */
static uint64_t *part_report; /* zero between the calls of cards_harvest_part */
static bool suspended, harvested_early;
/* So many cards get young pointers that a new page, too, is expected to cost more if watched. */
static bool mostly_busy;

static struct {
	bool is_new;
	size_t cards, with_pointers, tracked_bytes;
	uint64_t ns;
} last_scan;

bool cards_subscribe(struct card_reader *reader)
{
	*reader = (struct card_reader){ .noted_bits = heap_table_open(1, card_size()),
					.queued_bits = heap_table_open(1, card_size()) };
	if (!reader->noted_bits || !reader->queued_bits)
		return false;
	reader->next = readers;
	readers = reader;
	return true;
}

void cards_open(void)
{
	heap.card_shift = pgc_barrier_card_shift(heap.barrier);
	seen = heap_table_open(1, card_size());
	part_report = heap_table_open(1, card_size());
	cards_subscribe(&young_cards);
	cards_start(&young_cards);
	readers = NULL;
	cards_subscribe(&closed_cards);
	cards_subscribe(&cycle_cards);
}

/* The next run of adjacent regions that pass, after `previous`; empty if there is none. */
static struct range next_run(struct range previous, bool (*passes)(const struct region *region))
{
	struct range run = { 0 };

	for (struct region *region = region_next(region_of(previous.end), OLD_KINDS); region;
	     region = region_next(region + 1, OLD_KINDS)) {
		if (run.end && region_range(region).start != run.end)
			break;
		if (!passes(region))
			continue;
		run.start = run.end ? run.start : region_range(region).start;
		run.end = region_range(region).end;
	}
	return run;
}

#define for_each_region_run(run, passes) \
	for (struct range run = { 0, heap.base }; ((run) = next_run(run, passes)).end;)
#define for_each_tracked(run) for_each_region_run(run, region_is_tracked)

static size_t card_after(struct range range)
{
	return card_of(range.end + card_size() - 1);
}

static uintptr_t card_address(size_t card)
{
	return heap.base + (card << heap.card_shift);
}

void cards_note(struct card_reader *reader, struct range range)
{
	bitmap_set_range(reader->noted_bits, card_of(range.start), card_after(range));
}

void cards_unnote(struct card_reader *reader, struct range range)
{
	bitmap_clear_range(reader->noted_bits, card_of(range.start), card_after(range));
}

size_t cards_count_noted(const struct card_reader *reader, struct range range)
{
	return bitmap_count(reader->noted_bits, card_of(range.start), card_after(range));
}

void cards_queue(struct card_reader *reader, struct range range)
{
	bitmap_set_range(reader->queued_bits, card_of(range.start), card_after(range));
}

void cards_unqueue(struct card_reader *reader, struct range range)
{
	bitmap_clear_range(reader->queued_bits, card_of(range.start), card_after(range));
}

struct range cards_next_queued(const struct card_reader *reader, struct range range)
{
	size_t end = card_after(range);
	size_t card = bitmap_next_set(reader->queued_bits, card_of(range.start), end);

	return (struct range){ card_address(card), card_address(card + (card < end)) };
}

static struct card_batch take_batch(struct card_reader *reader, size_t first, size_t end)
{
	return (struct card_batch){ card_address(align_down(first, BITS_PER_WORD)),
				    bitmap_take(reader->queued_bits, first, end) };
}

struct card_batch cards_dequeue(struct card_reader *reader, struct range *rest, size_t most)
{
	size_t last = card_of(rest->end);
	size_t first = bitmap_next_set(reader->queued_bits, card_of(rest->start), last);
	size_t end = min_size(align_up(first + 1, BITS_PER_WORD), last);

	if (most < BITS_PER_WORD && bitmap_count(reader->queued_bits, first, end) > most)
		end = first + most;
	rest->start = card_address(end);
	return first < end ? take_batch(reader, first, end) : (struct card_batch){ 0 };
}

struct card_batch cards_claim(struct card_reader *reader, size_t *cursor, uintptr_t end)
{
	size_t limit = align_up(card_of(end), BITS_PER_WORD), from = READ_ONCE(*cursor), first;

	do {
		first = align_down(bitmap_next_set(reader->queued_bits, from, limit),
				   BITS_PER_WORD);
		if (first >= limit)
			return (struct card_batch){ 0 };
	} while (!compare_exchange(*cursor, &from, first + BITS_PER_WORD, __ATOMIC_RELAXED));
	return take_batch(reader, first, first + BITS_PER_WORD);
}

size_t cards_count_repeated(struct card_batch batch)
{
	uint64_t *word = &seen[card_of(batch.base) / BITS_PER_WORD], before = READ_ONCE(*word);

	WRITE_ONCE(*word, batch.bits);
	return __builtin_popcountll(batch.bits & before);
}

void cards_note_arrival(struct range range)
{
	for_each_other_reader(reader)
		cards_note(reader, range);
}

void cards_note_store(uintptr_t slot)
{
	if (suspended || !region_is_tracked(region_of(slot)))
		return;
	card_remember(slot);
	cards_note_arrival((struct range){ slot, slot + 1 });
}

void cards_track(struct range range)
{
	if (suspended || !region_is_tracked(region_of(range.start)))
		return;
	barrier_must(pgc_barrier_track(heap.barrier, (void *)range.start, range_size(range)));
	/* A barrier leaves the pages unwatched that will be scanned anyway. */
	if (mostly_busy)
		cards_note(&young_cards, range);
}

void cards_untrack(struct range range)
{
	if (suspended)
		return;
	barrier_must(pgc_barrier_untrack(heap.barrier, (void *)range.start, range_size(range)));
	cards_unnote(&young_cards, range);
	if (harvested_early)
		cards_unqueue(&young_cards, range);
	for_each_other_reader(reader) {
		cards_unnote(reader, range);
		cards_unqueue(reader, range);
	}
}

/* With `clear_source`, returns how many cards `from` had. */
static size_t add_table(uint64_t *into, uint64_t *from, bool clear_source)
{
	size_t count = 0;

	/* Only tracked regions have bits, but the table is far smaller than theirs. */
	for (size_t card = card_of(heap_range().start), end = card_of(heap_range().end);
	     (card = bitmap_next_set(from, card, end)) < end;
	     card = align_up(card + 1, BITS_PER_WORD)) {
		size_t word = card / BITS_PER_WORD;
		/* A slice may take cards while an allocating thread notes more. */
		uint64_t bits = clear_source ?
					__atomic_exchange_n(&from[word], 0, __ATOMIC_ACQUIRE) :
					from[word];

		count += __builtin_popcountll(bits);
		into[word] |= bits;
	}
	return count;
}

static void note_for_others(uint64_t *harvested)
{
	for_each_other_reader(reader)
		if (reader->noted_bits != harvested)
			add_table(reader->noted_bits, harvested, false);
}

void cards_share_remembered(void)
{
	note_for_others(young_cards.noted_bits);
}

static struct range harvest_part(struct range part, bool rearm, uint64_t *for_young)
{
	part = barrier_harvest_part(heap.barrier, part, part_report, rearm);

	size_t end = card_of(part.end);

	for (size_t card = card_of(part.start);
	     (card = bitmap_next_set(part_report, card, end)) < end;) {
		size_t word = card / BITS_PER_WORD;

		for_young[word] |= part_report[word];
		for_each_other_reader(reader)
			reader->noted_bits[word] |= part_report[word];
		part_report[word] = 0;
	}
	return part;
}

struct range cards_harvest_part(struct range part, bool rearm)
{
	return harvest_part(part, rearm, young_cards.noted_bits);
}

struct range cards_rearm_next(uintptr_t from)
{
	struct range part = barrier_next_deferred(heap.barrier, from);

	if (!range_size(part))
		return part;
	harvested_early = true;
	return harvest_part(part, true, young_cards.queued_bits);
}

void cards_harvest(void)
{
	barrier_must(pgc_barrier_harvest(heap.barrier, young_cards.noted_bits, PGC_HARVEST_PAUSE));
	cards_share_remembered();
	/* Last, since the others have had these. */
	if (harvested_early)
		add_table(young_cards.noted_bits, young_cards.queued_bits, true);
	harvested_early = false;
}

/* The young collection's queue is empty by now, so it has room for the harvest. */
void cards_harvest_again(bool (*is_wanted)(uintptr_t card))
{
	uint64_t *written = young_cards.queued_bits;

	ASSERT(!harvested_early);
	barrier_must(pgc_barrier_harvest(heap.barrier, written, PGC_HARVEST_PAUSE));
	note_for_others(written);
	for_each_tracked(run) {
		for_each_set_bit(card, written, card_of(run.start), card_of(run.end))
			if (is_wanted && is_wanted(card_address(card)))
				card_remember(card_address(card));
		cards_unqueue(&young_cards, run);
	}
}

void cards_harvest_early(void)
{
	uint64_t *into = young_cards.queued_bits;

	/* That queue may still have cards that the others have had, so an empty table is better. */
	for_each_other_reader(reader) {
		cards_take(reader);
		into = reader->noted_bits;
	}
	/* Or the barrier would start to watch the busy cards. */
	add_table(into, young_cards.noted_bits, false);
	barrier_must(pgc_barrier_harvest(heap.barrier, into, 0));
	note_for_others(into);
	if (into != young_cards.queued_bits)
		add_table(young_cards.queued_bits, into, false);
	harvested_early = true;
}

void cards_unwatch(struct range range)
{
	if (barrier_fault_cost(heap.barrier))
		barrier_unwatch(heap.barrier, (void *)range.start, range_size(range));
}

/* The barrier may forget what it has seen there. */
void cards_expect_stores(struct range range)
{
	for (uintptr_t at = range.start; at < range.end; at = region_range(region_of(at)).end) {
		struct range part = range_overlap(range, region_range(region_of(at)));

		if (region_is_tracked(region_of(at))) {
			cards_note(&young_cards, part);
			cards_note_arrival(part);
		}
	}
	cards_unwatch(range);
}

static bool expects_many_faults(const struct region *region)
{
	return region_is_tracked(region) &&
	       cards_count_noted(&young_cards, region_range(region)) >= FEW_FAULTS;
}

void cards_unwatch_remembered(void)
{
	for_each_region_run(run, expects_many_faults)
		cards_unwatch(run);
}

void cards_begin_scan(struct card_reader *reader)
{
	uint64_t *empty = reader->queued_bits;

	reader->queued_bits = young_cards.noted_bits;
	young_cards.noted_bits = empty;
}

void cards_end_pause(void)
{
	barrier_must(pgc_barrier_resume(heap.barrier, young_cards.noted_bits));
	/* Only now, so that the log has the cost of resuming. */
	if (last_scan.is_new)
		barrier_note_scan(heap.barrier, last_scan.cards, last_scan.with_pointers,
				  last_scan.ns);
	last_scan.is_new = false;
}

void cards_end_scan(size_t scanned, size_t with_pointers, size_t busy, uint64_t ns)
{
	size_t bytes = barrier_tracked_bytes(heap.barrier);

	if (scanned)
		mostly_busy = busy * barrier_fault_cost(heap.barrier) > 2 * (bytes / card_size());
	last_scan = (typeof(last_scan)){ true, scanned, with_pointers, bytes, ns };
}

size_t cards_tracked_bytes(void)
{
	return last_scan.tracked_bytes;
}

void cards_start(struct card_reader *reader)
{
	reader->is_recording = true;
}

static void clear_table(uint64_t *table)
{
	for_each_set_run(run, table, card_of(heap_range().start), card_of(heap_range().end))
		bitmap_clear_range(table, run.start, run.end);
}

void cards_stop(struct card_reader *reader)
{
	if (reader->is_recording) {
		clear_table(reader->noted_bits);
		clear_table(reader->queued_bits);
	}
	reader->is_recording = false;
}

void cards_note_all(struct card_reader *reader)
{
	for_each_tracked(run)
		cards_note(reader, run);
}

size_t cards_take(struct card_reader *reader)
{
	return add_table(reader->queued_bits, reader->noted_bits, true);
}

void cards_take_copy(struct card_reader *reader)
{
	add_table(reader->queued_bits, reader->noted_bits, false);
}

void cards_hand_over(struct card_reader *from, struct card_reader *to)
{
	add_table(to->noted_bits, from->noted_bits, true);
}

void cards_hand_over_all(struct card_reader *from, struct card_reader *to)
{
	cards_hand_over(from, to);
	add_table(to->noted_bits, from->queued_bits, true);
}

void cards_forget_remembered(void)
{
	for_each_tracked(run)
		cards_unnote(&young_cards, run);
}

void cards_suspend(void)
{
	for_each_tracked(run)
		cards_untrack(run);
	suspended = true;
}

void cards_resume(void)
{
	suspended = false;
	for_each_tracked(run)
		cards_track(run);
	if (mostly_busy)
		return;
	/* Only the collector has stored pointers since cards_suspend: the result is of no use. */
	barrier_must(pgc_barrier_harvest(heap.barrier, young_cards.queued_bits, PGC_HARVEST_REARM));
	for_each_tracked(run)
		cards_unqueue(&young_cards, run);
}
