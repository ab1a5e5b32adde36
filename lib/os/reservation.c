// SPDX-License-Identifier: MIT
#include "os/reservation.h"
#include "os/os.h"
#include "os/sanitizer.h"

/* What growth leaves of a limit: a stack must be able to grow, and the program to report. */
#define HEADROOM (4 * MIB)

/* The tables lie below the memory, and take less than one part in so many of its size. */
enum { TABLES_SHARE = 4 };

/* Valgrind and ThreadSanitizer keep most addresses to themselves, but not those around this one. */
#define LOW_START (32 * GIB)
#define LOW_SIZE (32 * GIB)

/* ThreadSanitizer would turn a call for another address into one for address 0. */
#ifdef __SANITIZE_THREAD__
enum { QUIET_TRIES = 0 };
#else
enum { QUIET_TRIES = 8 };
#endif

/*
 * The kernel maps downward from 0x7f00'0000'0000, or from 0x1555'0000'0000 if the stack has no
 * limit, or upward from 0x2aaa'0000'0000. AddressSanitizer's shadow ends at 0x1000'8000'0000.
 *
 * Within what that leaves, the three upper bytes are such as small numbers and text rarely have.
 * The seed is an address, so the result is as random as the rest of the layout, or as fixed.
 */
static uintptr_t quiet_address(uintptr_t seed)
{
	uint64_t random = hash_word(seed, 40);

	return (0x18 + (random >> 37)) << 40 | (0x90 + (random >> 24) % 0x50) << 32 |
	       (0x80000000 + random % 0x40000000);
}

static bool open_at(struct reservation *reservation, uintptr_t origin, struct sides most,
		    struct sides first)
{
	struct range mapped = { origin - min_size(first.below, most.below),
				origin + min_size(first.above, most.above) };

	if (!os_map_at(mapped))
		return false;
	reservation->whole = (struct range){ origin - most.below, origin + most.above };
	reservation->mapped = mapped;
	reservation->origin = origin;
	reservation->tables_end = reservation->whole.start - OS_PAGE_SIZE;
	return true;
}

bool reservation_open(struct reservation *reservation, struct sides most, struct sides first,
		      size_t alignment)
{
	size_t beneath = most.below + (most.below + most.above) / TABLES_SHARE;

	for (int try = 0; try < QUIET_TRIES; try++) {
		uintptr_t origin = quiet_address((uintptr_t)reservation + try);

		if (open_at(reservation, align_up(origin, alignment) + align_down(beneath, TIB),
			    most, first))
			return true;
	}
	most.below = min_size(most.below, LOW_SIZE / 2);
	most.above = min_size(most.above, LOW_SIZE - most.below);
	return open_at(reservation, align_up(LOW_START + most.below, alignment), most, first);
}

bool reservation_open_low(struct reservation *reservation, uintptr_t origin, struct sides most,
			  struct sides first)
{
	if (!open_at(reservation, origin, most, first))
		return false;
	reservation->tables_end =
		sanitizer_checks_addresses() ?
			align_down(quiet_address((uintptr_t)reservation), OS_PAGE_SIZE) :
			LOW_START + LOW_SIZE;
	return true;
}

static void unmap(struct range range)
{
	os_unmap((void *)range.start, left_of(range.end, range.start));
}

void reservation_close(struct reservation *reservation)
{
	while (reservation->table_count)
		unmap(reservation->tables[--reservation->table_count].mapped);
	unmap(reservation->mapped);
}

void reservation_adopt(struct reservation *reservation, struct range range)
{
	*reservation =
		(struct reservation){ .whole = range, .mapped = range, .origin = range.start };
}

/* The pages of a table that a part of the memory needs. */
static struct range share_of(const struct reservation *reservation, const struct side_table *table,
			     struct range part)
{
	size_t from = (part.start - reservation->whole.start) / table->span * table->bits / 8;
	size_t to = ((part.end - reservation->whole.start) / table->span + 1) * table->bits / 8;

	return (struct range){ table->start + align_down(left_of(from, TABLE_MARGIN), OS_PAGE_SIZE),
			       table->start + align_up(to + TABLE_MARGIN + 1, OS_PAGE_SIZE) };
}

static bool map_table_part(const struct reservation *reservation, const struct side_table *table,
			   struct range part)
{
	if (part.start >= part.end)
		return true;
	if (!os_map_at(part))
		return false;
	/* Tables are sparse. Where huge pages are the default, each touch would cost one. */
	if (range_size(share_of(reservation, table, reservation->whole)) >= OS_HUGE_PAGE_SIZE)
		os_avoid_huge_pages((void *)part.start, range_size(part));
	return true;
}

/* Moves each end of the table to where the mapped memory needs it. */
static bool fit_table(const struct reservation *reservation, struct side_table *table)
{
	struct range share = share_of(reservation, table, reservation->mapped);

	if (!map_table_part(reservation, table, (struct range){ share.start, table->mapped.start }))
		return false;
	unmap((struct range){ table->mapped.start, share.start });
	table->mapped.start = share.start;
	if (!map_table_part(reservation, table, (struct range){ table->mapped.end, share.end }))
		return false;
	unmap((struct range){ share.end, table->mapped.end });
	table->mapped.end = share.end;
	return true;
}

static bool set_mapped(struct reservation *reservation, struct range mapped)
{
	bool succeeds = true;

	spin_lock(&reservation->lock);
	reservation->mapped = mapped;
	for (size_t i = 0; succeeds && i < reservation->table_count; i++)
		succeeds = fit_table(reservation, &reservation->tables[i]);
	spin_unlock(&reservation->lock);
	return succeeds;
}

bool reservation_has_headroom(size_t more)
{
	void *probe = os_map(HEADROOM + more);

	os_unmap(probe, HEADROOM + more);
	return probe;
}

bool reservation_grow(struct reservation *reservation, struct range piece)
{
	struct range mapped = reservation->mapped;
	struct range grown = { min_size(mapped.start, piece.start),
			       max_size(mapped.end, piece.end) };

	ASSERT(piece.start >= reservation->whole.start && piece.end <= reservation->whole.end);
	ASSERT((piece.start == mapped.end || piece.end == mapped.start));
	if (!os_map_at(piece))
		return false;
	if (set_mapped(reservation, grown) && reservation_has_headroom(0))
		return true;
	reservation_shrink(reservation, piece);
	return false;
}

void reservation_shrink(struct reservation *reservation, struct range piece)
{
	struct range mapped = reservation->mapped;

	if (piece.start == mapped.start)
		mapped.start = piece.end;
	else
		mapped.end = piece.start;
	set_mapped(reservation, mapped);
	unmap(piece);
}

/* The highest place that no other table may grow into. */
static uintptr_t place_table(const struct reservation *reservation, size_t size)
{
	uintptr_t start = reservation->tables_end - size;

	for (size_t i = 0; i < reservation->table_count;) {
		const struct side_table *other = &reservation->tables[i++];

		if (start < share_of(reservation, other, reservation->whole).end &&
		    other->start < start + size) {
			start = other->start - size;
			i = 0;
		}
	}
	return start;
}

static void *add_table(struct reservation *reservation, struct side_table table)
{
	size_t size = range_size(share_of(reservation, &table, reservation->whole));
	bool can_grow = range_size(reservation->mapped) < range_size(reservation->whole);

	ASSERT(reservation->table_count < MAX_SIDE_TABLES);
	table.start = can_grow ? place_table(reservation, size) : (uintptr_t)os_map(size);
	table.mapped = share_of(reservation, &table, reservation->mapped);
	if (!table.start || (can_grow && !map_table_part(reservation, &table, table.mapped)))
		return NULL;
	reservation->tables[reservation->table_count++] = table;
	return (void *)table.start;
}

void *side_table_open(struct reservation *reservation, size_t bits, size_t span)
{
	spin_lock(&reservation->lock);

	void *start = add_table(reservation, (struct side_table){ .bits = bits, .span = span });

	spin_unlock(&reservation->lock);
	return start;
}

void side_table_close(struct reservation *reservation, const void *start)
{
	spin_lock(&reservation->lock);
	for (size_t i = 0; i < reservation->table_count; i++)
		if (reservation->tables[i].start == (uintptr_t)start) {
			unmap(reservation->tables[i].mapped);
			reservation->tables[i] = reservation->tables[--reservation->table_count];
		}
	spin_unlock(&reservation->lock);
}
