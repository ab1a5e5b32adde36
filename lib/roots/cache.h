/* SPDX-License-Identifier: MIT */
/*
 * What a scan of one source of roots has reported. While a cache is filled, roots_scan and
 * roots_replay report from it, and its owner does nothing for that source. The owner's duty is to
 * fill it anew, or drop it, in the first roots_scan after the source may have changed.
 *
 * A cache covers the heap as it was. That is enough: a source that has not changed holds no object
 * that was made later. Its objects do not move, since every collection that could move one is told.
 *
 * A scan whose visitor `is_uncached` reads every source itself, and leaves the caches, and all
 * notes of what has changed, as they are.
 */
#pragma once
#include "roots/roots.h"

/* All zero is empty. It must not be moved or freed while it is filled. */
struct root_cache {
	struct root_cache *older, *newer; /* by `changed_in`; NULL while it is empty */
	uint64_t changed_in; /* a value of roots_epoch */
	uintptr_t *entries;
	uint32_t count;
	bool is_incomplete;
	bool is_in_place; /* `entries` is a page of roots itself */
	bool is_only_replayed;
};

/* For an interface all of whose visitors have `spares_callers`. */
extern bool root_caches_spare_callers;

static inline bool root_cache_is_filled(const struct root_cache *cache)
{
	return cache->older;
}

/*
 * Calls `scan` with a recorder, and keeps what it reports in place of the old contents. For want of
 * memory the cache may be left empty: `visitor` has then been told directly, the result is false,
 * and the next scan must come here again. Calls do not nest.
 *
 * Outside roots_scan `visitor` is NULL, and the source counts as changed in the next pause.
 */
bool root_cache_fill(struct root_cache *cache, void (*scan)(void *source, void *recorder),
		     void *source, struct root_visitor *visitor);
/*
 * The same for a page of plain words and an empty cache, under ranges_lock. It cannot fail, but
 * returns false and does not touch the cache if no word points into the heap. A page with many is
 * not copied, so it must stay readable for roots_scan.
 */
bool root_cache_fill_page(struct root_cache *cache, uintptr_t page);
/*
 * For a page that every scan reads, but for the running one, which has `leaves_cached`. Its replay
 * reads the page instead. No scan reports from this cache.
 */
void root_cache_leave_page(struct root_cache *cache, uintptr_t page);
/*
 * Has it reported as if it had changed. For a source that was only compared with a copy: a word
 * that pointed to free memory may have been written anew, and now hold an object there.
 */
void root_cache_renew(struct root_cache *cache);
/* Empties it, if it is not. In a pause, or under ranges_lock. */
void root_cache_drop(struct root_cache *cache);

/*
 * Reports beside the program what a scan with `leaves_cached` has left out. Take a scan in pause P
 * with some `since`, its replay, and a later scan whose `since` is P. Together they report all that
 * the later scan would with the first one's `since`, and perhaps roots that are gone. So the
 * replay's visitor must not ignore inferred ranges: they do not come again.
 */
struct root_replay {
	struct root_cache place; /* it has yet to report the older ones */
	uint64_t since;
};

/* Before a scan: whether it would take long to report the caches that have changed already. */
bool roots_have_backlog(uint64_t since);
/* In the pause, after the scan. The replay is all zero, or has been used before. */
void roots_replay_begin(struct root_replay *replay, uint64_t since);
/*
 * Reports some thousands of ranges at most, or one cache, and returns whether that was all. On a
 * thread that no pause stops and that a fork waits for, or in a pause.
 */
bool roots_replay(struct root_replay *replay, struct root_visitor *visitor);

/* For roots_scan, before and after its sources. */
void root_caches_begin_scan(void);
void root_caches_report(struct root_visitor *visitor);
