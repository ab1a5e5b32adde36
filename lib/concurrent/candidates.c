// SPDX-License-Identifier: MIT
#include "concurrent/candidates.h"
#include "concurrent/ranking.h"
#include "heap/cards.h"
#include "heap/regions.h"
#include "thread/background.h"
#include "thread/workers.h"
#include "trace/card_scan.h"

enum { GROUPS = 8 };

static struct {
	struct region *best; /* they are linked by `next` */
	uint8_t merged_groups; /* by the running collection */
} candidates;

size_t candidates_choose(size_t percent_full, size_t tolerable_garbage)
{
	struct ranking ranking = rank_regions(percent_full);
	size_t garbage = ranking.garbage, live = 0, before = 0, count = 0;
	struct region **link = &candidates.best;

	candidates.best = ranking.best;
	for (; *link && garbage > tolerable_garbage; link = &(*link)->next, count++) {
		garbage -= garbage_in(*link);
		live += (*link)->live;
	}
	*link = NULL;
	/* Groups cost about the same to evacuate. */
	for (struct region *region = candidates.best; region; region = region->next) {
		region->group = 1 << (before * GROUPS / (live + 1));
		region->unswept = false;
		before += region->live;
	}
	if (count) {
		heap_table_clear(heap.groups, OS_PAGE_SIZE);
		cards_start(&cycle_cards);
		cards_note_all(&cycle_cards);
		cards_take(&cycle_cards);
	}
	return count;
}

/* No region is being collected, so the scan queues nothing. */
static void build_job(unsigned int worker, void *next_region)
{
	struct card_scanner scanner = { .reader = &cycle_cards, .next_region = next_region };
	struct gray *gray = gray_join(worker);

	while (!background_should_yield() && card_scan_for_evacuation(&scanner, gray))
		;
}

bool candidates_build_remembered_sets(void)
{
	struct region *next_region = heap.regions;

	gray_begin(heap_range());
	workers_run(build_job, &next_region);
	return !background_should_yield();
}

struct region *candidates_best(void)
{
	return candidates.best;
}

static size_t remember_cards_of(uint8_t group)
{
	size_t added = 0;

	for_each_region(region, OLD_KINDS) {
		struct range range = region_range(region);

		if (!region_is_tracked(region))
			continue;
		for (uintptr_t page = range.start; page < range.end; page += OS_PAGE_SIZE)
			if (heap.groups[(page - heap.base) / OS_PAGE_SIZE] & group) {
				added += !cards_count_noted(&young_cards,
							    (struct range){ page, page + 1 });
				cards_note(&young_cards,
					   (struct range){ page, page + OS_PAGE_SIZE });
			}
	}
	return added * (OS_PAGE_SIZE / card_size());
}

size_t candidates_collect_best(void)
{
	struct region *region = candidates.best;
	uint8_t new_group = region->group & ~candidates.merged_groups;

	candidates.best = region->next;
	candidates.merged_groups |= region->group;
	region->group = 0;
	region->collected = true;
	return new_group ? remember_cards_of(new_group) : 0;
}

void candidates_end_choice(void)
{
	/* The scan brings the remembered sets up to date for these. */
	cards_hand_over(&cycle_cards, &young_cards);
	cards_unwatch_remembered();
	candidates.merged_groups = 0;
	if (!candidates.best)
		cards_stop(&cycle_cards);
}

void candidates_abandon(void)
{
	for (; candidates.best; candidates.best = candidates.best->next)
		candidates.best->group = 0;
	cards_stop(&cycle_cards);
}
