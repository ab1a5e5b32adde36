// SPDX-License-Identifier: MIT
#include "concurrent/relocation_set.h"
#include "base/options.h"
#include "concurrent/referrers.h"
#include "space/old/old.h"

static struct region *first; /* they are linked by `next` */
static uint32_t last_place;

bool relocation_set_choose(size_t tolerable_garbage)
{
	struct ranking ranking = rank_regions(options.relocation_limit);
	bool is_worth_it = ranking.garbage > max_size(tolerable_garbage, heap.region_size) ||
			   (ranking.count && options.relocation_limit == 100);

	if (!is_worth_it || !referrers_open(&ranking))
		return false;
	last_place = 0;
	for (struct region *region = ranking.best; region; region = region->next) {
		region->relocation = ++last_place;
		region->unswept = false;
		old_count_as_idle(region, garbage_in(region));
	}
	WRITE_ONCE(first, ranking.best);
	return true;
}

struct region *relocation_set_first(void)
{
	return READ_ONCE(first);
}

/* Before it is swept, which takes its link for another list. */
static struct region *take_out(struct region **link)
{
	struct region *region = *link;

	WRITE_ONCE(*link, region->next);
	WRITE_ONCE(region->relocation, 0);
	if (!first)
		referrers_close();
	return region;
}

void relocation_set_finish_first(void)
{
	struct region *region = take_out(&first);

	(old_has_objects(region) ? old_sweep : old_free_region)(region);
}

void relocation_set_shorten(size_t count)
{
	struct region *last = first;

	if (!first)
		return;
	last_place = max_size(left_of(last_place, count), first->relocation);
	while (last->relocation < last_place)
		last = last->next;
	while (last->next)
		old_sweep_later(take_out(&last->next));
}

void relocation_set_abandon(void)
{
	while (first)
		old_sweep_later(take_out(&first));
}
