/* SPDX-License-Identifier: MIT */
/*
 * Where a heap lies that takes narrow references.
 *
 * Any 32 bits of a root may be one, so the place decides which numbers keep objects alive. No
 * integer of up to 24 bits ever does, whatever its sign. A heap that stays between 16 and 22 GiB
 * has the values 0x80000000 to 0xb0000000, which are no positive integer, no ASCII text and no
 * float but a negative one that is all but zero.
 */
#pragma once
#include "os/reservation.h"

/*
 * As reservation_open, within NARROW_REACH. If `most` has no room below the origin, the origin is
 * low enough for `limit` bytes, as far as the reach allows.
 */
bool reach_reserve(struct reservation *reservation, struct sides most, struct sides first,
		   size_t limit, size_t alignment);
