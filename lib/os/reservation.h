/* SPDX-License-Identifier: MIT */
/*
 * Contiguous memory, and side tables for it, that take address space only as they grow.
 *
 * Even an inaccessible mapping counts against RLIMIT_AS, so the kernel is told nothing of the part
 * that is yet to come. That part merely lies where the kernel places no mapping unasked. If the
 * program puts one there, growth ends at it.
 *
 * The mapped part is one piece, which grows outward from the origin. Calls may be made in a pause,
 * and so only by threads that a pause does not stop. One thread at a time may change the size.
 */
#pragma once
#include "os/spinlock.h"

enum { MAX_SIDE_TABLES = 64 };
/* So many bytes of a table are mapped on either side of the entries in use. */
enum { TABLE_MARGIN = 64 };

struct side_table {
	uintptr_t start; /* of the entry for whole.start, which may not be mapped */
	size_t bits, span;
	struct range mapped;
};

struct reservation {
	struct range whole, mapped;
	uintptr_t origin, tables_end;
	size_t planned; /* the mapped size that its owner expects; 0 if it has not said */
	bool is_young_above; /* memory above the origin seldom needs cards, and is never revoked */
	struct spinlock lock; /* for `mapped` and the tables */
	size_t table_count;
	struct side_table tables[MAX_SIDE_TABLES];
};

/* Sizes on either side of the origin. */
struct sides {
	size_t below, above;
};

/*
 * Takes a reservation that is all zero, and maps `first`. Sizes are multiples of `alignment`, as
 * the origin will be. Where addresses are scarce, as under valgrind, the whole is less than `most`.
 * Returns false with errno.
 */
bool reservation_open(struct reservation *reservation, struct sides most, struct sides first,
		      size_t alignment);
/* The same for a place below 32 GiB that the caller has chosen. The tables lie above that. */
bool reservation_open_low(struct reservation *reservation, uintptr_t origin, struct sides most,
			  struct sides first);
/* Unmaps it, with the tables that are left. */
void reservation_close(struct reservation *reservation);
/* For tables over memory that someone else has mapped, all of it. It needs no closing. */
void reservation_adopt(struct reservation *reservation, struct range range);

/* Maps a zeroed piece that adjoins the mapped part, and its share of each table. */
bool reservation_grow(struct reservation *reservation, struct range piece);
/* Undoes that, for a piece that nobody has used. */
void reservation_shrink(struct reservation *reservation, struct range piece);
/* Whether the process could map what growth leaves of a limit, and `more` bytes. */
bool reservation_has_headroom(size_t more);

/*
 * A zeroed table with `bits` bits for every `span` bytes from whole.start on; or NULL with errno.
 * The entries of the mapped part can be used, and 64 more bytes at either end.
 */
void *side_table_open(struct reservation *reservation, size_t bits, size_t span);
/* Takes NULL too. */
void side_table_close(struct reservation *reservation, const void *start);
