// SPDX-License-Identifier: MIT
#include "summary.h"

#include <stdlib.h>
#include <string.h>

const struct percentile percentiles[5] = {
	{ "p50", 500 }, { "p90", 900 }, { "p99", 990 }, { "p99.9", 999 }, { "max", 1000 },
};

const char *const blind_spot_names[BLIND_SPOT_COUNT] = {
	[BLIND_TO_JVM] = "the pauses of a JVM that has no USDT probes",
	[BLIND_TO_ZGC_STALLS] = "ZGC's allocation stalls, in a JVM that has no symbol for them",
	[BLIND_TO_FAULTS] = "barrier faults in requests, since the kernel refuses a hook",
};

static struct account *find_account(struct summary *summary, const struct span *span)
{
	for (size_t i = 0; i < summary->account_count; i++) {
		struct account *account = summary->accounts[i];

		if (!account->until && account->latest.pid == span->pid &&
		    account->latest.born == span->born && account->latest.runtime == span->runtime)
			return account;
	}
	return NULL;
}

/*
 * Ended processes go first, the shortest-paused of them. Then the longest silent, whose exit may
 * have been lost.
 */
static bool is_less_telling(const struct account *account, const struct account *other)
{
	if (!account->until != !other->until)
		return account->until;
	if (account->until)
		return account->pauses.tally.longest < other->pauses.tally.longest;
	return account->latest.end < other->latest.end;
}

static void drop_an_account(struct summary *summary)
{
	struct account **accounts = summary->accounts;
	size_t least = 0;

	for (size_t i = 1; i < summary->account_count; i++)
		if (is_less_telling(accounts[i], accounts[least]))
			least = i;
	free(accounts[least]->requests);
	free(accounts[least]);
	accounts[least] = accounts[--summary->account_count];
	summary->unlisted++;
}

static struct account *open_account(struct summary *summary, const struct span *span)
{
	struct account *account = allocate(sizeof(*account));

	if (summary->account_count == MAX_ACCOUNTS)
		drop_an_account(summary);
	account->since = MAX(summary->begin, span->born);
	utilisation_init(&account->utilisation);
	return summary->accounts[summary->account_count++] = account;
}

static struct kind *kind_of(struct account *account, const struct span *span)
{
	struct text title = title_of(span);
	struct kind *kind = account->kinds;

	for (; kind < account->kinds + account->kind_count; kind++)
		if (kind->type == span->type && !strcmp(kind->title, title.text))
			return kind;
	if (account->kind_count == MAX_KINDS) {
		strcpy((--kind)->title, "Others");
		return kind;
	}
	account->kind_count++;
	kind->type = span->type;
	memcpy(kind->title, title.text, strlen(title.text));
	return kind;
}

static void add_pause(struct account *account, const struct span *span)
{
	if (length_of(span) >= account->pauses.tally.longest)
		memcpy(&account->longest, span, record_size(span));
	distribution_add(&account->pauses, length_of(span));
}

bool summary_add(struct summary *summary, const struct span *span)
{
	struct account *account = find_account(summary, span);
	bool first = !account;

	if (span->type == RECORD_EXIT) {
		if (account)
			account->until = span->end;
		return false;
	}
	if (first)
		account = open_account(summary, span);
	account->latest = *span;
	if (request_of(span)) {
		account->requests = account->requests ?: allocate(sizeof(*account->requests));
		requests_add(account->requests, request_of(span), is_slow(summary, span));
		return first;
	}
	tally_add(&kind_of(account, span)->tally, own_length(span));
	if (pause_of(span)) {
		add_pause(account, span);
		distribution_add(&summary->pauses, length_of(span));
	} else if (is_wait(span)) {
		tally_add(span->type == RECORD_STALL ? &account->stalls : &account->barrier_waits,
			  own_length(span));
	}
	if (pause_of(span) || is_wait(span))
		utilisation_add(&account->utilisation, span->begin, span->end);
	return first;
}

static int by_time_paused(const void *left, const void *right)
{
	uint64_t a = (*(struct account *const *)left)->pauses.tally.total;
	uint64_t b = (*(struct account *const *)right)->pauses.tally.total;

	return (a < b) - (a > b);
}

void summary_finish(struct summary *summary)
{
	summary->end = now_ns();
	for (size_t i = 0; i < summary->account_count; i++) {
		struct account *account = summary->accounts[i];

		account->until = account->until ?: summary->end;
		utilisation_finish(&account->utilisation);
	}
	qsort(summary->accounts, summary->account_count, sizeof(struct account *), by_time_paused);
}
