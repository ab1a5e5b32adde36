/* SPDX-License-Identifier: MIT */
/* What the suites of deep stacks share: the frames, and stores that a scan must come to see. */
#pragma once
#include "support/chain.h"
#include "support/marks.h"
#include "support/steps.h"

#include <pagegc.h>

#include "barrier/page_watch.h"
#include "heap/heap.h"
#include "roots/stack_cache.h"
#include "thread/stop.h"

#include <string.h>
#include <unistd.h>

#define opaque(value) __asm__ volatile("" : "+r"(value))
#define INDEX 0x12345678901

/* A change outdates its segment and the next one in, and the innermost is busy. */
enum { DEPTH = 6000, FIBER_DEPTH = 1300, MOST_FILLS = 4 };

static void (*at_bottom)(void);

static __attribute__((unused)) no_inline void descend(long depth)
{
	struct chain *volatile chain = new_chain(depth);
	volatile uintptr_t room[3] = { 0 };

	if (depth)
		descend(depth - 1);
	else
		at_bottom();
	check_chain(chain, depth + room[0]);
}

static inline void below(long depth, void (*call)(void))
{
	at_bottom = call;
	descend(depth);
}

static inline bool has_cards(void)
{
	return page_watch_is_possible(heap.barrier);
}

/* The next scan must report it, though that may leave out what has not changed since. */
static struct {
	uintptr_t disguised;
	uint64_t since;
} expected;

/* Among neighbours that no sum in a frame comes near. */
static __attribute__((unused)) no_inline struct chain *new_expected_chain(uint64_t seed)
{
	const struct chain *chain = new_chain(seed);
	struct chain *middle = (struct chain *)pgc_new_untyped(256 * KIB) + 4096;

	*middle = *chain;
	expected = (typeof(expected)){ disguise((uintptr_t)middle), stop_count() };
	return middle;
}

static inline void note_range(struct root_visitor *visitor, struct range range)
{
	(void)visitor;
	if (range_contains(range, disguise(expected.disguised)))
		expected.disguised = 0;
}

static inline void scan_changes(void)
{
	roots_scan(&(struct root_visitor){ heap_range(), note_range, .since = expected.since });
	CHECK(!expected.disguised);
}

/* A lost young object is overwritten. Returns how many segments a pause has scanned. */
static __attribute__((unused)) no_inline size_t collect_young(void)
{
	const size_t pauses = stop_count(), before = stack_cache_fills();

	scrub_stack();
	if (expected.disguised)
		while_stopped(scan_changes);
	pgc_collect_young();

	const size_t fills = (stack_cache_fills() - before) / (stop_count() - pauses);

	for (size_t i = 0; i < 300; i++)
		memset(pgc_new_bytes(8 + i % 5 * 8), 0xdd, 8 + i % 5 * 8);
	return fills;
}

static inline void settle(void)
{
	for (int i = 0; i < 3; i++)
		collect_young();
}

static inline void run_both_ways(void (*body)(void))
{
	expect_roots_kept_on_each_collector("heap-min=64m", body);
	/* That needs nothing of the kernel, so a guest would only repeat it. */
	if (!in_guest())
		expect_success_on_each_collector("heap-min=64m,root-cards=0", body);
}

/* In the middle of the stack. */
static struct chain *volatile *slot;
static void (*with_slot)(void);

static __attribute__((unused)) no_inline void offer_slot(void)
{
	struct chain *volatile own = NULL;

	slot = &own;
	below(DEPTH, with_slot);
	slot = NULL;
}

static inline void *store_new(void *seed)
{
	*slot = new_expected_chain((uintptr_t)seed);
	return NULL;
}

static __attribute__((unused)) no_inline void store_by_kernel(uintptr_t seed)
{
	struct chain *chain = new_expected_chain(seed);
	int ends[2];

	CHECK(pipe(ends) == 0);
	CHECK(write(ends[1], &chain, sizeof(void *)) == sizeof(void *));
	CHECK(read(ends[0], (void *)slot, sizeof(void *)) == sizeof(void *));
	close(ends[0]);
	close(ends[1]);
}

static __attribute__((unused)) no_inline void check_slot(uintptr_t seed)
{
	check_chain(*slot, seed);
}

static __attribute__((unused)) no_inline void store_in_some_way(uintptr_t seed)
{
	if (seed % 3 == 0)
		store_new((void *)seed);
	else if (seed % 3 == 1)
		join(spawn(store_new, (void *)seed));
	else
		store_by_kernel(seed);
}
