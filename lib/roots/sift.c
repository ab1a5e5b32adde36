// SPDX-License-Identifier: MIT
#include "roots/sift.h"

#include "base/bitmap.h"
#include "os/array.h"
#include "roots/stale_slots.h"
#include "roots/words.h"
#include "thread/workers.h"

enum { PAGES_PER_CLAIM = 32 };

struct sifted_page {
	const uintptr_t *words;
	uint64_t lines;
};

static ARRAY_OF(struct sifted_page) pages;

struct sifting {
	const struct root_visitor *visitor;
	size_t claimed;
};

bool sift_later(uintptr_t page, struct root_visitor *visitor)
{
	return visitor->sift_page && !stale_slots.count && workers_awake() > 1 &&
	       array_append(pages, (struct sifted_page){ (const uintptr_t *)page, 0 });
}

reads_any_memory static uint64_t sift(const uintptr_t *words, const struct root_visitor *visitor)
{
	const struct nearness nearness = nearness_to(visitor->bounds);

	for (size_t i = 0; i < OS_PAGE_SIZE / WORD; i += BATCH_WORDS)
		if (is_batch_near(words + i, nearness))
			return visitor->sift_page(words);
	return 0;
}

static void sift_pages(unsigned int worker, void *argument)
{
	struct sifting *sifting = argument;
	size_t first;

	(void)worker;
	while ((first = __atomic_fetch_add(&sifting->claimed, PAGES_PER_CLAIM, __ATOMIC_RELAXED)) <
	       pages.count)
		for (size_t i = first; i < min_size(first + PAGES_PER_CLAIM, pages.count); i++)
			pages.items[i].lines = sift(pages.items[i].words, sifting->visitor);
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
	}
}
