// SPDX-License-Identifier: MIT
#include "heap/reach.h"
#include "os/sanitizer.h"

#include <unistd.h>

/* At either end of the reach, for small integers. */
#define MARGIN (128 * MIB)
/*
 * The lower half of a plain pointer is about 0xc0000000 here, and a narrow value 0x98000000. So
 * neither is taken for the other, nor two small integers for a pointer, until the heap is large.
 * The odd part keeps a small heap clear of what the bytes of two small integers spell together.
 */
#define USUAL_ORIGIN (19 * GIB + 64 * MIB)
/* Below it lie a program that is not position-independent, valgrind, and MAP_32BIT's memory. */
#define LOW_MEMORY_END (2 * GIB)

enum { TRIES = 16 };

static struct range free_reach(void)
{
	uintptr_t program_break = (uintptr_t)sbrk(0);
	bool is_program_low = program_break < NARROW_REACH;
	struct range reach = { is_program_low ? program_break + MARGIN : MARGIN,
			       NARROW_REACH - MARGIN };

	/* AddressSanitizer's shadow takes the rest. */
	if (sanitizer_checks_addresses())
		reach.end = LOW_MEMORY_END - OS_HUGE_PAGE_SIZE;
	else if (is_program_low)
		reach.start = max_size(reach.start, LOW_MEMORY_END);
	return reach;
}

bool reach_reserve(struct reservation *reservation, struct sides most, struct sides first,
		   size_t limit, size_t alignment)
{
	struct range reach = free_reach();

	reach = (struct range){ align_up(reach.start, alignment),
				align_down(reach.end, alignment) };

	/* A little more, since the free pages between objects take addresses too. */
	size_t above = most.below ? first.above : limit + limit / 16;
	uintptr_t origin = min_size(USUAL_ORIGIN, left_of(reach.end, above));

	origin = max_size(align_down(origin, alignment), reach.start + first.below);
	errno = ENOMEM;
	for (int try = 0; try < TRIES && origin + first.above <= reach.end; try++) {
		/* What one side lacks, the other may have. */
		size_t size = most.below + most.above;
		struct sides room = { most.below ? min_size(size, origin - reach.start) : 0,
				      min_size(size, reach.end - origin) };

		if (reservation_open_low(reservation, origin, room, first))
			return true;
		/* The program has a mapping there. */
		origin += align_up(range_size(reach) / 2 / TRIES, alignment);
	}
	return false;
}
