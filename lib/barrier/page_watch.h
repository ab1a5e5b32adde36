/* SPDX-License-Identifier: MIT */
/*
 * Notices writes to the program's own memory, by any thread or system call, through the descriptors
 * of a uffd barrier. With another back end, or none, every watch is refused.
 *
 * Callers hold ranges_lock, except for the interposers. All calls may be made in a pause.
 */
#pragma once
#include "barrier/barrier.h"
#include "base/tree.h"
#include "os/remap.h"

/* All zero while it is not started. */
struct page_watch {
	struct tree_node node;
	struct range pages;
	bool is_checked, is_private, is_splitting;
};

bool page_watch_is_possible(const pgc_barrier *barrier);

/*
 * Takes whole pages, and protects none yet. It refuses those of another watch, of the heap and of
 * the program's own userfaultfd. It is best to start many watches before asking about the first.
 */
bool page_watch_start(const pgc_barrier *barrier, struct page_watch *watch, struct range pages);
/* Does nothing unless it was started. The pages need not be mapped any longer. */
void page_watch_stop(const pgc_barrier *barrier, struct page_watch *watch);

/*
 * Whether its memory changes only through this process's page tables. If not, as with shared
 * memory, it must not be harvested. The first call after a start reads the list of mappings.
 */
bool page_watch_is_private(struct page_watch *watch);

/*
 * Reports the runs of `pages` that were written since their last harvest, and protects them. The
 * pages belong to one watch, or to several that adjoin. Read them after their first harvest,
 * whatever it reports. A page that was discarded, and so lost its pointers, may go unreported.
 *
 * Returns false if it cannot tell, as after a fork or a new mapping: any of the pages may then have
 * been written, and their watches must be stopped.
 */
bool page_watch_harvest(const pgc_barrier *barrier, struct range pages,
			void (*visit)(struct range written, void *argument), void *argument);

/*
 * Whether the kernel or a device may hold pages for long, and write to them past the page tables.
 * Pinning counts as a write, so it is enough to ask after harvests that have reported a page.
 * It is also true if finding out would take longer than reading so many pages.
 */
bool page_watch_may_be_bypassed(size_t pages);

/* The rest is for the interposers: on any thread, under any lock, and in a signal handler. */

/* They see the program's calls. Until then no watch is possible. */
void page_watch_allow(void);
/* The next harvest reports the watched pages of this memory. See barrier_harvests. */
void page_watch_redirty(struct range memory);
/* Ends all watching for good: later harvests fail. */
void page_watch_retire(void);
/* After that: frees these pages of a registration that has grown with its mapping. */
void page_watch_vacate(struct range pages);
/* mremap, as if no watch had ever split a mapping. */
long page_watch_remap(const struct remap *request);
