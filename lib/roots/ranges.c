// SPDX-License-Identifier: MIT
#include "roots/ranges.h"

#include "barrier/page_watch.h"
#include "heap/heap.h"
#include "roots/narrow_values.h"
#include "roots/scan.h"
#include "thread/world.h"

/* What ranges take to read. Below this, a harvest costs more than it saves. */
#define WORTH_CARDS_NS (16 * NS_PER_US)
/* Above these, they wait neither until they have lasted, nor even for a pause. */
#define URGENT_NS (100 * NS_PER_US)
#define IMMEDIATE_NS (500 * NS_PER_US)

enum { LASTING_PAUSES = 2, MIN_STATIC_SIZE = 256 * KIB };

static int compare_extents(const void *a, const void *b)
{
	const struct root_range *first = a, *second = b;

	return compare_keys(a, b) ?: compare_words(first->memory.end, second->memory.end);
}

/* ranges_lock guards them. */
static struct tree added = { .compare = compare_keys }, statics = { .compare = compare_extents };
static struct root_piece *loose; /* the newest first */
static uint64_t loose_ns;

static struct root_range *owner_of(struct root_piece *piece)
{
	return (struct root_range *)((char *)piece - offsetof(struct root_range, pieces));
}

static void enter(struct root_range *range)
{
	range->has_cards = false;
	range->added_after = roots_epoch();
	range->pieces[0].memory = whole_halves(range->memory);
	root_piece_link(range->pieces, &loose);
	loose_ns += root_cards_reading_ns(range->pieces[0].memory);
}

static void leave(struct root_range *range)
{
	if (range->has_cards) {
		root_cards_remove(whole_halves(range->memory), range->pieces);
	} else {
		root_piece_unlink(range->pieces);
		loose_ns -= root_cards_reading_ns(range->pieces[0].memory);
	}
}

static void give_cards(struct root_range *range)
{
	struct range words = whole_halves(range->memory);

	leave(range);
	if (!range_size(words) || root_cards_add(words, range->pieces))
		range->has_cards = true;
	else
		enter(range);
}

bool root_ranges_add(struct root_range *range)
{
	if (!tree_add(&added, range))
		return false;
	enter(range);
	return true;
}

struct root_range *root_ranges_remove(uintptr_t start)
{
	struct root_range *range =
		tree_remove(&added, &(struct root_range){ .memory.start = start });

	if (range)
		leave(range);
	return range;
}

/* Static data beside it may be gone without notice, so the chunks that it shares must wait. */
void root_ranges_prepare_one(struct root_range *range)
{
	if (root_cards_reading_ns(range->memory) < IMMEDIATE_NS ||
	    !page_watch_is_possible(heap.barrier))
		return;
	give_cards(range);
	if (range->has_cards)
		root_cards_arm(range->memory);
}

/* Returns false if the caller must read it. */
static bool declare(struct range memory)
{
	if (memory.end < memory.start + MIN_STATIC_SIZE || !page_watch_is_possible(heap.barrier))
		return false;
	ranges_lock();

	struct root_range *range = tree_find(&statics, &(struct root_range){ .memory = memory });

	if (!range && (range = os_map(sizeof(*range)))) {
		range->memory = memory;
		tree_add(&statics, range);
		enter(range);
	}
	if (range)
		range->is_declared = true;
	ranges_unlock();
	return range;
}

void scan_static_words(struct range memory, struct root_visitor *visitor)
{
	if ((visitor->is_uncached || !declare(memory)) && visitor->visit)
		scan_words(memory, visitor);
}

/* The pieces of a range that has left are free to list it. */
static void list_if_gone(void *item, void *gone)
{
	struct root_range *range = item;

	if (!range->is_declared) {
		leave(range);
		root_piece_link(range->pieces, gone);
	}
	range->is_declared = false;
}

static void remove_undeclared(void)
{
	struct root_piece *gone = NULL;

	tree_each(&statics, list_if_gone, &gone);
	while (gone) {
		struct root_range *range = owner_of(gone);

		gone = gone->next;
		tree_remove(&statics, range);
		os_unmap(range, sizeof(*range));
	}
}

static void keep_if_apart(void *item, void *memory)
{
	struct root_range *range = item;
	struct range common = range_overlap(range->memory, *(struct range *)memory);

	range->is_declared = common.start >= common.end;
}

void root_ranges_forget_static(struct range memory)
{
	ranges_lock();
	tree_each(&statics, keep_if_apart, &memory);
	remove_undeclared();
	ranges_unlock();
}

static void give_cards_to_lasting(void)
{
	const bool is_urgent = loose_ns >= URGENT_NS;
	struct root_piece *piece = loose;
	uint64_t lasting_ns = loose_ns;

	for (; piece && !is_urgent && roots_epoch() - owner_of(piece)->added_after < LASTING_PAUSES;
	     piece = piece->next)
		lasting_ns -= root_cards_reading_ns(piece->memory);
	for (struct root_piece *next; piece && lasting_ns >= WORTH_CARDS_NS; piece = next) {
		next = piece->next;
		give_cards(owner_of(piece));
	}
}

void root_ranges_prepare(void)
{
	KEEP_ERRNO;

	if (!page_watch_is_possible(heap.barrier))
		return;
	ranges_lock();
	remove_undeclared();
	if (loose_ns >= WORTH_CARDS_NS)
		give_cards_to_lasting();
	root_cards_refine();
	root_cards_arm((struct range){ 0, UINTPTR_MAX });
	ranges_unlock();
}

static void scan_range(void *item, void *visitor)
{
	const struct root_range *range = item;

	scan_enter(PGC_ROOT_RANGE, 0, range->memory.start);
	scan_words(range->memory, visitor);
}

void scan_ranges(struct root_visitor *visitor)
{
	if (visitor->is_uncached) {
		tree_each(&added, scan_range, visitor);
		return;
	}
	remove_undeclared();
	for (struct root_piece *piece = loose; piece; piece = piece->next)
		scan_range(owner_of(piece), visitor);
	root_cards_scan(visitor);
}
