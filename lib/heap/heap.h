/* SPDX-License-Identifier: MIT */
/*
 * The heap: one reservation of equal regions, and its side tables.
 *
 * It is mapped as it grows, outward from an origin. Old regions are taken below the origin and
 * young ones above. Nothing depends on that but speed: one range test then rejects most pointers in
 * a young collection, and eden's huge pages are never split by a barrier. A heap that has no young
 * regions starts at the origin.
 *
 * Static data is a root, so no static variable may keep an address in or just past an object.
 */
#pragma once
#include "barrier/barrier.h"
#include "base/bitmap.h"
#include "os/filter.h"

/* The sizes of pointer slots; see heap/slots.h. */
enum slot_width { SLOT_NARROW = sizeof(uint32_t), SLOT_WIDE = sizeof(uintptr_t) };
/* Of a wide one, as all of the library's own are. */
#define SLOT_SIZE sizeof(uintptr_t)

enum region_kind {
	REGION_FREE,
	REGION_EDEN,
	REGION_SURVIVOR,
	REGION_OLD,
	REGION_LARGE, /* holds the start of its one object */
	REGION_LARGE_TAIL,
};

/* Sets of kinds. */
#define KIND(kind) (1u << (kind))
#define YOUNG_KINDS (KIND(REGION_EDEN) | KIND(REGION_SURVIVOR))
#define LARGE_KINDS (KIND(REGION_LARGE) | KIND(REGION_LARGE_TAIL))
#define OLD_KINDS (KIND(REGION_OLD) | LARGE_KINDS)
#define SMALL_KINDS (YOUNG_KINDS | KIND(REGION_OLD))
#define USED_KINDS (YOUNG_KINDS | OLD_KINDS)

/* What an old region's objects have in common. */
enum {
	HOLDS_NO_POINTERS = 1, /* so it needs no cards */
	HOLDS_FIXED = 2,
	HOLDS_AMBIGUOUS = 4, /* and fixed */
	HOLDS_MEDIUM = 8, /* too large to start young */
	HOLDS_COMBINATIONS = 16,
};

/* How far a concurrent cycle has come with the old generation. */
enum mark_stage {
	STAGE_IDLE,
	STAGE_WHITENS,
	STAGE_TRACES,
	STAGE_REVIVES, /* from here on, the program can reach no white object */
	STAGE_CLEARS, /* and from here on, they are all dead */
	STAGE_REMOVES, /* some are gone, and others may point to those */
};

struct region {
	uint8_t kind, holds;

	/* These flags are false between collections. */
	bool collected; /* the running collection may move its objects */
	bool has_pins; /* some must stay */
	bool vacated; /* compaction has moved them, and may fill it */
	bool filled; /* compaction moves objects here */
	bool becomes_eden; /* after the running full collection */
	bool has_overflow; /* it has bits in heap.overflow */

	bool unswept; /* a cycle has found its dead objects, but not listed their holes */
	bool was_whitened; /* if not, it has no bits in heap.white */
	bool is_recent; /* see concurrent/recent.h */
	bool has_finalizable; /* it has bits in heap.finalizable */
	bool is_reclaim_candidate; /* large: young collections trace it, and may free it */
	bool expects_revocation; /* the barrier has been told so */
	uint8_t brief_unwatches; /* how often its watch was lifted for only a few stores */
	uint8_t group; /* a candidate's bit in heap.groups, or 0; see concurrent/candidates.h */

	uint32_t relocation; /* its place in the relocation set, from 1; or 0 */
	uint32_t references; /* to what stays in it, as the running evacuation has counted them */
	uint32_t marked; /* bytes that the concurrent marker has reached, and will add to `live` */
	uint32_t idle_bytes; /* old: known to be free, whether or not they are listed as holes */
	uint32_t small_hole_bytes, first_small_hole; /* the second is an offset */
	uint32_t dormant_bytes; /* see space/old/dormant.h */
	/* Values of heap.collections. The first is when it was taken or freed. */
	uint32_t changed_hands_at, unwatched_until;
	union {
		uintptr_t top; /* young: the end of what was handed out */
		size_t large_size; /* large: the object's usable size */
		struct region *next; /* old: in a ranking, or among those with small holes */
		struct region *head; /* large tail */
	};
	size_t live; /* bytes that the last trace found alive, and that have arrived since */
};

#define WIDE_HOLE (2 * KIB)

struct hole {
	uintptr_t next;
	size_t size;
};

struct heap {
	uintptr_t base; /* of the reservation: tables are indexed from here */
	struct range mapped;
	struct reservation *memory;
	bool is_narrow; /* it lies within NARROW_REACH, and ambiguous words count in both widths */
	bool is_executable;
	bool is_young_above; /* set before heap_open, if few regions above the origin become old */
	bool lacks_table; /* heap_table_open has failed, so a start need check only once */
	bool was_refused; /* the last try to grow it failed */
	unsigned int region_shift, card_shift, overflow_shift;
	unsigned int granule_shift; /* objects are aligned to so many bits, which tables resolve */
	size_t region_size;
	struct region *regions;

	/*
	 * A bit for each granule. In an old region every object has its start bit, and all other
	 * memory is free. A young region has bits only for the objects that stayed in it and for
	 * the start of each buffer; a buffer's objects follow each other up to a zero header.
	 */
	uint64_t *starts;
	uint64_t *marks; /* zero between collections */
	uint64_t *white; /* old objects that the concurrent marker has yet to reach */
	uint64_t *finalizable; /* those reached only for a finalizer or a hidden pointer */
	uint64_t *small_holes; /* see space/old/recycler.h; valid from first_small_hole on */
	struct hole *wide_holes; /* by the address at which each starts; see space/old/holes.h */
	uint64_t *overflow; /* a bit for each packed slot: those that no gray stack had room for */
	uintptr_t *destinations; /* for each word of `marks`; see trace/compact.h */
	uint8_t *groups; /* for each page: the groups of candidates that it may point into */

	pgc_barrier *barrier;
	word_filter *filter;
	narrow_filter *narrow_filter;
	size_t max_regions, used_regions, dormant_bytes;
	uint32_t collections;
	bool is_paused;
	bool has_ambiguous; /* since the first such object */
	enum mark_stage stage;
	uint64_t markings_ended; /* how often STAGE_REVIVES has begun */
};

extern struct heap heap;

/*
 * Chooses a place for the heap, `limit` bytes of it usable at a time, and opens the barrier.
 * Returns 0, or -1 through fail().
 */
int heap_open(struct sides most, size_t limit, size_t region_size, size_t granule);
void heap_close(void);

/* For heap/regions.c, under its lock: maps the heap out to this part. Keeps errno. */
bool heap_grow(struct range needed);
/* Also what is mapped later. Before any other thread allocates. */
bool heap_make_executable(void);

/* A zeroed table that grows with the heap, with `bits` bits for every `span` bytes; or NULL. */
void *heap_table_open(size_t bits, size_t span);
void heap_table_close(const void *table);
/* For a table with a byte for every `span` bytes. */
void heap_table_clear(void *table, size_t span);

/* Gives back the side tables of free regions. */
void heap_discard_tables(struct range range);

/* For the result of a call to the barrier that the heap cannot do without. */
static inline void barrier_must(int result)
{
	if (unlikely(result))
		fatal("broken: the barrier has failed: %s", last_failure());
}

/* For what is no slot: free lists, zeroing, whole objects. Slots belong to heap/slots.h. */
static inline void *heap_memory(uintptr_t address)
{
	return (void *)address;
}

/* A word that may be anything: of an untyped object, or of one whose slots are not known. */
static inline uintptr_t ambiguous_load(uintptr_t word)
{
	return READ_ONCE(*(uintptr_t *)heap_memory(word));
}

/*
 * All of it can be read, and so can its entries in every table. It only grows, and does so before
 * an object lies in the new part: an earlier result leaves out only objects that are newer.
 */
static inline struct range heap_range(void)
{
	return (struct range){ load_acquire(heap.mapped.start), load_acquire(heap.mapped.end) };
}

static inline size_t region_index(uintptr_t address)
{
	return (address - heap.base) >> heap.region_shift;
}

/* Their indexes. The others are free, and have no entries in any table. */
static inline struct range mapped_regions(void)
{
	struct range range = heap_range();

	return (struct range){ region_index(range.start), region_index(range.end) };
}

static inline struct region *region_of(uintptr_t address)
{
	return &heap.regions[region_index(address)];
}

static inline struct range region_range(const struct region *region)
{
	uintptr_t start = heap.base + ((size_t)(region - heap.regions) << heap.region_shift);

	return (struct range){ start, start + heap.region_size };
}

static inline bool region_is(const struct region *region, unsigned int kinds)
{
	return KIND(READ_ONCE(region->kind)) & kinds;
}

/* Whether a slot is a word of an untyped object. */
static inline bool is_ambiguous(uintptr_t slot)
{
	return unlikely(READ_ONCE(heap.has_ambiguous)) && region_of(slot)->holds & HOLDS_AMBIGUOUS;
}

static inline bool region_is_tracked(const struct region *region)
{
	return region_is(region, OLD_KINDS) && !(region->holds & HOLDS_NO_POINTERS);
}
