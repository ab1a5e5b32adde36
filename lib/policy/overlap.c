// SPDX-License-Identifier: MIT
/*
 * Whether young collections run beside the program. That frees eden's size from the pause, and the
 * program from waiting. But every written page must then be watched again, also those that a single
 * pause would leave open, and one thread must keep up with all that allocate.
 */
#include "os/os.h"
#include "policy/parts.h"

#include <string.h>

/* Tracing that takes longer is better done beside the program. */
#define SHORT_PAUSE_NS (400 * NS_PER_US)
/* The first pause also touches every table for the first time. */
#define FIRST_PAUSE_NS (100 * NS_PER_US)
#define TABLE_WORK_NS (100 * NS_PER_US)
/* Two nurseries leave twice as many blocks half used, which a heap with less room cannot spare. */
#define LEAST_ROOM (4 * MIB)
#define LONGEST_PAUSE_NS (3600 * NS_PER_SECOND)

/* Of the program's time: for one thread's marking, and for added faults beyond what it saves. */
#define MOST_WORK_SHARE 0.7
#define MOST_FAULT_SHARE 0.05
/* A page that is always written faults once between two collections, and now and then in rounds. */
#define FAULTS_PER_HOT_PAGE 1.5
/* New objects must be scanned several times as fast as the program makes them. */
#define LEAST_NS_PER_BYTE 0.3

/* Of the time, for tries that prove to cost more than they save. */
#define MOST_RETRY_SHARE 0.01
#define LONGEST_WAIT_NS (5 * NS_PER_SECOND)

enum { MOST_CREDITS = 4, HOPEFUL_TRIES = 2, PUNCTUAL_TRIES = 4 };

static bool is_set_to(const struct policy *policy, const char *word)
{
	return !strcmp(policy->settings->concurrent_young, word);
}

static bool may_overlap(const struct policy *policy, const struct measurements *now)
{
	bool has_room = capacity_hard_limit(policy) >= now->old_footprint + LEAST_ROOM;

	return policy->traits.overlaps_young && now->can_overlap && has_room &&
	       (is_set_to(policy, "auto") ? now->workers > 1 : is_set_to(policy, "always"));
}

static uint64_t without_measurements(const struct policy *policy, const struct measurements *now)
{
	if (!may_overlap(policy, now))
		return UINT64_MAX;
	return is_set_to(policy, "always") ? 0 : FIRST_PAUSE_NS;
}

void overlap_start(struct policy *policy, const struct measurements *now)
{
	policy->overlap.last_ns = now->now_ns;
	policy->sizes.young_pause_ns = without_measurements(policy, now);
}

/* After a loss it is tried again only when that is a small part of the time since. */
static void weigh_burden(struct policy *policy, const struct measurements *now,
			 const struct young_sample *sample, double ns_per_byte)
{
	double burden_ns = (double)(sample->burden_ns + sample->faults * now->fault_ns);
	double saved_ns =
		(double)sample->tracing_ns + MOST_FAULT_SHARE * ns_per_byte * (double)sample->eden;
	double credit_ns = policy->overlap.credit_ns + saved_ns - burden_ns;

	/* One collection that lost its CPU must not outweigh many that have paid. */
	policy->overlap.credit_ns = clamp_double(credit_ns, 0, MOST_CREDITS * saved_ns);
	if (credit_ns >= 0)
		return;
	policy->overlap.retry_ns =
		now->now_ns + min_size(burden_ns / MOST_RETRY_SHARE, LONGEST_WAIT_NS);
	policy->overlap.losing_ns_per_byte = ns_per_byte;
}

/* These are estimates for the largest eden, which is what it would get. */
static void learn(struct policy *policy, const struct measurements *now,
		  const struct young_sample *sample)
{
	double growth =
		clamp_double((double)policy->sizes.young_room / (double)sample->eden, 1, 64);
	double repeated = (double)sample->repeated_card_bytes / OS_PAGE_SIZE;
	double hot_pages = clamp_double((double)sample->busy_cards * growth, 0, repeated);

	/* Less survives in a larger one, but seldom in proportion. */
	forecast_add(&policy->overlap.work_ns_per_byte,
		     (double)sample->work_ns / (double)sample->eden / (1 + (growth - 1) / 4));
	forecast_add(&policy->overlap.added_ns,
		     FAULTS_PER_HOT_PAGE * hot_pages * (double)now->fault_ns -
			     (double)sample->tracing_ns);
	policy->overlap.is_long = sample->tracing_ns > SHORT_PAUSE_NS / 4 * 3;
}

static uint64_t choose(const struct policy *policy, const struct measurements *now,
		       double ns_per_byte)
{
	double period_ns =
		ns_per_byte * (double)max_size(policy->sizes.young_room, policy->sizes.eden_size);
	/* A loss says nothing of a program that has since slowed down, as after its start. */
	bool must_wait = now->now_ns < policy->overlap.retry_ns &&
			 ns_per_byte < 2 * policy->overlap.losing_ns_per_byte;
	/* Once it runs, the burden tells better. */
	bool keeps_up = always_overlaps(policy) ||
			policy->overlap.work_ns_per_byte.mean <= MOST_WORK_SHARE * ns_per_byte;

	if (must_wait || ns_per_byte < LEAST_NS_PER_BYTE || !keeps_up ||
	    policy->overlap.added_ns.mean > MOST_FAULT_SHARE * period_ns)
		return UINT64_MAX;
	return policy->overlap.is_long ? 0 : SHORT_PAUSE_NS;
}

/* That the program has taken, since the last collection began. */
static double pace(const struct policy *policy, const struct measurements *now, size_t bytes,
		   uint64_t burden_ns)
{
	return (double)(left_of(now->now_ns, policy->overlap.last_ns + burden_ns) + 1) /
	       (double)(bytes + 1);
}

static bool is_by_choice(const struct policy *policy, const struct measurements *now)
{
	return may_overlap(policy, now) && !is_set_to(policy, "always");
}

void overlap_after_young(struct policy *policy, const struct measurements *now,
			 const struct young_sample *sample, bool is_representative)
{
	/* The next nursery has begun to fill, and tells the rate of allocation as well. */
	double ns_per_byte = pace(policy, now, sample->eden + now->eden_used, sample->burden_ns);

	policy->overlap.last_ns = sample->began_ns + sample->burden_ns;
	if (!is_by_choice(policy, now)) {
		WRITE_ONCE(policy->sizes.young_pause_ns, without_measurements(policy, now));
	} else if (is_representative) {
		if (always_overlaps(policy))
			weigh_burden(policy, now, sample, ns_per_byte);
		learn(policy, now, sample);
		WRITE_ONCE(policy->sizes.young_pause_ns, choose(policy, now, ns_per_byte));
	}
}

/* The other way round is too late: eden may have outgrown a single pause. */
uint64_t policy_young_pause_ns(struct policy *policy, const struct measurements *now)
{
	if (policy->sizes.young_pause_ns == UINT64_MAX && is_by_choice(policy, now) &&
	    now->eden_used >= policy->sizes.eden_size / 2)
		WRITE_ONCE(policy->sizes.young_pause_ns,
			   choose(policy, now, pace(policy, now, now->eden_used, 0)));
	return policy->sizes.young_pause_ns;
}

uint64_t policy_short_pause_ns(const struct policy *policy, uint64_t round_ns,
			       unsigned int failed_tries)
{
	uint64_t most =
		failed_tries < HOPEFUL_TRIES ? SHORT_PAUSE_NS / 4 * 7 : policy->pause_target / 4;
	/* The pause has about as much to do as the last round, and other tries may find no less. */
	uint64_t ns = max_size(SHORT_PAUSE_NS, min_size(round_ns / 4 * 5, most));

	while (failed_tries-- > PUNCTUAL_TRIES && ns < LONGEST_PAUSE_NS)
		ns += ns / 4;
	return ns;
}

/* All together they come to little more than half of eden. */
size_t policy_bytes_per_help(const struct policy *policy, size_t room, unsigned int earlier_helps)
{
	size_t bytes = policy->sizes.eden_size / 16;

	while (earlier_helps-- && bytes >= OS_PAGE_SIZE)
		bytes -= bytes / 8;
	return min_size(bytes, room / 16) + 1;
}

uint64_t policy_table_work_ns(const struct policy *policy)
{
	return is_set_to(policy, "always") && always_overlaps(policy) ? 0 : TABLE_WORK_NS;
}
