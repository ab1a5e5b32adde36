// SPDX-License-Identifier: MIT
#include "policy/pacing.h"
#include "base/options.h"
#include "policy/adaptive.h"
#include "policy/forecast.h"
#include "policy/sizing.h"
#include "os/os.h"

/* For the sweep, and for a program that speeds up. */
#define SAFETY 1.5
#define LEAST_PERIOD_NS (10 * NS_PER_SECOND)
/* A marking takes about a nanosecond for each byte, so these take 4% of a CPU at most. */
#define PERIOD_NS_PER_BYTE 25

static struct {
	struct forecast bytes_per_ns; /* by which the old generation grows */
	struct forecast marking_ns;
	uint64_t marking_began_ns;
	uint64_t measured_ns; /* when the live data last was */

	/* The last sample; at_ns is 0 if memory has been freed since. */
	uint64_t at_ns;
	size_t footprint, bytes_until_cycle;

	/* Below this a cycle would find too little that the last one did not. */
	size_t floor;
} pacing;

static void sample(size_t footprint, size_t goal)
{
	uint64_t now = os_now_ns();
	size_t room = left_of(goal, footprint);
	/* What becomes old during a cycle outlives it. Where all survivors do, it starts late. */
	size_t wait = sizing.policy->promotes_all ? room / 5 * 3 : room / 4;
	size_t floor = footprint + max_size(wait, left_of(sizing.capacity, footprint) / 16);

	pacing.floor = pacing.at_ns ? min_size(pacing.floor, floor) : floor;
	if (pacing.at_ns)
		forecast_add(&pacing.bytes_per_ns, (double)left_of(footprint, pacing.footprint) /
							   (double)(now - pacing.at_ns + 1));
	pacing.at_ns = now;
	pacing.footprint = footprint;
}

bool pacing_needs_cycle(size_t wanted)
{
	size_t footprint = sizing_old_footprint(), goal = sizing.old_goal;

	if (sizing_last_stretch())
		goal = min_size(goal,
				left_of(footprint + sizing_headroom(), sizing_last_stretch()));
	if (sizing_may_be_too_large())
		return true;
	sample(footprint, goal);

	size_t lead = clamp_double(SAFETY * forecast_high(&pacing.bytes_per_ns) *
					   forecast_high(&pacing.marking_ns),
				   0, (double)goal);

	/* The next chance comes only after another young collection. */
	footprint += wanted + sizing_expected_promotion();
	pacing.bytes_until_cycle = left_of(max_size(pacing.floor, left_of(goal, lead)), footprint);
	return !pacing.bytes_until_cycle;
}

bool pacing_wants_cycle(size_t wanted)
{
	if (!options.marking_trigger)
		return pacing_needs_cycle(wanted);
	return sizing_may_be_too_large() ||
	       sizing_old_footprint() + wanted >= sizing.max / 100 * options.marking_trigger;
}

double pacing_ns_until_cycle(void)
{
	return pacing.at_ns && pacing.bytes_per_ns.mean > 0 ?
		       (double)pacing.bytes_until_cycle / pacing.bytes_per_ns.mean :
		       __builtin_inf();
}

void pacing_cycle_begins(void)
{
	pacing.marking_began_ns = os_now_ns();
	sizing_before_marking();
	pacing.at_ns = 0;
}

void pacing_marking_ends(size_t traced, size_t live)
{
	uint64_t ns = os_now_ns() - pacing.marking_began_ns;

	/* A program that stops allocating leaves the last pause waiting, which says nothing. */
	ns = min_size(ns, NS_PER_SECOND + 10 * live);
	forecast_add(&pacing.marking_ns, (double)ns);
	WRITE_ONCE(pacing.measured_ns, os_now_ns());
	if (options.adaptive)
		adapt_growth(false, ns / 4);
	sizing_after_marking(traced, live);
}

bool pacing_is_overdue(void)
{
	if (options.marking_trigger || sizing_old_footprint() <= READ_ONCE(sizing.min))
		return false;

	uint64_t since = os_now_ns() - READ_ONCE(pacing.measured_ns);

	return since > max_size(LEAST_PERIOD_NS, PERIOD_NS_PER_BYTE * sizing_traced());
}

void pacing_after_full(void)
{
	WRITE_ONCE(pacing.measured_ns, os_now_ns());
	pacing.at_ns = 0;
}

double pacing_marking_ns(void)
{
	/* A nanosecond for each byte, until a cycle has shown better. */
	return pacing.marking_ns.has_samples ? pacing.marking_ns.mean :
					       (double)sizing_old_footprint();
}
