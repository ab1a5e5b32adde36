// SPDX-License-Identifier: MIT
/*
 * Leak detection: a cell that dies has leaked, unless the program has freed it. A freed cell is
 * garbage like any other, so it gets a bit, and is not used again before a pause has found it dead
 * and cleared that. The heap lock guards the bits.
 */
#include "libgc/findings.h"
#include "libgc/internal.h"
#include "trace/cell_tracer.h"

#include <stdlib.h>

int GC_find_leak;

/* A bit at the first granule of each cell that was freed, or has been reported. */
static uint64_t *accounted_for;

GETTER(int, GC_get_find_leak, READ_ONCE(GC_find_leak))

/* After a fatal error the heap lock may be held. */
static void check_at_exit(void)
{
	if (GC_get_find_leak() && load_acquire(has_started) && !READ_ONCE(is_aborting))
		GC_gcollect();
}

static void register_exit_check(void)
{
	if (atexit(check_at_exit) != 0)
		abort_client("no memory to look for leaks at exit");
}

void GC_set_find_leak(int value)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	WRITE_ONCE(GC_find_leak, value);
	if (value)
		pthread_once(&once, register_exit_check);
}

/* The program may assign to the variable at any time, so the table is made on demand. */
static void account_for(struct range cell)
{
	if (!accounted_for && !(accounted_for = heap_table_open(1, CELL_GRANULE)))
		fatal("no memory to look for leaks");
	bitmap_set(accounted_for, cell_granule(cell.start));
}

void free_for_leak_check(struct range cell)
{
	HOLD_HEAP_LOCK;
	if (!cell_bit(cells.used, cell.start))
		return;
	/* A dangling pointer to it must not hide the leak of what it has pointed to. */
	if (cell_page_of(cell.start)->scan != SCAN_NONE)
		fill_words(cell, 0);
	else if (guard_state(cell) != UNGUARDED)
		guards_erase(cell);
	account_for(cell);
	count_late_free(cell);
}

static void note_if_leaked(struct range cell, void *unused)
{
	(void)unused;
	if (!cell_is_unreached(cell.start) ||
	    (accounted_for && cell_bit(accounted_for, cell.start)) ||
	    guard_state(cell) == GUARDED_AND_FREED)
		return;
	note_leak(cell);
	account_for(cell);
}

void find_leaks(bool only_young)
{
	if (!GC_get_find_leak())
		return;
	each_traced_cell(only_young, note_if_leaked);
	keep_leaks_to_describe();
}

static void forget_if_dead(struct range cell, void *unused)
{
	(void)unused;
	if (cell_bit(accounted_for, cell.start) && cell_is_unreached(cell.start))
		bitmap_clear(accounted_for, cell_granule(cell.start));
}

void forget_dead_leaks(bool only_young)
{
	if (accounted_for)
		each_traced_cell(only_young, forget_if_dead);
}
