// SPDX-License-Identifier: MIT
/*
 * audit=1: checks harvests against checksums. Sums are taken after one harvest and compared before
 * the next, so that a thread which writes during a harvest raises no false alarm.
 */
#include "barrier/core.h"

#include <pagegc.h>

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

/* No checksum has these values. */
enum { UNKNOWN, CHANGED, FIRST_SUM };

enum { MAX_WARNINGS = 10 };

struct audit {
	size_t warnings;
	uint32_t *sums;
};

#define for_each_card(card, barrier, run)                      \
	for (size_t card = barrier_card(barrier, (run).start); \
	     (card) < barrier_card(barrier, (run).end); (card)++)

int audit_open(pgc_barrier *barrier)
{
	barrier->audit = os_map(sizeof(struct audit));
	if (barrier->audit)
		barrier->audit->sums = side_table_open(barrier->memory, 8 * sizeof(uint32_t),
						       (size_t)1 << barrier->card_shift);
	if (!barrier->audit || !barrier->audit->sums)
		return fail(ENOMEM, "no address space for the audit's checksums");
	return 0;
}

void audit_close(pgc_barrier *barrier)
{
	if (barrier->audit)
		side_table_close(barrier->memory, barrier->audit->sums);
	os_unmap(barrier->audit, sizeof(struct audit));
}

static void *card_address(const pgc_barrier *barrier, size_t card)
{
	return (void *)(barrier->base + (card << barrier->card_shift));
}

static uint32_t checksum_at(const pgc_barrier *barrier, const uintptr_t *word)
{
	const uintptr_t *end = word + ((size_t)1 << barrier->card_shift) / sizeof(*word);
	/* Only pointers to objects need PGC_STORE. The links of free lists are not aligned so. */
	bool every_word = barrier->capabilities & PGC_BARRIER_PLAIN_STORES;
	uint64_t sum = 0;

	for (; word < end; word++) {
		uintptr_t value = READ_ONCE(*word);

		if (every_word ||
		    (range_contains(barrier_range(barrier), value) && !(value % PGC_GRANULE)))
			sum ^= value;
		sum *= UINT64_C(0x9e3779b97f4a7c15);
		sum ^= sum >> 32;
	}
	return max_size((uint32_t)sum, FIRST_SUM);
}

static uint32_t checksum(const pgc_barrier *barrier, size_t card)
{
	return checksum_at(barrier, card_address(barrier, card));
}

static uint32_t checksum_in_view(const pgc_barrier *barrier, size_t card)
{
	return checksum_at(barrier,
			   barrier->backend->view(barrier, (uintptr_t)card_address(barrier, card)));
}

void audit_forget(pgc_barrier *barrier, struct range run)
{
	for_each_card(card, barrier, run)
		barrier->audit->sums[card] = UNKNOWN;
}

void barrier_excuse(pgc_barrier *barrier, uintptr_t start, uintptr_t end)
{
	if (barrier->audit && !(barrier->capabilities & PGC_BARRIER_PLAIN_STORES))
		audit_forget(
			barrier,
			(struct range){ start, align_up(end, (size_t)1 << barrier->card_shift) });
}

void audit_remember(pgc_barrier *barrier)
{
	for_each_tracked_run(run, barrier, barrier->range)
		for_each_card(card, barrier, run)
			barrier->audit->sums[card] = checksum(barrier, card);
}

void audit_compare(pgc_barrier *barrier)
{
	uint32_t *sums = barrier->audit->sums;

	for_each_tracked_run(run, barrier, barrier->range)
		for_each_card(card, barrier, run)
			if (sums[card] != UNKNOWN && sums[card] != checksum(barrier, card))
				sums[card] = CHANGED;
}

void audit_compare_revoked(pgc_barrier *barrier, uintptr_t page)
{
	struct range run = { page, page + OS_PAGE_SIZE };
	uint32_t *sums = barrier->audit->sums;

	for_each_card(card, barrier, run)
		if (sums[card] >= FIRST_SUM && sums[card] != checksum_in_view(barrier, card))
			sums[card] = CHANGED;
}

void audit_remember_revoked(pgc_barrier *barrier, uintptr_t page)
{
	struct range run = { page, page + OS_PAGE_SIZE };
	uint32_t *sums = barrier->audit->sums;

	for_each_card(card, barrier, run)
		if (sums[card] >= FIRST_SUM)
			sums[card] = checksum_in_view(barrier, card);
}

static void complain(pgc_barrier *barrier, size_t card)
{
	char line[160];

	if (barrier->capabilities & PGC_BARRIER_PLAIN_STORES)
		fatal("audit: the card at %p changed, and barrier %s did not report it",
		      card_address(barrier, card), barrier->backend->name);
	/* Not fatal: a thread that was stopped between its store and its mark looks the same. */
	if (barrier->audit->warnings++ >= MAX_WARNINGS)
		return;

	int length = snprintf(line, sizeof(line),
			      "pagegc: audit: a pointer in the card at %p changed with no mark; "
			      "is a PGC_STORE missing?\n",
			      card_address(barrier, card));

	(void)!write(STDERR_FILENO, line, length);
}

void audit_check(pgc_barrier *barrier, const uint64_t *cards)
{
	for_each_tracked_run(run, barrier, barrier->range)
		for_each_card(card, barrier, run)
			if (barrier->audit->sums[card] == CHANGED && !bitmap_test(cards, card))
				complain(barrier, card);
}
