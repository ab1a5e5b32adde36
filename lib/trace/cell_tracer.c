// SPDX-License-Identifier: MIT
#include "trace/cell_tracer.h"
#include "os/array.h"
#include "thread/background.h"
#include "trace/cell_roots.h"
#include "trace/cell_scan.h"

/*
 * An entry of a gray stack is a reached cell, or the rest of a large one from that address on.
 *
 * Where targets are scattered, their bits are seldom in the cache, and no branch on them can be
 * predicted. So while the loop has no credit, a word becomes an edge: an offset that waits while
 * its bit is fetched, until there are many or the stack is empty. A cell adds three a word at most.
 */
enum { MANY_EDGES = 64, MOST_EDGES = MANY_EDGES + 3 * BITS_PER_WORD };

/* No order has to be kept, so a far target costs as many near ones as a miss of the cache does. */
enum { MISS_COST = 32 };
/* A word that points so far from the last one costs too, since its target may be no entry. */
enum { FAR_AWAY = 64 * KIB, FAR_WORD_COST = 4 };
enum { ENTRIES_PER_CHECK = 32, SHORT_BACKLOG = 256 };

/* Static data is a root, so it holds no address of a cell. */
static struct {
	uint64_t deadline;
	enum inferred_cells inferred;
	bool counts_repeats, was_interrupted, has_reached_all;
	struct gray *own; /* the stack of the thread that runs the pause or the slice */
	struct root_visitor *visitor;
} marker;

/* What workers write. */
static struct {
	size_t next_card;
	struct trace_counts counts;
	bool has_left_work;
} cache_aligned progress;

/* Cells that a helper has reached, and that the program must scan on the pausing thread. */
static ARRAY_OF(uintptr_t) deferred;
static struct spinlock deferred_lock;

/* For all the words of a cell that has a bit for each: as three values, each between two cells. */
static force_inline bool has_room(const struct tracer *tracer)
{
	return *tracer->top < tracer->gray->entries + GRAY_CAPACITY - 6 * BITS_PER_WORD;
}

static force_inline void add_edge(struct tracer *tracer, size_t offset, bool is_slot)
{
	offset &= -(size_t)((offset - tracer->low < tracer->span) & !(is_slot & offset));
	tracer->edges[tracer->edge_count] = offset;
	tracer->edge_count += fetch_if_candidate(tracer, offset);
}

static force_inline void follow_edges(struct tracer *tracer)
{
	size_t *edges = tracer->edges, count = 0;

	for (size_t i = 0; i < tracer->edge_count; i++) {
		size_t offset = edges[i];
		size_t is_wanted = bitmap_test(tracer->unreached, offset >> tracer->shift);

		fetch_page(tracer, offset & -is_wanted);
		edges[count] = offset;
		count += is_wanted;
	}
	/* Several may lead to one cell. */
	while (count--)
		if (bitmap_test(tracer->unreached, edges[count] >> tracer->shift)) {
			uintptr_t cell = mark(tracer, edges[count]);

			if (cell) {
				prefetch(cell);
				push(tracer, cell);
			}
		}
	tracer->edge_count = 0;
}

/* Without `credit` it makes an edge. */
static force_inline void reach_value(struct tracer *tracer, uintptr_t value, bool is_slot,
				     long *credit)
{
	size_t offset = (value & tracer->address_mask) - tracer->base;

	/* Many words of an untyped cell are never pointers, which a branch can learn. */
	if ((credit || !is_slot) && offset - tracer->low >= tracer->span)
		return;
	if (unlikely(!is_slot && tracer->may_be_filled))
		reach_cell_before(tracer, offset);
	if (!credit) {
		add_edge(tracer, offset, is_slot);
		return;
	}
	if (offset - tracer->last_offset + FAR_AWAY > 2 * FAR_AWAY)
		*credit = (*credit < MOST_CREDIT ? *credit : MOST_CREDIT) - FAR_WORD_COST;
	tracer->last_offset = offset;
	if (!(is_slot && offset & 1) && is_unreached(tracer, offset))
		reach_offset(tracer, offset);
}

/* A word of an untyped cell may also be two narrow references. */
static force_inline void reach_halves(struct tracer *tracer, uintptr_t value, bool is_slot,
				      long *credit)
{
	if (has_narrow_slots(tracer) && !is_slot)
		for (int half = 0; half < 2; half++, value >>= 32)
			reach_value(tracer, narrow_decode(value), false, credit);
}

static bool must_stop(void)
{
	return background_should_yield() ||
	       (marker.deadline != OS_FOREVER && os_now_ns() >= marker.deadline);
}

/* The last pause scans the program's own cells anyway. */
static no_inline void leave_entry(uintptr_t entry)
{
	struct range rest = { entry, cell_around(entry).end }, granules = cell_granules(rest);

	/*
	 * Whoever takes the card must see that its cell is no longer white. The mark may still be
	 * among those that this worker, or the one that it stole from, has gathered.
	 */
	if (range_size(granules) <= BITS_PER_WORD)
		bitmap_clear_range(cell_scan.unreached, granules.start, granules.end);
	__atomic_thread_fence(__ATOMIC_RELEASE);
	if (cell_page_of(entry)->scan != SCAN_BY_CLIENT)
		cards_queue(cell_scan.cards, rest);
	WRITE_ONCE(progress.has_left_work, true);
}

static void defer(uintptr_t cell)
{
	spin_lock(&deferred_lock);
	if (!array_append(deferred, cell))
		fatal("no memory for a list of objects to scan");
	spin_unlock(&deferred_lock);
}

static no_inline void follow_unusual(struct gray *gray, uintptr_t entry)
{
	enum cell_scan scan = cell_page_of(entry)->scan;
	struct range cell = cell_around(entry);

	if (scan == SCAN_BY_CLIENT) {
		if (heap.is_paused && gray == marker.own)
			binding->scan_cell(cell, marker.visitor);
		else if (heap.is_paused)
			defer(entry);
		return;
	}
	struct range part = { entry, min_size(entry + LARGE_PIECE, cell.end) };

	/* The rest goes below this piece's cells, where a thief gets it first. */
	if (part.end < cell.end) {
		gray_push(gray, part.end);
		/* If the piece leads to nothing new, the loop has nothing to offer. */
		if (READ_ONCE(gray_hunger.workers) && !READ_ONCE(gray->offer.count))
			gray_offer(gray);
	}
	if (scan_takes_every_word(scan))
		cell_scan_words(gray, part);
	else
		cell_scan_described(gray, cell, part);
}

static force_inline uintptr_t target_of_entry(uintptr_t entry)
{
	return entry;
}

static force_inline void fetch_cell(uintptr_t cell)
{
	prefetch(cell);
	prefetch(cell + CACHE_LINE / 2);
}

struct words {
	uint64_t bits; /* for each that may be a pointer, or 0 if it takes more to tell */
	enum slot_width width;
};

static force_inline struct words words_of(uintptr_t cell, const struct cell_page *page)
{
	const struct cell_bin *bin = &cells.bins[page->bin];

	if (likely(bin->slot_words) || page->scan != SCAN_BY_HEADER || !bin->has_shapes)
		return (struct words){ bin->slot_words, scan_width(page->scan) };

	uint32_t shape = READ_ONCE(*cell_shape(cell));
	/* A thread that a fork left behind may have made a cell whose type is gone. */
	const struct pgc_type *type = shape & 1 ? NULL : type_table[shape >> 1];

	if (!type)
		return (struct words){ 0 };
	return type->slot_words ? (struct words){ type->slot_words, SLOT_WIDE } :
				  (struct words){ type->narrow_slots, SLOT_NARROW };
}

/*
 * A walk over such bits, last word first, so that the stack gives them back in the order of the
 * fields. A search for the highest bit takes longer than most words do, so only a gap gets one.
 */
struct word_walk {
	uint64_t left; /* its highest bit is for the word before this one: */
	size_t word;
};

static force_inline struct word_walk past_gap(struct word_walk walk)
{
	unsigned int gap = __builtin_clzll(walk.left);

	return (struct word_walk){ walk.left << gap, walk.word - gap };
}

static force_inline size_t next_word(struct word_walk *walk)
{
	if (unlikely((int64_t)walk->left >= 0))
		*walk = past_gap(*walk);
	walk->left <<= 1;
	return --walk->word;
}

/* A tree that was built from its leaves lies in the opposite order, with the last child nearest. */
static force_inline void order_children(uintptr_t cell, uintptr_t *from, uintptr_t *to)
{
	if (to == from + 2 && cell - from[0] <= NEARBY) {
		uintptr_t last = from[0];

		from[0] = from[1];
		from[1] = last;
	}
}

/*
 * Cells that were made together lie together, and mostly point to each other. Within one page they
 * are all alike, so this goes on there for as long as it can, with no look-up but that of the bit.
 */
static force_inline void follow_in_page(struct tracer *tracer, struct pusher *pusher,
					uintptr_t cell, const struct cell_page *page,
					uint64_t words, enum slot_width width, bool is_slot)
{
	const uintptr_t start = align_down(cell, OS_PAGE_SIZE), base = tracer->base;
	const uint32_t granules = page->granules, inverse = page->inverse;
	const unsigned int shift = tracer->shift;
	const struct word_walk all = past_gap((struct word_walk){ words, BITS_PER_WORD });

	for (;;) {
		uintptr_t *from = pusher->top;

		for (struct word_walk walk = all; walk.left;) {
			uintptr_t value = slot_load_at(cell, width, next_word(&walk));
			/* Rotated, so that one test is of its range and of its alignment. */
			size_t place =
				(value - start) >> shift |
				(width == SLOT_WIDE && is_slot ? (value - start) << (64 - shift) :
								 0);

			reach_halves(tracer, value, is_slot, &pusher->credit);
			if (place - 1 >= (OS_PAGE_SIZE >> shift) - 1 ||
			    ((uint32_t)place * inverse & INT32_MAX) >= inverse ||
			    (!is_slot && !has_plain_tag(tracer, value))) {
				if (value)
					reach_value(tracer, value, is_slot, &pusher->credit);
			} else if (bitmap_test(tracer->unreached, (value - base) >> shift) &&
				   take(tracer, (value - base) >> shift, granules)) {
				*pusher->top++ =
					is_slot ? value : align_down(value, bit_mask(shift));
			}
		}
		order_children(cell, from, pusher->top);
		if (pusher->top == tracer->gray->bottom ||
		    pusher->top[-1] - start >= OS_PAGE_SIZE || !has_room(tracer) ||
		    pusher->credit <= 0)
			return;
		pusher->credit++;
		prefetch(pusher->top[-1] + (pusher->top[-1] > cell ? OS_PAGE_SIZE : -OS_PAGE_SIZE));
		cell = *--pusher->top;
	}
}

static force_inline void follow_words(struct tracer *tracer, uintptr_t cell, uint64_t words,
				      enum slot_width width, bool is_slot, long *credit)
{
	for (struct word_walk walk = { words, BITS_PER_WORD }; walk.left;) {
		uintptr_t value = slot_load_at(cell, width, next_word(&walk));

		reach_halves(tracer, value, is_slot, credit);
		reach_value(tracer, value, is_slot, credit);
	}
}

/* Whether each word of an untyped cell stands for one offset, which needs no look at its page. */
static force_inline bool has_plain_edges(const struct tracer *tracer)
{
	return !tracer->closed_pages && !has_narrow_slots(tracer) && !tracer->may_be_filled;
}

/* Cells of all sizes take turns in the queue, so a branch on a word could not be predicted. */
static force_inline void add_plain_edges(struct tracer *tracer, uintptr_t cell, size_t words)
{
	for (; words; words -= 2)
#pragma GCC unroll 2
		for (size_t back = 1; back <= 2; back++) {
			size_t offset = (slot_load_at(cell, SLOT_WIDE, words - back) &
					 tracer->address_mask) -
					tracer->base;

			tracer->edges[tracer->edge_count] = offset;
			tracer->edge_count += offset - tracer->low < tracer->span;
		}
}

static force_inline void scan_entry(struct tracer *tracer, struct gray *gray, struct pusher *pusher,
				    uintptr_t entry)
{
	if (unlikely(!--tracer->until_check)) {
		tracer->until_check = must_stop() ? 1 : ENTRIES_PER_CHECK;
		if (tracer->until_check == 1) {
			leave_entry(entry);
			return;
		}
	}

	const struct cell_page *page = &tracer->pages[(entry - tracer->base) >> OS_PAGE_SHIFT];
	const struct cell_bin *bin = &cells.bins[page->bin];

	if (pusher->credit > 0 &&
	    likely(bin->slot_words && bin->pages == 1 && has_room(tracer) && !cell_scan.listener)) {
		if (has_narrow_slots(tracer) && scan_width(page->scan) == SLOT_NARROW)
			follow_in_page(tracer, pusher, entry, page, bin->slot_words, SLOT_NARROW,
				       true);
		else if (page->scan == SCAN_ALL)
			follow_in_page(tracer, pusher, entry, page, bin->slot_words, SLOT_WIDE,
				       false);
		else
			follow_in_page(tracer, pusher, entry, page, bin->slot_words, SLOT_WIDE,
				       true);
		return;
	}

	struct words words = words_of(entry, page);

	if (unlikely(!words.bits)) {
		/* A mark procedure may ask about marks. */
		flush_marks(tracer);
		gray->top = pusher->top;
		follow_unusual(gray, entry);
		pusher->top = gray->top;
		if (!page->inverse)
			tracer->until_check = 1;
	}

	enum slot_width width = has_narrow_slots(tracer) ? words.width : SLOT_WIDE;

	/* Along a list nothing could be done while an edge waits. */
	if (pusher->credit > 0 || pusher->top == gray->bottom)
		follow_words(tracer, entry, words.bits, width, page->scan != SCAN_ALL,
			     &pusher->credit);
	else if (width == SLOT_NARROW)
		follow_words(tracer, entry, words.bits, SLOT_NARROW, true, NULL);
	else if (page->scan == SCAN_ALL && has_plain_edges(tracer))
		add_plain_edges(tracer, entry, __builtin_popcountll(words.bits));
	else if (page->scan == SCAN_ALL)
		follow_words(tracer, entry, words.bits, SLOT_WIDE, false, NULL);
	else
		follow_words(tracer, entry, words.bits, SLOT_WIDE, true, NULL);
}

static force_inline void follow_cell(uintptr_t entry, struct gray *gray, struct pusher *pusher,
				     trace_visitor *unused, void *state)
{
	struct tracer *tracer = state;

	(void)unused;
	tracer->top = &pusher->top;
	scan_entry(tracer, gray, pusher, entry);
	if (tracer->edge_count && (tracer->edge_count >= MANY_EDGES || pusher->top == gray->bottom))
		follow_edges(tracer);
	tracer->top = NULL;
}

static force_inline void follow_all(struct gray *gray, bool is_young, unsigned int shift)
{
	struct tracer tracer = tracer_for(gray, shift);
	size_t edges[MOST_EDGES];

	if (!is_young) {
		tracer.closed_pages = NULL;
		tracer.low = 0;
	} else if (!tracer.closed_pages) {
		__builtin_unreachable();
	}
	tracer.gathers = true;
	tracer.edges = edges;
	trace_loop(gray, target_of_entry, fetch_cell, follow_cell, NULL, &tracer, MISS_COST);
	flush_marks(&tracer);
}

static no_inline void drain_young(struct gray *gray)
{
	WITH_GRANULE_SHIFT(follow_all, gray, true);
}

static no_inline void drain_white(struct gray *gray)
{
	WITH_GRANULE_SHIFT(follow_all, gray, false);
}

static void drain(struct gray *gray)
{
	(is_young_trace() ? drain_young : drain_white)(gray);
}

static void drain_and_steal(struct gray *gray)
{
	do
		drain(gray);
	while (gray_find_work(gray));
}

/*
 * A marked young cell is a source, so its card would be scanned for nothing: cards come first. But
 * a trace that must soon stop would only turn its stack into cards again.
 */
static ptrdiff_t tolerable_backlog(void)
{
	if (!is_young_trace())
		return 0;
	return marker.deadline == OS_FOREVER && !background_request.deadline &&
			       !marker.was_interrupted ?
		       GRAY_CAPACITY / 2 :
		       SHORT_BACKLOG;
}

static void trace_job(unsigned int worker, void *unused)
{
	struct trace_counts counts = { 0 };
	struct gray *gray = gray_join(worker);
	uint64_t started = os_now_ns();
	ptrdiff_t backlog = tolerable_backlog();

	(void)unused;
	for (;;) {
		if (must_stop()) {
			WRITE_ONCE(progress.has_left_work, true);
			break;
		}

		struct card_batch batch = cards_claim(cell_scan.cards, &progress.next_card,
						      page_address(READ_ONCE(cells.page_limit)));
		uint64_t since = os_now_ns();

		if (!batch.bits)
			break;
		if (marker.has_reached_all)
			continue;
		counts.cards_with_pointers += cell_scan_cards(gray, batch);
		counts.card_work_ns += os_now_ns() - since;
		counts.cards_scanned += __builtin_popcountll(batch.bits);
		if (marker.counts_repeats)
			counts.repeated_cards += cards_count_repeated(batch);
		if (gray->top - gray->bottom > backlog)
			drain(gray);
	}
	drain_and_steal(gray);
	counts.work_ns = os_now_ns() - started;
	trace_counts_add(&progress.counts, &counts);
}

/* It has all closed cells, and the address just past each. */
static struct range closed_span(size_t limit)
{
	size_t first = bitmap_next_set(cells.closed_pages, 0, limit);
	size_t end = first < limit ? bitmap_last_set(cells.closed_pages, 0, limit) + 2 : first;

	return (struct range){ page_address(first), page_address(end) };
}

struct root_visitor *cell_trace_start(struct cell_trace_mode mode)
{
	size_t limit = READ_ONCE(cells.page_limit);

	cell_scan.unreached = mode.only_young ? cells.closed : heap.white;
	cell_scan.cards = mode.only_young ? &closed_cards : &cycle_cards;
	cell_scan.skips_young = mode.skips_young;
	marker.deadline = OS_FOREVER;
	marker.inferred = mode.inferred;
	marker.counts_repeats = mode.counts_repeats;
	marker.has_reached_all = mode.has_reached_all;
	marker.was_interrupted = mode.was_interrupted;
	progress = (typeof(progress)){ 0 };
	marker.own =
		gray_begin(mode.only_young ? closed_span(limit) :
					     (struct range){ heap.base, page_address(limit + 1) });
	return marker.visitor = cell_roots_start(marker.own, mode, limit);
}

bool cell_trace(void)
{
	uint64_t started = os_now_ns();

	progress.next_card = 0;
	do {
		while (deferred.count)
			gray_push(marker.own, deferred.items[--deferred.count]);
		workers_run(trace_job, NULL);
		gray_rejoin();
	} while (deferred.count);
	progress.counts.elapsed_ns += os_now_ns() - started;
	return !progress.has_left_work;
}

void cell_trace_allow(uint64_t ns)
{
	marker.deadline = ns == OS_FOREVER ? OS_FOREVER : os_now_ns() + ns;
}

bool cell_trace_must_stop(void)
{
	return must_stop();
}

struct trace_counts cell_trace_counts(void)
{
	return progress.counts;
}

void cell_trace_stack(void)
{
	drain_and_steal(marker.own);
	gray_rejoin();
}

bool cell_is_unreached(uintptr_t address)
{
	return cell_bit(cell_scan.unreached, address);
}

void cell_keep(uintptr_t address)
{
	if (!cell_is_unreached(address))
		return;

	struct tracer tracer = tracer_for(marker.own, heap.granule_shift);

	tracer.is_plain = true;
	reach_offset(&tracer, address - heap.base);
}

void cell_keep_contents(struct range cell, bool ignores_own_address)
{
	struct range granules = cell_granules(cell);
	enum cell_scan scan = cell_page_of(cell.start)->scan;

	if (scan == SCAN_NONE)
		return;
	if (ignores_own_address)
		bitmap_clear_range(cell_scan.unreached, granules.start, granules.end);
	if (scan == SCAN_BY_CLIENT)
		binding->scan_cell(cell, marker.visitor);
	else
		cell_scan_described(marker.own, cell, cell);
	if (ignores_own_address)
		bitmap_set_range(cell_scan.unreached, granules.start, granules.end);
}

static uintptr_t survivor(uintptr_t cell)
{
	return cell_is_unreached(cell) ? 0 : cell;
}

static void keep_target(uintptr_t slot)
{
	cell_keep(slot_target(slot, SLOT_WIDE));
}

/* A listener hears of one cell at a time, so the helpers are then left out. */
static void drain_for_weak(const struct reachability *trace, struct reach_listener *listener)
{
	(void)trace;
	cell_scan.listener = listener;
	if (listener)
		cell_trace_stack();
	else if (marker.own->top != marker.own->bottom)
		cell_trace();
	cell_scan.listener = NULL;
}

static size_t white_bytes(void)
{
	return CELL_GRANULE * bitmap_count(heap.white, 0, cells.page_limit * PAGE_GRANULES);
}

static void reach_inferred(void *unused)
{
	bool is_measured = marker.inferred == INFERRED_ARE_MEASURED;
	size_t before = is_measured ? white_bytes() : 0;

	(void)unused;
	cell_roots_keep_waiting();
	drain_for_weak(NULL, NULL);
	if (is_measured)
		inferred_bytes = before - white_bytes();
}

struct reachability cell_reachability(void)
{
	return (struct reachability){ .covers_old = !is_young_trace(),
				      .survivor = survivor,
				      .keep = keep_target,
				      .drain = drain_for_weak,
				      .reach_inferred = reach_inferred };
}
