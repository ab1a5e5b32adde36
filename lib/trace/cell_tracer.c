// SPDX-License-Identifier: MIT
#include "trace/cell_tracer.h"
#include "heap/cards.h"
#include "heap/cell_layout.h"
#include "os/filter.h"
#include "thread/background.h"
#include "thread/workers.h"
#include "trace/trace.h"

/* An entry of a gray stack is a reached cell, or the rest of a large one from that address on. */
#define LARGE_PIECE (4 * KIB)

enum { ENTRIES_PER_CHECK = 64, CHUNK_WORDS = 64, CHUNK_GRANULES = 32, FEW_GRANULES = 4 };

const struct cell_client *cell_client;

static struct {
	uint64_t *unreached, *cards;
	uint64_t deadline;
	word_filter *filter;
	struct gray *own; /* the stack of the thread that runs the pause or the slice */
	struct root_visitor visitor;
} marker;

/* What workers write. */
static struct {
	size_t next_card;
	size_t cards_scanned, cards_with_pointers;
	bool has_left_work;
} cache_aligned progress;

/* Cells that a helper has reached, and that the program must scan on the pausing thread. */
static struct {
	struct spinlock lock;
	uintptr_t *cells;
	size_t count, capacity;
} deferred;

/* One worker's state, for the compiler to keep in registers. */
struct tracer {
	uintptr_t base;
	size_t span;
	uint64_t *unreached;
	const struct cell_page *pages;
	bool is_shared, takes_any_offset;
	unsigned int until_check;
	struct gray *gray;
	struct pusher *pusher;
};

static force_inline struct tracer tracer_for(struct gray *gray, struct pusher *pusher)
{
	return (struct tracer){ .base = heap.base,
				.span = range_size(gray->wanted),
				.unreached = marker.unreached,
				.pages = cells.pages,
				.is_shared = workers_awake() > 1,
				.takes_any_offset = cells.takes_any_offset,
				.until_check = 1,
				.gray = gray,
				.pusher = pusher };
}

/* Two workers may both take a cell, and then both scan it. */
static force_inline void take(const struct tracer *tracer, size_t first, size_t count)
{
	uint64_t *word = &tracer->unreached[first / BITS_PER_WORD];

	if (unlikely(first % BITS_PER_WORD + count > BITS_PER_WORD)) {
		bitmap_clear_range(tracer->unreached, first, first + count);
		return;
	}

	uint64_t bits = ~UINT64_C(0) >> (BITS_PER_WORD - count) << first % BITS_PER_WORD;

	if (tracer->is_shared)
		__atomic_fetch_and(word, ~bits, __ATOMIC_RELAXED);
	else
		*word &= ~bits;
}

static force_inline void push(const struct tracer *tracer, uintptr_t entry)
{
	struct gray *gray = tracer->gray;

	if (likely(tracer->pusher->top < gray->entries + GRAY_CAPACITY)) {
		*tracer->pusher->top++ = entry;
		return;
	}
	gray->top = tracer->pusher->top;
	gray_push_slow(gray, entry);
	tracer->pusher->top = gray->top;
}

/* An unreached cell's block was made before the last pause, so its description is stable. */
static force_inline void reach_offset(const struct tracer *tracer, size_t offset)
{
	const struct cell_page *page = &tracer->pages[offset >> OS_PAGE_SHIFT];
	size_t first = cell_first_granule(page, offset / GRANULE);

	if (!tracer->takes_any_offset && !is_valid_offset(offset - first * GRANULE))
		return;
	take(tracer, first, page->granules);
	if (page->scan != SCAN_NONE)
		push(tracer, tracer->base + first * GRANULE);
}

static force_inline void reach(uintptr_t value, void *argument)
{
	const struct tracer *tracer = argument;
	size_t offset = value - tracer->base;

	if (offset < tracer->span && bitmap_test(tracer->unreached, offset / GRANULE))
		reach_offset(tracer, offset);
}

/* The memory around a granule that has no unreached cell, as far as that is quickly seen. */
static struct range reached_around(const uint64_t *unreached, size_t granule)
{
	size_t from = left_of(granule, PAGE_GRANULES);
	size_t before = bitmap_last_set(unreached, from, granule);
	size_t end = min_size(granule + 2 * PAGE_GRANULES, heap.reserved / GRANULE);

	return (struct range){ object_at(before < granule ? before + 1 : from),
			       object_at(bitmap_next_set(unreached, granule, end)) };
}

/*
 * Scans some granules of the chunk that starts at `first`, where few words lead to work. Cells that
 * survived together lie together, and mostly point to each other. So vector compares drop the words
 * that point into *near, and with them most of the look-ups.
 */
static force_inline void scan_chunk(struct tracer *tracer, size_t first, uint32_t granules,
				    struct range *near)
{
	const uintptr_t *words = heap_word(object_at(first));
	uint64_t hits = bits_doubled(granules);

	if (__builtin_popcount(granules) > FEW_GRANULES) {
		size_t own = first + __builtin_ctz(granules);

		if (!range_contains(*near, object_at(own)))
			*near = reached_around(tracer->unreached, own);
		hits &= marker.filter(words, CHUNK_WORDS, tracer->gray->wanted) &
			~marker.filter(words, CHUNK_WORDS, *near);
	}
	for (; hits; hits &= hits - 1)
		reach(READ_ONCE(words[__builtin_ctzll(hits)]), tracer);
}

static no_inline void scan_described(struct gray *gray, struct range cell, struct range part)
{
	struct pusher pusher = { .top = gray->top };
	struct tracer tracer = tracer_for(gray, &pusher);

	cell_each_value(cell, part, reach, &tracer);
	gray->top = pusher.top;
}

static bool must_stop(void)
{
	return background_should_yield() ||
	       (marker.deadline != OS_FOREVER && os_now_ns() > marker.deadline);
}

/* The last pause scans the program's own cells anyway. */
static no_inline void leave_entry(uintptr_t entry)
{
	/* Whoever takes the card must see that its cell is no longer white. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
	if (cell_page_of(entry)->scan != SCAN_BY_CLIENT)
		cards_set(cards.pending, (struct range){ entry, cell_around(entry).end });
	WRITE_ONCE(progress.has_left_work, true);
}

static void defer(uintptr_t cell)
{
	spin_lock(&deferred.lock);
	if (deferred.count == deferred.capacity) {
		size_t size = deferred.capacity * sizeof(cell), larger = 2 * size + OS_PAGE_SIZE;

		deferred.cells = os_remap(deferred.cells, size, larger);
		if (!deferred.cells)
			fatal("no memory to list the objects that have mark procedures");
		deferred.capacity = larger / sizeof(cell);
	}
	deferred.cells[deferred.count++] = cell;
	spin_unlock(&deferred.lock);
}

static no_inline void follow_unusual(struct gray *gray, uintptr_t entry)
{
	struct range cell = cell_around(entry);
	struct range part = { entry, min_size(entry + LARGE_PIECE, cell.end) };

	if (cell_page_of(entry)->scan == SCAN_BY_CLIENT) {
		if (heap.is_paused && gray == marker.own)
			cell_client->scan_cell(cell, &marker.visitor);
		else if (heap.is_paused)
			defer(entry);
		return;
	}
	/* The rest goes below this piece's cells, where a thief gets it first. */
	if (part.end < cell.end)
		gray_push(gray, part.end);
	if (cell_page_of(entry)->scan != SCAN_ALL) {
		scan_described(gray, cell, part);
		return;
	}

	struct pusher pusher = { .top = gray->top };
	struct tracer tracer = tracer_for(gray, &pusher);
	struct range near = { 0 };

	for (size_t at = cell_granule(part.start); at < cell_granule(part.end);
	     at += CHUNK_GRANULES)
		scan_chunk(&tracer, at, UINT32_MAX, &near);
	gray->top = pusher.top;
}

static force_inline uintptr_t cell_of_entry(uintptr_t entry)
{
	return entry;
}

static force_inline void follow_cell(uintptr_t entry, struct gray *gray, struct pusher *pusher,
				     trace_visitor *unused, void *state)
{
	struct tracer *tracer = state;
	const struct cell_page *page = &tracer->pages[(entry - tracer->base) >> OS_PAGE_SHIFT];

	(void)unused;
	if (unlikely(!--tracer->until_check)) {
		tracer->until_check = must_stop() ? 1 : ENTRIES_PER_CHECK;
		if (tracer->until_check == 1) {
			leave_entry(entry);
			return;
		}
	}
	if (unlikely(page->scan != SCAN_ALL || !page->inverse)) {
		gray->top = pusher->top;
		follow_unusual(gray, entry);
		pusher->top = gray->top;
		return;
	}

	const uintptr_t *first = heap_word(entry);
	struct tracer pushing = *tracer;

	pushing.pusher = pusher;
	/* Last word first, so that the stack gives them back in the order of the fields. */
	for (const uintptr_t *word = first + 2 * (size_t)page->granules; word > first; word -= 2) {
		reach(READ_ONCE(word[-1]), &pushing);
		reach(READ_ONCE(word[-2]), &pushing);
	}
}

static no_inline void drain(struct gray *gray)
{
	struct tracer tracer = tracer_for(gray, NULL);

	trace_loop(gray, cell_of_entry, prefetch, follow_cell, NULL, &tracer);
}

/* The granules of one word of the tables whose cells count as sources. */
static force_inline uint64_t sources(const uint64_t *unreached, size_t word)
{
	/* Acquire: see claim() in space/cell_space.c. */
	uint64_t used = load_acquire(cells.used[word]);

	return used & ~READ_ONCE(cells.young[word]) & ~READ_ONCE(unreached[word]);
}

static void scan_described_card(struct gray *gray, size_t card)
{
	for (uintptr_t at = page_address(card), end = at + OS_PAGE_SIZE; at < end;) {
		struct range cell = cell_around(at);

		if (!cell.end)
			return;
		if (sources(marker.unreached, cell_granule(at) / BITS_PER_WORD) &
		    bit_mask(cell_granule(at)))
			scan_described(gray, cell, (struct range){ at, min_size(cell.end, end) });
		at = cell.end;
	}
}

static force_inline void prefetch_sources(const uint64_t *unreached, size_t word)
{
	const size_t line_granules = CACHE_LINE / GRANULE;
	uint64_t bits = sources(unreached, word);

	for (size_t half = 0; half < BITS_PER_WORD; half += CHUNK_GRANULES)
		if ((uint32_t)(bits >> half)) {
#pragma GCC unroll 8
			for (size_t at = half; at < half + CHUNK_GRANULES; at += line_granules)
				prefetch(object_at(word * BITS_PER_WORD + at));
		}
}

/* `next` is the card that will be scanned after it, or the same. */
static force_inline void scan_card(struct tracer *tracer, size_t card, size_t next,
				   struct range *near)
{
	const size_t words = PAGE_GRANULES / BITS_PER_WORD;

	for (size_t i = 0, word = card * words; i < words; i++, word++) {
		uint64_t bits = sources(tracer->unreached, word);

		prefetch_sources(tracer->unreached, next * words + i);
		if (bits && unlikely(tracer->pages[card].scan != SCAN_ALL)) {
			tracer->gray->top = tracer->pusher->top;
			scan_described_card(tracer->gray, card);
			tracer->pusher->top = tracer->gray->top;
			return;
		}
		for (size_t at = word * BITS_PER_WORD; bits; at += CHUNK_GRANULES) {
			scan_chunk(tracer, at, bits, near);
			bits >>= CHUNK_GRANULES;
		}
	}
}

/* Returns how many of them led to work. */
static no_inline size_t scan_cards(struct gray *gray, size_t first, uint64_t bits)
{
	struct pusher pusher = { .top = gray->top };
	struct tracer tracer = tracer_for(gray, &pusher);
	struct range near = { 0 };
	size_t useful = 0;

	while (bits) {
		const uintptr_t *top = pusher.top;
		size_t card = first + __builtin_ctzll(bits);

		bits &= bits - 1;
		scan_card(&tracer, card, bits ? first + __builtin_ctzll(bits) : card, &near);
		useful += pusher.top != top;
	}
	gray->top = pusher.top;
	return useful;
}

/* Takes the cards of one word of the table, or returns false if none is left. */
static bool scan_some_cards(struct gray *gray)
{
	size_t limit = align_up(READ_ONCE(cells.page_limit), BITS_PER_WORD);
	size_t from = READ_ONCE(progress.next_card), first;

	do {
		first = align_down(bitmap_next_set(marker.cards, from, limit), BITS_PER_WORD);
		if (first >= limit)
			return false;
	} while (!__atomic_compare_exchange_n(&progress.next_card, &from, first + BITS_PER_WORD,
					      false, __ATOMIC_RELAXED, __ATOMIC_RELAXED));

	uint64_t taken = bitmap_take(marker.cards, first, first + BITS_PER_WORD);
	size_t useful = scan_cards(gray, first, taken);

	__atomic_fetch_add(&progress.cards_scanned, __builtin_popcountll(taken), __ATOMIC_RELAXED);
	__atomic_fetch_add(&progress.cards_with_pointers, useful, __ATOMIC_RELAXED);
	return true;
}

static void drain_and_steal(struct gray *gray)
{
	do
		drain(gray);
	while (gray_find_work(gray));
}

static void trace_job(unsigned int worker, void *unused)
{
	struct gray *gray = gray_join(worker);

	(void)unused;
	while (!must_stop() && scan_some_cards(gray))
		drain(gray);
	drain_and_steal(gray);
}

static void visit_root(struct root_visitor *visitor, struct range range)
{
	if (!visitor->is_inferring) {
		cell_keep(range.start + 1);
		return;
	}
	for (uintptr_t at = align_down(range.start, GRANULE); at < range.end; at += GRANULE)
		cell_keep(at);
}

static void open_stacks(void)
{
	marker.own = gray_begin(marker.visitor.bounds);
}

struct root_visitor *cell_trace_begin(uint64_t *unreached, uint64_t *table, uint64_t deadline)
{
	marker.unreached = unreached;
	marker.cards = table;
	marker.filter = filter_choose();
	marker.deadline = deadline;
	marker.visitor = (struct root_visitor){
		.bounds = { heap.base, page_address(READ_ONCE(cells.page_limit)) },
		.visit = visit_root,
	};
	progress = (typeof(progress)){ 0 };
	open_stacks();
	return &marker.visitor;
}

void cell_trace(void)
{
	progress.next_card = 0;
	do {
		while (deferred.count)
			gray_push(marker.own, deferred.cells[--deferred.count]);
		workers_run(trace_job, NULL);
		open_stacks();
	} while (deferred.count);
	marker.deadline = OS_FOREVER;
}

bool cell_trace_left_work(void)
{
	return progress.has_left_work;
}

void cell_trace_count_cards(size_t *scanned, size_t *with_pointers)
{
	*scanned = progress.cards_scanned;
	*with_pointers = progress.cards_with_pointers;
}

void cell_trace_stack(void)
{
	drain_and_steal(marker.own);
}

bool cell_is_unreached(uintptr_t address)
{
	return range_contains(marker.visitor.bounds, address) &&
	       bitmap_test(marker.unreached, cell_granule(address));
}

void cell_keep(uintptr_t address)
{
	if (!cell_is_unreached(address))
		return;

	struct pusher pusher = { .top = marker.own->top };
	struct tracer tracer = tracer_for(marker.own, &pusher);

	tracer.takes_any_offset = true;
	reach_offset(&tracer, address - heap.base);
	marker.own->top = pusher.top;
}

void cell_keep_contents(struct range cell, bool ignores_own_address)
{
	struct range granules = cell_granules(cell);
	enum cell_scan scan = cell_page_of(cell.start)->scan;

	if (scan == SCAN_NONE)
		return;
	if (ignores_own_address)
		bitmap_clear_range(marker.unreached, granules.start, granules.end);
	if (scan == SCAN_BY_CLIENT)
		cell_client->scan_cell(cell, &marker.visitor);
	else
		scan_described(marker.own, cell, cell);
	if (ignores_own_address)
		bitmap_set_range(marker.unreached, granules.start, granules.end);
	cell_trace_stack();
	open_stacks();
}
