// SPDX-License-Identifier: MIT
/*
 * audit=1: checks harvests against checksums. Sums are taken after one harvest and compared before
 * the next, so that a thread which writes during a harvest raises no false alarm.
 */
#include "barrier/core.h"

#include <pagegc.h>

/* No checksum has these values. A table of zeroes knows nothing. */
enum { UNKNOWN, CHANGED, FIRST_SUM };

enum { MAX_WARNINGS = 10 };

#define for_each_audited_card(card, barrier, pages)                          \
	if ((barrier)->checksums)                                            \
		for_each_tracked_run(run, barrier, pages)                    \
			for (size_t card = barrier_card(barrier, run.start); \
			     (card) < barrier_card(barrier, run.end); (card)++)

int audit_open(pgc_barrier *barrier)
{
	barrier->checksums =
		barrier_table(barrier, 8 * sizeof(uint32_t), (size_t)1 << barrier->card_shift);
	return barrier->checksums ? 0 : fail(ENOMEM, "no address space for the audit's checksums");
}

static void *card_address(const pgc_barrier *barrier, size_t card)
{
	return (void *)(barrier->base + (card << barrier->card_shift));
}

static uint32_t checksum(const pgc_barrier *barrier, size_t card)
{
	void *address = card_address(barrier, card);
	const uintptr_t *word = reads_view(barrier, (uintptr_t)address) ?: address;
	const uintptr_t *end = word + ((size_t)1 << barrier->card_shift) / sizeof(*word);
	/* Only pointers to objects need PGC_STORE. The links of free lists are not aligned so. */
	bool every_word = barrier->capabilities & PGC_BARRIER_PLAIN_STORES;
	uint64_t sum = 0;

	for (; word < end; word++) {
		uintptr_t value = READ_ONCE(*word);

		if (every_word ||
		    (range_contains(barrier_range(barrier), value) && !(value % PGC_GRANULE)))
			sum ^= value;
		sum *= GOLDEN_RATIO;
		sum ^= sum >> 32;
	}
	return max_size((uint32_t)sum, FIRST_SUM);
}

void audit_forget(pgc_barrier *barrier, struct range range)
{
	size_t first = barrier_card(barrier, range.start), end = barrier_card(barrier, range.end);

	if (barrier->checksums)
		os_discard(&barrier->checksums[first], left_of(end, first) * sizeof(uint32_t));
}

void barrier_excuse(pgc_barrier *barrier, uintptr_t start, uintptr_t end)
{
	struct range cards = { start, align_up(end, (size_t)1 << barrier->card_shift) };

	if (barrier->checksums && !(barrier->capabilities & PGC_BARRIER_PLAIN_STORES))
		audit_forget(barrier, cards);
}

void audit_remember(pgc_barrier *barrier, struct range pages)
{
	/* In a round, a change that was found stays found until the next harvest. */
	uint32_t *sums = barrier->checksums, least = barrier->revoked.count ? FIRST_SUM : UNKNOWN;

	for_each_audited_card(card, barrier, pages)
		if (sums[card] >= least)
			sums[card] = checksum(barrier, card);
}

void audit_compare(pgc_barrier *barrier, struct range pages)
{
	uint32_t *sums = barrier->checksums;

	for_each_audited_card(card, barrier, pages)
		if (sums[card] >= FIRST_SUM && sums[card] != checksum(barrier, card))
			sums[card] = CHANGED;
}

void audit_check(pgc_barrier *barrier, struct range pages, uint64_t *cards)
{
	for_each_audited_card(card, barrier, pages) {
		uint32_t sum = barrier->checksums[card];

		barrier->usage.cards_written += sum == CHANGED;
		barrier->usage.cards_unaudited += sum == UNKNOWN && bitmap_test(cards, card);
		if (sum != CHANGED || bitmap_test(cards, card))
			continue;
		if (barrier->capabilities & PGC_BARRIER_PLAIN_STORES)
			fatal("audit: the card at %p changed, and barrier %s did not report it",
			      card_address(barrier, card), barrier->backend->name);
		/* Not fatal: a thread stopped between its store and its mark looks the same. */
		bitmap_set(cards, card);
		if (barrier->usage.cards_missed++ < MAX_WARNINGS)
			print_notice("audit: a pointer in the card at %p changed with no mark; "
				     "is a PGC_STORE missing?",
				     card_address(barrier, card));
	}
}
