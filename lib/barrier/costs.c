// SPDX-License-Identifier: MIT
#include "barrier/costs.h"
#include "barrier/core.h"

enum { TIMED_ROUNDS = 3, LEAST_SAMPLE_PAGES = 256 };

/* The fastest round counts, since the first is cold and any may lose its CPU. */
double costs_time_faults(pgc_barrier *barrier)
{
	volatile char(*pages)[OS_PAGE_SIZE] = (void *)barrier->range.start;
	uint64_t least = UINT64_MAX;

	for (int round = 0; round < TIMED_ROUNDS; round++) {
		uint64_t cards = 0, started = os_now_ns();

		for (size_t i = 0; i < TRIAL_PAGES; i++)
			pages[i][0] = 1;
		least = min_size(least, os_now_ns() - started);
		pgc_barrier_harvest(barrier, &cards, PGC_HARVEST_REARM);
	}
	return (double)least / TRIAL_PAGES;
}

/* One sample can raise the mean by a quarter at most. Small ones are mostly fixed costs. */
static void add_sample(double *mean, uint64_t ns, size_t pages)
{
	if (pages < LEAST_SAMPLE_PAGES)
		return;

	double sample = (double)ns / (double)pages;

	*mean = *mean > 0 ? (3 * *mean + clamp_double(sample, 0, 2 * *mean)) / 4 : sample;
}

static void add_scan(pgc_barrier *barrier, size_t pages, uint64_t ns)
{
	struct page_costs *costs = &barrier->costs;

	add_sample(pages > barrier->tracked.count / 4 * 3 ? &costs->scan_ns : &costs->lone_scan_ns,
		   ns, pages);
}

void costs_note_scan(pgc_barrier *barrier, size_t pages, uint64_t ns)
{
	/* The first pause was timed whole. */
	if (!barrier->costs.is_told)
		barrier->costs.scan_ns = barrier->costs.lone_scan_ns = 0;
	barrier->costs.is_told = true;
	add_scan(barrier, pages, ns);
}

void costs_note_pause(pgc_barrier *barrier)
{
	struct page_costs *costs = &barrier->costs;
	const pgc_barrier_counters *now = &barrier->counters;

	add_sample(&costs->harvest_ns, now->harvest_ns - costs->harvest_ns_then,
		   now->faults - costs->faults_then);
	if (!costs->is_told)
		add_scan(barrier, now->cards_harvested - costs->cards_then,
			 os_now_ns() - costs->paused_at);
	costs->faults_then = now->faults;
	costs->harvest_ns_then = now->harvest_ns;
	costs->cards_then = now->cards_harvested;
}

size_t costs_of_written_page(const pgc_barrier *barrier)
{
	const struct page_costs *costs = &barrier->costs;
	double declared = barrier->backend->fault_cost;
	double scan_ns = costs->scan_ns, lone_ns = costs->lone_scan_ns;

	/* Whole scans may be so rare that a slow sample would stay. They are never the dearer. */
	if (lone_ns > 0 && (scan_ns <= 0 || scan_ns > lone_ns))
		scan_ns = lone_ns;
	if (costs->fault_ns <= 0 || scan_ns <= 0)
		return barrier->backend->fault_cost + 1;

	/* Beyond a fault's time, these are walks of other chunks, or tracing that is due anyway. */
	double page_ns = costs->fault_ns + clamp_double(costs->harvest_ns, 0, costs->fault_ns) +
			 clamp_double(lone_ns, scan_ns, scan_ns + costs->fault_ns);

	return (size_t)clamp_double(page_ns / scan_ns, declared / 2 + 1, declared * 2 + 1);
}
