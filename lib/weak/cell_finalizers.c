// SPDX-License-Identifier: MIT
#include "weak/cell_tables.h"
#include "space/cells/revival.h"
#include "trace/cell_search.h"
#include "trace/cell_tracer.h"

struct cell_finalizers cell_finalizers;

static struct weak_table *const table = &cell_finalizers.table;

/*
 * A finalizer may free what the mark procedure of another object reads, if only its own object
 * leads there. That other one must then be unmarked too. It will be in a marking that begins after
 * both have died, so nothing is put off twice.
 */
static void put_off_doubtful(bool only_young)
{
	size_t before = cell_finalizers.put_off;

	for_each_record(record, table, only_young)
		if (cell_is_unreached(record->key) && (only_young || !record->was_put_off) &&
		    cell_may_lead_to_marked_client(record->key)) {
			record->was_put_off = true;
			cell_finalizers.put_off++;
			cell_keep(record->key);
		}
	/* What mark procedures did during the searches has marked nothing. */
	weak_table_clear(&changed_marks);
	if (cell_finalizers.put_off != before)
		cell_trace();
}

void cell_finalizers_keep(bool only_young, bool is_exact)
{
	/* What earlier pauses have seen in the queue is old, unless it was revived. */
	uint32_t first = only_young && !cell_revival_has_expired() ?
				 cell_finalizers.first_unannounced :
				 cell_finalizers.first;

	if (!only_young)
		cell_finalizers.put_off = 0;
	if ((table->count || first) && cell_client_blocks_exist()) {
		if (!is_exact)
			put_off_doubtful(only_young);
		cell_revival_begin(only_young);
	}
	for_each_queued(record, first) {
		cell_keep(record->object);
		cell_keep(record->data);
	}
	if (first)
		cell_trace();
}

static void enqueue(struct record *record)
{
	uint32_t number = record - table->records;

	weak_table_detach(table, record);
	if (cell_finalizers.first)
		queued_at(cell_finalizers.last)->next = number;
	else
		WRITE_ONCE(cell_finalizers.first, number);
	cell_finalizers.last = number;
	if (!cell_finalizers.first_unannounced)
		cell_finalizers.first_unannounced = number;
}

void cell_finalizers_queue_all(void)
{
	for_each_record(record, table, false)
		enqueue(record);
}

struct record cell_finalizers_take(void)
{
	struct record *record = queued_at(cell_finalizers.first), taken = *record;

	if (cell_finalizers.first_unannounced == cell_finalizers.first)
		cell_finalizers.first_unannounced = record->next;
	WRITE_ONCE(cell_finalizers.first, record->next);
	weak_table_release(table, record);
	return taken;
}

/* All are chosen before any is revived, or one would keep the next from being finalized. */
static void enqueue_unreached(bool only_young, bool takes_late_ones)
{
	uint32_t first = 0;

	for_each_record(record, table, only_young)
		if (cell_is_unreached(record->key) &&
		    (takes_late_ones || record->mode != AFTER_UNORDERED)) {
			enqueue(record);
			first = first ? first : cell_finalizers.last;
		}
	if (!first)
		return;
	for_each_queued(record, first)
		cell_keep(record->object);
	cell_trace();
}

static void keep_what_must_wait(bool only_young)
{
	for_each_record(record, table, only_young) {
		if (record->mode == UNORDERED || !cell_is_unreached(record->key))
			continue;
		cell_keep_contents(cell_around(record->key), record->mode == IGNORES_SELF);
		/* One at a time, to tell a cycle from a chain. */
		cell_trace_stack();
		if (!cell_is_unreached(record->key))
			cell_finalizers.in_cycle = record->key;
	}
}

size_t cell_finalizers_queue(bool only_young)
{
	size_t dead = 0, before = table->count;
	unsigned int orders = 0; /* a bit for each that a dead one has */

	for_each_record(record, table, only_young)
		if (cell_is_unreached(record->key)) {
			dead++;
			orders |= 1 << record->mode;
		}
	if (orders & ~(1 << UNORDERED))
		keep_what_must_wait(only_young);
	if (dead)
		enqueue_unreached(only_young, false);
	if (orders & 1 << AFTER_UNORDERED)
		enqueue_unreached(only_young, true);
	return dead - (before - table->count);
}
