/* SPDX-License-Identifier: MIT */
/* What faulting and scanning cost on this machine and heap, for a back end with a fault_cost. */
#pragma once
#include <pagegc/barrier.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* For one page. Each is 0 until it has been measured. */
struct page_costs {
	double fault_ns;
	double harvest_ns; /* the kernel's walk and re-arming, for each page that faulted */
	double scan_ns; /* when most of the heap is scanned, and so in long runs */
	double lone_scan_ns; /* otherwise */
	/* The counters at the last sample, and the end of the last harvest for a pause. */
	uint64_t faults_then, harvest_ns_then, cards_then, paused_at;
	bool is_told; /* the caller times its scans; otherwise all of a pause counts as one */
};

/* Returns the time of one, on an experiment's pages, which are all present and watched. */
double costs_time_faults(pgc_barrier *barrier);
/* Once a pause, with what it scanned. */
void costs_note_scan(pgc_barrier *barrier, size_t pages, uint64_t ns);
/* As a pause resumes. */
void costs_note_pause(pgc_barrier *barrier);

/*
 * What a write to a watched page costs in all, in scans of a page. Whatever the clock says, it is
 * one scan more than between half and twice the back end's fault_cost.
 */
size_t costs_of_written_page(const pgc_barrier *barrier);
