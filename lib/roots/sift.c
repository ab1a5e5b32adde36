// SPDX-License-Identifier: MIT
#include "roots/sift.h"

#include "base/bitmap.h"
#include "heap/heap.h"
#include "os/array.h"
#include "roots/narrow_values.h"
#include "roots/stale_slots.h"
#include "roots/words.h"
#include "thread/workers.h"

#include <string.h>

enum { PAGES_PER_CLAIM = 32 };
/* So many bytes of narrow references decode to a page of addresses. */
enum { HALF_PAGE = WORDS_PER_PAGE * HALF_WORD, HALF_LINE = CACHE_LINE_WORDS * HALF_WORD };

struct sifted_page {
	const uintptr_t *words;
	uint64_t lines, half_lines[2];
};

static ARRAY_OF(struct sifted_page) pages;

struct sifting {
	const struct root_visitor *visitor;
	size_t claimed;
};

bool sift_later(uintptr_t page, struct root_visitor *visitor)
{
	return visitor->sift_page && !stale_slots.count && workers_awake() > 1 &&
	       array_append(pages, (struct sifted_page){ .words = (const uintptr_t *)page });
}

reads_any_memory static uint64_t sift(const uintptr_t *words, const struct root_visitor *visitor)
{
	const struct nearness nearness = nearness_to(visitor->bounds);

	for (size_t i = 0; i < WORDS_PER_PAGE; i += BATCH_WORDS)
		if (is_batch_near(words + i, nearness))
			return visitor->sift_page(words);
	return 0;
}

static no_inline uint64_t sift_narrow(uintptr_t start, const struct root_visitor *visitor)
{
	struct narrow_walk walk = { { start, start + HALF_PAGE }, .bounds = visitor->bounds };
	uintptr_t addresses[WORDS_PER_PAGE];

	if (!narrow_walk_next(&walk))
		return 0;
	narrow_values_decode(addresses, start, WORDS_PER_PAGE);

	const uint64_t lines = visitor->sift_page(addresses);

	/* The stack is a root. */
	explicit_bzero(addresses, sizeof(addresses));
	return lines;
}

static void sift_one(struct sifted_page *page, const struct root_visitor *visitor)
{
	page->lines = sift(page->words, visitor);
	for (size_t i = 0; heap.is_narrow && i < ARRAY_SIZE(page->half_lines); i++)
		page->half_lines[i] = sift_narrow((uintptr_t)page->words + i * HALF_PAGE, visitor);
}

static void sift_pages(unsigned int worker, void *argument)
{
	struct sifting *sifting = argument;
	size_t first;

	(void)worker;
	while ((first = __atomic_fetch_add(&sifting->claimed, PAGES_PER_CLAIM, __ATOMIC_RELAXED)) <
	       pages.count)
		for (size_t i = first; i < min_size(first + PAGES_PER_CLAIM, pages.count); i++)
			sift_one(&pages.items[i], sifting->visitor);
}

void sift_finish(struct root_visitor *visitor)
{
	struct sifting sifting = { visitor, 0 };

	if (pages.count > PAGES_PER_CLAIM)
		workers_run(sift_pages, &sifting);
	else
		sift_pages(0, &sifting);
	while (pages.count) {
		const struct sifted_page *page = &pages.items[--pages.count];

		for_each_set_run(run, &page->lines, 0, BITS_PER_WORD)
			visitor->visit_words(visitor, page->words + run.start * CACHE_LINE_WORDS,
					     range_size(run) * CACHE_LINE_WORDS);
		if (!heap.is_narrow)
			continue;

		const uintptr_t start = (uintptr_t)page->words;

		for_each_set_run(run, page->half_lines, 0, OS_PAGE_SIZE / HALF_LINE)
			narrow_values_report((struct range){ start + run.start * HALF_LINE,
							     start + run.end * HALF_LINE },
					     visitor);
	}
}
