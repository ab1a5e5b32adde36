/* SPDX-License-Identifier: MIT */
/* What the suites of root cards share: large root ranges, with some numbers in them. */
#pragma once
#include "support/child.h"
#include "support/steps.h"

#include <pagegc.h>
#include <pagegc/roots.h>

#include "barrier/page_watch.h"
#include "heap/heap.h"
#include "roots/root_cards.h"

#include <sys/mman.h>
#include <unistd.h>

#define OPTIONS "young-size=1m,workers=2"
#define SIZE (5 * MIB)
#define CHUNK OS_HUGE_PAGE_SIZE

enum { SLOTS = SIZE / sizeof(void *), PAGE_SLOTS = OS_PAGE_SIZE / sizeof(void *) };
enum { PAGES = SLOTS / PAGE_SLOTS, SAMPLES = 64 };

static inline bool has_cards(void)
{
	return page_watch_is_possible(heap.barrier);
}

static inline uint64_t *new_number(uint64_t value)
{
	uint64_t *number = pgc_new_bytes(2 * sizeof(*number));

	CHECK(number);
	*number = value;
	return number;
}

/* What was lost is then overwritten. */
static __attribute__((unused)) no_inline void collect(void (*collection)(void))
{
	scrub_stack();
	collection();
	for (int i = 0; i < 4000; i++)
		new_number(UINT64_MAX);
}

/* Long enough for new ranges to get cards, and for a short rest to end. */
static inline void settle(void)
{
	for (int i = 0; i < 10; i++)
		pgc_collect_young();
}

static inline void count_pages_read(const volatile void *start, size_t size)
{
	root_cards_probe =
		(struct root_cards_probe){ { (uintptr_t)start, (uintptr_t)start + size }, 0 };
}

static inline size_t pages_read_next(const void *table)
{
	count_pages_read(table, SIZE);
	collect(pgc_collect_young);
	return root_cards_probe.pages_read;
}

/* A few pages at the edge of a chunk would get no cards. */
static inline void *aligned_place(void)
{
	void *place = os_map_aligned(3 * CHUNK, CHUNK);

	CHECK(place);
	return place;
}

static inline void *map(void *at, int flags, int file)
{
	void *memory = mmap(at ?: aligned_place(), SIZE, PROT_READ | PROT_WRITE, flags | MAP_FIXED,
			    file, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

static inline uint64_t **watched(void *memory)
{
	CHECK(pgc_roots_add(memory, SIZE) == 0);
	settle();
	return memory;
}

static inline uint64_t **new_table(void)
{
	return watched(map(NULL, MAP_PRIVATE | MAP_ANONYMOUS, -1));
}

static inline size_t sample(size_t i)
{
	return i * (SLOTS / SAMPLES) + i;
}

static __attribute__((unused)) no_inline void store_samples(uint64_t **table, uint64_t base)
{
	for (size_t i = 0; i < SAMPLES; i++)
		table[sample(i)] = new_number(base + i);
}

static __attribute__((unused)) no_inline void check_samples(uint64_t **table, uint64_t base)
{
	for (size_t i = 0; i < SAMPLES; i++)
		CHECK(*table[sample(i)] == base + i);
}

/* A pinned object stays young for some collections, though its root does not change again. */
static inline void expect_samples_kept(uint64_t **table, uint64_t base)
{
	for (int i = 0; i < 6; i++) {
		collect(i == 3 ? pgc_collect : pgc_collect_young);
		check_samples(table, base);
	}
	collect(pgc_collect_concurrently);
	check_samples(table, base);
}

static inline void expect_pages_read(size_t count)
{
	collect(pgc_collect_young);
	collect(pgc_collect);
	CHECK(root_cards_probe.pages_read == (has_cards() ? count : 0));
}

static __attribute__((unused)) no_inline void send_samples(int to)
{
	for (size_t i = 0; i < SAMPLES; i++) {
		uint64_t *number = new_number(i);

		CHECK(pwrite(to, &number, sizeof(number), sample(i) * sizeof(number)) > 0);
	}
}

static inline int new_file(void)
{
	int file = memfd_create("roots", 0);

	CHECK(file >= 0 && ftruncate(file, SIZE) == 0);
	return file;
}

static inline void ignore_written(struct range pages, void *unused)
{
	(void)pages, (void)unused;
}

/* The pages end up protected with their cards gone. */
static inline void drop_cards_of(const void *start, size_t size)
{
	const struct range pages = { (uintptr_t)start, (uintptr_t)start + size };

	page_watch_harvest(heap.barrier, pages, ignore_written, NULL);
}

struct run {
	void (*body)(void);
	const char *options;
	bool is_on_each;
};

static inline void run_table_case(void **state)
{
	const struct run *run = *state;

	if (run->is_on_each)
		expect_roots_kept_on_each_collector(run->options, run->body);
	else
		expect_roots_kept(run->options, run->body);
}

/* clang-format off */
#define ON_EACH(body) { #body, run_table_case, NULL, NULL, &(struct run){ body, OPTIONS, true } }
#define WITH(body, options) { #body, run_table_case, NULL, NULL, &(struct run){ body, options, false } }
/* clang-format on */
