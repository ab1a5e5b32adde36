// SPDX-License-Identifier: MIT
#include "cycle/cell_sizing.h"
#include "base/options.h"
#include "cycle/sizing.h"
#include "heap/regions.h"
#include "space/cell_space.h"
#include "thread/workers.h"

#define YOUNG_PER_WORKER (4 * MIB)
#define ROOM_FOR_ROOTS (64 * MIB)
#define MIN_YOUNG_SIZE (64 * KIB)
#define MIN_EARLY_SIZE (256 * KIB)
#define DEFAULT_PAUSE_TARGET (20 * NS_PER_MS)
#define MIN_GARBAGE (4 * MIB)
#define TINY_HEAP (2 * MIB)
/* A cautious guess at how fast small cells are marked. */
#define BYTES_PER_NS 1
/* Allocation that makes up for a nanosecond of roots, cards and mark procedures. */
#define BYTES_PER_FIXED_NS 8

enum {
	PATIENCE = 16, /* heaps' worth of allocation before old cells are marked in any case */
	DEAR_PERCENT = 12, /* of the time, in young pauses */
	CHEAP_PERCENT = 4,
	SLICES_PER_TARGET = 8,
	MANY_FINALIZERS = 500,
};

struct cell_sizing cell_sizing = { .divisor = 3 };

static struct {
	size_t live; /* at the last marking */
	size_t survivors; /* the same, without what became old meanwhile */
	size_t allocated; /* since then */
	size_t young_wanted;
	uint64_t resumed_ns;
	double share; /* of the time, in recent young pauses */
} history;

static uint64_t pause_target(void)
{
	return options.pause_target ? options.pause_target : DEFAULT_PAUSE_TARGET;
}

static size_t heap_limit(void)
{
	return min_size(sizing.max, READ_ONCE(cell_pages.limit));
}

static size_t least_young_size(void)
{
	return min_size(max_size(workers_count(), 2) * YOUNG_PER_WORKER,
			pause_target() * BYTES_PER_NS);
}

void cell_sizing_update(void)
{
	size_t limit = min_size(heap_limit(), max_size(sizing.comfortable, history.live / 4 * 5));
	size_t room = left_of(limit, history.live);
	size_t young = options.young_size ? options.young_size :
					    max_size(history.young_wanted, least_young_size());
	size_t garbage = max_size(history.live / 4 * 9 / max_size(cell_sizing.divisor, 1),
				  max_size(MIN_GARBAGE, history.live / 16));

	garbage = max_size(garbage,
			   left_of(max_size(cell_sizing.floor, options.heap_min), history.live));
	cell_sizing.young_size = max_size(min_size(young, room / 4), MIN_YOUNG_SIZE);
	/*
	 * Finalizers release what is scarcer than memory, such as descriptors. Programs count on
	 * libgc's pace for them, which follows the size of the heap.
	 */
	cell_sizing.early_size = max_size(max_size(history.survivors, cell_sizing.floor) / 2,
					  max_size(MIN_EARLY_SIZE, options.young_size));
	cell_sizing.trigger = history.live + min_size(garbage, room / 2);
	if (options.marking_trigger)
		cell_sizing.trigger = heap_limit() / 100 * options.marking_trigger;
	cell_sizing.capacity =
		min_size(cell_sizing.trigger / 4 * 5 + cell_sizing.young_size, limit);
	regions_set_capacity(cell_sizing.capacity, 0, 0);
}

/*
 * A larger young generation spreads the cost of roots and cards over more allocation. It grows
 * until all of it surviving would take the pause target, or further if that cost is most of a
 * pause.
 */
static void adapt(size_t allocated, uint64_t pause_ns)
{
	size_t old = cell_space_old(), wanted = max_size(history.young_wanted, least_young_size());
	uint64_t fixed_ns = left_of(pause_ns, allocated / BYTES_PER_NS);
	size_t most =
		max_size(min_size(old / 4, pause_target() * BYTES_PER_NS),
			 min_size(fixed_ns * BYTES_PER_FIXED_NS, old / 3 * 2 + ROOM_FOR_ROOTS));

	if (history.share * 100 > DEAR_PERCENT)
		wanted += wanted / 4;
	else if (history.share * 100 < CHEAP_PERCENT)
		wanted -= wanted / 8;
	history.young_wanted = min_size(wanted, most);
}

void cell_sizing_after_young(size_t allocated, uint64_t pause_ns)
{
	uint64_t now = os_now_ns();

	history.share +=
		((double)pause_ns / (double)(now - history.resumed_ns) - history.share) / 2;
	history.resumed_ns = now;
	allocated += cell_sizing.extra_young;
	cell_sizing.extra_young = cell_sizing.new_finalizers = 0;
	history.allocated += allocated;
	history.live = min_size(history.live, cell_space_old());
	if (options.adaptive)
		adapt(allocated, pause_ns);
	cell_sizing_update();
}

void cell_sizing_after_marking(size_t survivors)
{
	history.survivors = survivors;
	history.live = cell_space_old();
	history.allocated = cell_sizing.extra_young = cell_sizing.new_finalizers = 0;
	cell_sizing_update();
}

bool cell_sizing_wants_young(void)
{
	size_t young = READ_ONCE(cell_space.young);

	return young + READ_ONCE(cell_sizing.extra_young) >= READ_ONCE(cell_sizing.young_size) ||
	       (READ_ONCE(cell_sizing.new_finalizers) >= MANY_FINALIZERS &&
		young >= READ_ONCE(cell_sizing.early_size));
}

/* Old cells that die fill no space, and their finalizers must still run some day. */
bool cell_sizing_wants_marking(void)
{
	return cell_space_old() >= cell_sizing.trigger ||
	       (cell_sizing.put_off_finalizers >= MANY_FINALIZERS / 2 &&
		history.allocated >= cell_sizing.early_size) ||
	       history.allocated / PATIENCE > history.live + cell_sizing.young_size;
}

bool cell_sizing_is_behind(void)
{
	return cell_space_old() > cell_sizing.trigger / 2 * 3 + 2 * cell_sizing.young_size;
}

bool cell_sizing_is_tiny(void)
{
	return cell_space_old() < TINY_HEAP;
}

uint64_t cell_sizing_slice_ns(void)
{
	return pause_target() / SLICES_PER_TARGET;
}

struct heap_usage cell_usage(void)
{
	size_t old = cell_space_old(), young = cell_space.used - old;
	size_t young_size = max_size(cell_sizing.young_size, young);
	size_t old_size = max_size(left_of(cell_sizing.capacity, young_size), old);

	return (struct heap_usage){
		.used = cell_space.used,
		.capacity = young_size + old_size,
		.space_count = 2,
		.spaces = { { "Eden", SPACE_EDEN, young, young_size },
			    { "Old", SPACE_OLD, old, old_size } },
	};
}
