// SPDX-License-Identifier: MIT
/*
 * Cards that the program marks, with PGC_STORE. The process has one table, with a byte for each
 * card of the address space, so that a mark needs no range check. Only the parts in use cost
 * memory.
 */
#include <pagegc/store.h>

#include "barrier/backend.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define ADDRESS_SPACE (128 * TIB)

enum { BLOCK_CARDS = 64 };

static bool spare_card;
struct pgc_card_table pgc_card_table = { (uintptr_t)&spare_card, 0 };

/* How the program was built. Set by constructors, which the loader runs one at a time. */
static unsigned int card_shift;
static bool some_conditional, sizes_differ;

static size_t open_count;

static bool map_table(size_t covered)
{
	size_t size = covered >> card_shift;
	bool *cards = os_map(size);

	if (!cards)
		return false;
	madvise(cards, size, MADV_DONTDUMP);
	pgc_card_table = (struct pgc_card_table){ (uintptr_t)cards, size - 1 };
	return true;
}

void pgc_card_table_start(size_t card_size, bool conditional)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	some_conditional |= conditional;
	if (card_shift) {
		sizes_differ |= card_shift != floor_log2(card_size);
		return;
	}
	card_shift = floor_log2(card_size);
	pgc_stores_start(&software_backend);
	getrlimit(RLIMIT_AS, &limit);
	if (limit.rlim_cur == RLIM_INFINITY && map_table(ADDRESS_SPACE))
		return;

	/* Address space is rationed. Distant addresses share a card, which only over-reports. */
	size_t most = min_size(limit.rlim_cur, 4 * sysconf(_SC_PHYS_PAGES) * OS_PAGE_SIZE);

	map_table((size_t)2 << floor_log2(most));
}

static void software_stored(const void *slots, size_t size)
{
	uintptr_t start = (uintptr_t)slots;

	for (size_t card = start >> card_shift; card <= (start + size - 1) >> card_shift; card++) {
		bool *mark = (bool *)pgc_card_table.base + (card & pgc_card_table.mask);

		if (!some_conditional || !READ_ONCE(*mark))
			store_release(*mark, true);
	}
}

/* One bit for each of 64 cards. */
static uint64_t marks_of_block(const bool *block)
{
	const uint64_t *words = (const uint64_t *)block;
	uint64_t any = 0, marks = 0;

#pragma GCC unroll 8
	for (int i = 0; i < BLOCK_CARDS / 8; i++)
		any |= READ_ONCE(words[i]);
	/* The product gathers the low bit of each byte in its top byte. */
	for (int i = 0; any && i < BLOCK_CARDS / 8; i++)
		marks |= (READ_ONCE(words[i]) * UINT64_C(0x0102040810204080)) >> 56 << (8 * i);
	return marks;
}

static int software_harvest(pgc_barrier *barrier, struct range range, uint64_t *cards, bool rearm)
{
	const struct pgc_card_table table = pgc_card_table;
	size_t from = range.start >> card_shift, to = range.end >> card_shift;
	size_t origin = barrier->base >> card_shift;

	(void)rearm;
	for (size_t first = align_down(from, BLOCK_CARDS); first < to; first += BLOCK_CARDS) {
		bool *block = (bool *)table.base + (first & table.mask);

		for (uint64_t marks = marks_of_block(block); marks; marks &= marks - 1) {
			size_t card = first + __builtin_ctzll(marks);

			if (card < from || card >= to)
				continue;
			WRITE_ONCE(block[card - first], false);
			bitmap_set(cards, card - origin);
		}
	}
	/* A mark that a clearing overwrote came after its store, which the caller must see. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return 0;
}

/* Also before each harvest: a library that was loaded since may mark in another way. */
static int check_marks(pgc_barrier *barrier)
{
	/* A conditional mark may read its card before its store is visible to other threads. */
	if (some_conditional)
		barrier_lose(barrier, PGC_BARRIER_CONCURRENT);
	return sizes_differ ? fail(ENOTSUP, "a library was built with another PGC_CARD_SIZE") : 0;
}

static size_t covered_bytes(void)
{
	return (pgc_card_table.mask + 1) << card_shift;
}

/* Two pages of a range that shared a card would clear each other's marks. */
static int software_extend(pgc_barrier *barrier, struct range piece)
{
	if (range_size(barrier->range) + range_size(piece) > covered_bytes())
		return fail(ENOMEM, "no address space for a card table that covers the range");
	return 0;
}

static int software_open(pgc_barrier *barrier)
{
	if (sizes_differ)
		return fail(ENOTSUP, "the program's files were built with different PGC_CARD_SIZE");
	if (software_extend(barrier, (struct range){ 0 }))
		return -1;
	/* So would two ranges. */
	if (__atomic_fetch_add(&open_count, 1, __ATOMIC_RELAXED) &&
	    covered_bytes() < ADDRESS_SPACE) {
		__atomic_fetch_sub(&open_count, 1, __ATOMIC_RELAXED);
		return fail(EBUSY, "with limited address space, one range at a time can have it");
	}
	barrier->card_shift = card_shift;
	return check_marks(barrier);
}

static void software_close(pgc_barrier *barrier)
{
	(void)barrier;
	__atomic_fetch_sub(&open_count, 1, __ATOMIC_RELAXED);
}

const struct pgc_backend software_backend = {
	.name = "software",
	.capabilities = PGC_BARRIER_SELECTIVE | PGC_BARRIER_CONCURRENT,
	.open = software_open,
	.close = software_close,
	.extend = software_extend,
	.harvest_begin = check_marks,
	.harvest = software_harvest,
	.stored = software_stored,
};
