// SPDX-License-Identifier: MIT
#include "roots/stack_changes.h"

#include "heap/heap.h"
#include "os/peek.h"
#include "os/proc.h"
#include "roots/registry.h"

#include <string.h>

/* Less is compared as fast as it is harvested. */
enum { MIN_WATCHED = 64 * KIB };
/* So many frames take longer to scan than the list of mappings does to read. */
enum { WORTH_A_CHECK = 256 * KIB };
enum { PAUSES_BETWEEN_TRIES = 256 };
/* The watch of a main stack covers so much of the gap below, or so many times its size. */
enum { LEAST_ROOM = 128 * MIB, ROOM_TO_GROW = 8 };
/* The heap may grow by so many times its size before a copy is outdated. */
enum { HEAP_GROWTH = 4 };

/* The last roots_epoch in which the list of mappings was read for a watch, plus one. */
static uint64_t last_checked;

struct surroundings {
	struct range stack;
	uintptr_t floor; /* the end of the mapping below */
};

static bool note_mapping(const struct mapping *mapping, void *argument)
{
	struct surroundings *around = argument;

	if (mapping->range.end < around->stack.start)
		around->floor = mapping->range.end;
	if (mapping->range.end < around->stack.end)
		return true;
	around->stack.end = mapping->range.end;
	return false;
}

/*
 * The whole mapping, which keeps its registration as it grows. If it were split, the kernel would
 * apply the stack's limit to the lower part alone, and glibc would report only the upper.
 */
static struct range main_stack(uintptr_t end)
{
	struct surroundings around = { os_mapped_tail((struct range){ 0, end }), 0 };
	size_t room = max_size(LEAST_ROOM, ROOM_TO_GROW * range_size(around.stack));

	if (!os_each_mapping(note_mapping, &around))
		return (struct range){ 0 };
	return (struct range){ max_size(around.floor, left_of(end, room)), around.stack.end };
}

/* All that may come to hold frames. */
static struct range stack_that_ends_at(uintptr_t end)
{
	const struct pgc_stack *fiber = fibers_find(end - 1);

	if (fiber && fiber->memory.end == end)
		return fiber->memory;
	for_each_mutator(mutator)
		if (own_stack_end(mutator) == end)
			return mutator->is_main ? main_stack(end) :
						  (struct range){ mutator->stack.start, end };
	return (struct range){ 0 };
}

bool stack_changes_lacks_cards(const struct stack_changes *changes)
{
	return roots_epoch() < changes->next_try;
}

static bool start_watch(struct stack_changes *changes, struct range pages)
{
	if (range_size(pages) < MIN_WATCHED || stack_changes_lacks_cards(changes) ||
	    !page_watch_is_possible(heap.barrier))
		return false;

	struct range stack = stack_that_ends_at(changes->end);

	stack = (struct range){ align_up(stack.start, OS_PAGE_SIZE),
				align_down(stack.end, OS_PAGE_SIZE) };
	if (stack.start <= pages.start && stack.end >= pages.end &&
	    !page_watch_may_be_bypassed(range_size(pages) / OS_PAGE_SIZE) &&
	    page_watch_start(heap.barrier, &changes->watch, stack))
		return true;
	changes->next_try = roots_epoch() + PAUSES_BETWEEN_TRIES;
	return false;
}

static void stop_watch(struct stack_changes *changes)
{
	page_watch_stop(heap.barrier, &changes->watch);
	changes->uses_cards = false;
}

static void refuse_watch(struct stack_changes *changes)
{
	stop_watch(changes);
	changes->next_try = roots_epoch() + PAUSES_BETWEEN_TRIES;
}

/* The check is slow and serves all new watches, so lesser stacks share one in each pause. */
static bool has_usable_watch(struct stack_changes *changes, struct range pages)
{
	struct page_watch *watch = &changes->watch;

	if (!range_contains(watch->pages, pages.start)) {
		stop_watch(changes);
		if (!start_watch(changes, pages))
			return false;
	}
	if (!watch->is_checked && range_size(pages) < WORTH_A_CHECK) {
		if (last_checked == roots_epoch() + 1)
			return false;
		last_checked = roots_epoch() + 1;
	}
	if (page_watch_is_private(watch))
		return true;
	refuse_watch(changes);
	return false;
}

struct harvest {
	change_visitor *visit;
	void *argument;
	bool has_reported;
};

static void pass_on(struct range written, void *argument)
{
	struct harvest *harvest = argument;

	harvest->has_reported = true;
	harvest->visit(written, harvest->argument);
}

bool stack_changes_harvest(struct stack_changes *changes, struct range pages, change_visitor *visit,
			   void *argument)
{
	struct harvest harvest = { visit, argument, false };

	if (!has_usable_watch(changes, pages))
		return false;
	/* After a fork, or on a new stack in an old one's place, another watch will do. */
	if (!page_watch_harvest(heap.barrier, pages, pass_on, &harvest)) {
		(changes->uses_cards ? stop_watch : refuse_watch)(changes);
		return false;
	}
	if (harvest.has_reported && page_watch_may_be_bypassed(range_size(pages) / OS_PAGE_SIZE)) {
		refuse_watch(changes);
		return false;
	}
	if (!changes->uses_cards) {
		changes->uses_cards = true;
		array_free(changes->copy);
		visit(pages, argument);
	}
	return true;
}

static void *copy_of(const struct stack_changes *changes, uintptr_t page)
{
	return changes->copy.items[(changes->end - page) / OS_PAGE_SIZE - 1];
}

bool stack_changes_compare(struct stack_changes *changes, struct range pages, change_visitor *visit,
			   void *argument)
{
	const struct range heap_now = heap_range();

	/* A word that lay outside the bounds is in no cache, and may have been written anew. */
	if (!changes->copy.items || heap_now.start < changes->bounds.start ||
	    heap_now.end > changes->bounds.end) {
		const size_t room = HEAP_GROWTH * range_size(heap_now);

		changes->bounds =
			(struct range){ max_size(left_of(heap_now.start, room),
						 heap.memory->whole.start),
					min_size(heap_now.end + room, heap.memory->whole.end) };
		visit(pages, argument);
	}
	if (!array_reserve(&changes->copy.items, &changes->copy.bytes, range_size(pages)))
		return false;
	for (uintptr_t page = pages.start; page < pages.end; page += OS_PAGE_SIZE) {
		if (!memcmp(copy_of(changes, page), (void *)page, OS_PAGE_SIZE))
			continue;
		memcpy(copy_of(changes, page), (void *)page, OS_PAGE_SIZE);
		visit((struct range){ page, page + OS_PAGE_SIZE }, argument);
	}
	return true;
}

bool stack_changes_missed(const struct stack_changes *changes, struct range memory)
{
	if (changes->uses_cards)
		return false;
	for (uintptr_t page = memory.start; page < memory.end; page += OS_PAGE_SIZE)
		if (memcmp(copy_of(changes, page), (void *)page,
			   min_size(memory.end - page, OS_PAGE_SIZE)) != 0)
			return true;
	return false;
}

void stack_changes_close(struct stack_changes *changes)
{
	stop_watch(changes);
	array_free(changes->copy);
}
