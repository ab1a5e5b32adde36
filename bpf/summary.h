/* SPDX-License-Identifier: MIT */
/* What the tracer has learnt of each process, in bounded memory. */
#pragma once
#include "distribution.h"
#include "requests.h"
#include "text.h"
#include "utilisation.h"

enum { MAX_ACCOUNTS = 256, MAX_KINDS = 32 };

/* The spans of one type and title. The last one of an account takes all that have no other. */
struct kind {
	enum record_type type;
	char title[2 * NAME_SIZE + 2];
	struct tally tally;
};

struct account {
	struct span latest;
	uint64_t since, until; /* when the process was watched; `until` is 0 while it is */
	struct distribution pauses;
	struct pause longest;
	struct tally stalls, barrier_waits;
	struct utilisation utilisation;
	struct requests *requests; /* or NULL */
	size_t kind_count;
	struct kind kinds[MAX_KINDS];
};

struct summary {
	uint64_t begin, end;
	uint64_t slow_length; /* of a request */
	uint64_t lost, missed;
	uint64_t unended_requests, unbegun_requests;
	unsigned int blind_spots;
	uint64_t unlisted; /* accounts that made room; their pauses still count in `pauses` */
	struct distribution pauses;
	size_t account_count;
	struct account *accounts[MAX_ACCOUNTS];
};

struct percentile {
	const char *name;
	unsigned int per_mille;
};

extern const struct percentile percentiles[5];
/* What was not seen, and why. */
extern const char *const blind_spot_names[BLIND_SPOT_COUNT];

/* Takes a span or an exit. True if it is the first that the summary knows of its process. */
bool summary_add(struct summary *summary, const struct span *span);
/* Closes the accounts, and puts those that paused longest first. */
void summary_finish(struct summary *summary);

static inline bool is_slow(const struct summary *summary, const struct span *request)
{
	return length_of(request) >= summary->slow_length;
}

/* A window that is longer than the process was watched says nothing. */
static inline bool window_applies(const struct account *account, const struct window *window)
{
	return account->utilisation.settled && window->width <= account->until - account->since;
}
