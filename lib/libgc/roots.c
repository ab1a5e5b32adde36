// SPDX-License-Identifier: MIT
/* Static data, the ranges that the program adds and excludes, and push_other_roots. */
#include "libgc/internal.h"
#include "os/array.h"
#include "os/peek.h"
#include "roots/cache.h"
#include "roots/ranges.h"
#include "roots/scan.h"
#include "weak/cell_tables.h"

#include <dlfcn.h>
#include <string.h>

typedef ARRAY_OF(struct range) range_list;
typedef int (*GC_has_static_roots_func)(const char *file, void *start, size_t size);

/* The first two are sorted by start. The heap lock guards all. */
static range_list added, excluded, declined;
static ARRAY_OF(uintptr_t) pushed;
static GC_has_static_roots_func has_static_roots;
/* That is no error yet: the program may exclude the pages, or open them, before it collects. */
static bool was_given_unreadable;

struct root_visitor *pushing_to;

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable */
#define for_each_range(item, list) \
	for (struct range *item = (list).items; (item) < (list).items + (list).count; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

static void require_memory(bool has_grown)
{
	if (!has_grown)
		fatal("no memory to list the roots");
}

static void add_range(range_list *list, struct range range)
{
	size_t place = 0;

	if (range.start >= range.end)
		return;
	for_each_range(known, *list) {
		if (known->start == range.start) {
			known->end = max_size(known->end, range.end);
			return;
		}
		place += known->start < range.start;
	}
	require_memory(array_append(*list, range));
	memmove(&list->items[place + 1], &list->items[place],
		(list->count - 1 - place) * sizeof(range));
	list->items[place] = range;
}

EXPORT void GC_add_roots(void *start, void *end)
{
	struct range range = { (uintptr_t)start, (uintptr_t)end };
	bool is_unreadable = start < end && !os_is_readable(range);

	GC_init();
	HOLD_HEAP_LOCK;
	was_given_unreadable |= is_unreadable;
	add_range(&added, range);
}

EXPORT void GC_remove_roots(void *start, void *end)
{
	size_t count = 0;

	HOLD_HEAP_LOCK;
	for_each_range(range, added)
		if (range->start < align_down((uintptr_t)start, sizeof(void *)) ||
		    range->end > align_up((uintptr_t)end, sizeof(void *)))
			added.items[count++] = *range;
		else
			root_ranges_forget_static(*range);
	added.count = count;
}

/* Static data is looked up anew in each pause, unless GC_no_dls is set. */
EXPORT void GC_clear_roots(void)
{
	GC_init();
	HOLD_HEAP_LOCK;
	for_each_range(range, added)
		root_ranges_forget_static(*range);
	added.count = 0;
}

EXPORT void GC_exclude_static_roots(void *start, void *end)
{
	HOLD_HEAP_LOCK;
	if (start != end)
		add_range(&excluded, (struct range){ align_down((uintptr_t)start, sizeof(void *)),
						     align_up((uintptr_t)end, sizeof(void *)) });
}

EXPORT void GC_clear_exclusion_table(void)
{
	WRITE_ONCE(excluded.count, 0);
}

SETTER(GC_has_static_roots_func, GC_register_has_static_roots_callback, has_static_roots)

struct offset_filter {
	struct root_visitor visitor;
	struct root_visitor *next;
};

static void pass_if_valid(struct root_visitor *visitor, struct range range)
{
	struct root_visitor *next = ((struct offset_filter *)visitor)->next;
	uintptr_t value = range.start + 1;

	if (cell_bit(cells.used, value) && is_valid_offset(value - cell_around(value).start))
		next->visit(next, range);
}

static void scan_included(struct range range, struct root_visitor *visitor)
{
	if (was_given_unreadable && !os_is_readable(range))
		abort_client("GC_add_roots: the roots from %p to %p are not all readable",
			     (void *)range.start, (void *)range.end);
	/* Caches know nothing of valid offsets. */
	if (cells.takes_any_offset)
		scan_static_words(range, visitor);
	else
		scan_words(range, visitor);
}

/* Like the heap, and unlike stacks, this memory holds objects only at the registered offsets. */
static void scan_unless_excluded(struct range range, struct root_visitor *visitor)
{
	struct offset_filter filter = { { visitor->bounds, .visit = pass_if_valid }, visitor };

	if (!cells.takes_any_offset)
		visitor = &filter.visitor;
	for_each_range(gap, excluded) {
		if (gap->start >= range.end)
			break;
		if (gap->start > range.start)
			scan_included((struct range){ range.start, gap->start }, visitor);
		range.start = max_size(range.start, gap->end);
	}
	if (range.start < range.end)
		scan_included(range, visitor);
}

static bool may_hold_roots(struct range data)
{
	/* This library keeps what must live elsewhere, and has many stale addresses. */
	return !GC_no_dls && data.start < data.end && !range_contains(data, (uintptr_t)&added);
}

static void ask_filter(struct root_visitor *unused, const char *file, struct range data)
{
	GC_has_static_roots_func filter = READ_ONCE(has_static_roots);

	(void)unused;
	if (filter && may_hold_roots(data) && !filter(file, (void *)data.start, range_size(data)))
		require_memory(array_append(declined, data));
}

static void scan_static(struct root_visitor *visitor, const char *file, struct range data)
{
	(void)file;
	for_each_range(range, declined)
		if (range->start == data.start)
			return;
	if (may_hold_roots(data))
		scan_unless_excluded(data, visitor);
}

static void scan_added(struct root_visitor *visitor)
{
	for_each_range(range, added) {
		scan_enter(PGC_ROOT_RANGE, 0, range->start);
		scan_unless_excluded(*range, visitor);
	}
}

/* The loader's lock is held from here until the pause ends. */
void ask_about_static_data(void)
{
	struct root_visitor declaring = { .visit_static = scan_static };

	declined.count = 0;
	if (READ_ONCE(has_static_roots))
		roots_scan_static(&(struct root_visitor){ .visit_static = ask_filter });
	if (cells.takes_any_offset) {
		roots_scan_static(&declaring);
		scan_added(&declaring);
	}
	root_ranges_prepare();
}

bool scan_all_roots(struct root_visitor *visitor, bool only_young)
{
	visitor->visit_static = scan_static;
	visitor->spares_callers = root_caches_spare_callers = true;
	scan_added(visitor);
	roots_scan(visitor);
	scan_enter(PGC_ROOT_SCANNER, 0, 0);
	scan_values(pushed.items, pushed.count, visitor);
	scan_enter(PGC_ROOT_FINALIZER, 0, 0);
	for_each_record(record, &cell_finalizers.table, only_young)
		report_value(visitor, record->data);
	scan_enter(PGC_ROOT_HANDLE, 0, 0);
	for_each_record(record, &toggles, false)
		if (record->mode == TOGGLE_STRONG)
			report_value(visitor, record->key);
	return false;
}

void scan_finalizer_queue(struct root_visitor *visitor)
{
	scan_enter(PGC_ROOT_FINALIZER, 0, 0);
	for_each_queued(record, cell_finalizers.first) {
		report_value(visitor, record->object);
		report_value(visitor, record->data);
	}
}

/* Stacks are scanned in any case, so a program that passes the call on has nothing left to do. */
static void push_nothing(void)
{
}

EXPORT GC_plain_proc GC_push_other_roots = push_nothing;

SETTING(GC_plain_proc, push_other_roots, GC_push_other_roots)

static void keep_pushed(struct root_visitor *visitor, struct range range)
{
	uintptr_t value = range.start + 1;

	(void)visitor;
	if (cell_bit(cells.used, value))
		require_memory(array_append(pushed, value));
}

/*
 * A pause may scan its roots twice, but programs count on one call for each start callback. It
 * comes before stacks are scanned, since they declare the stacks of fibers in it.
 */
void gather_other_roots(void (*announce)(void))
{
	struct root_visitor visitor = { .bounds = heap_range(), .visit = keep_pushed };

	pushed.count = 0;
	pushing_to = &visitor;
	announce();

	GC_plain_proc push = GC_get_push_other_roots();

	if (push)
		push();
	correct_stack_pointers(&visitor);
	pushing_to = NULL;
}

bool is_gathering_roots(void)
{
	return pushing_to && pushing_to->visit == keep_pushed;
}

EXPORT void GC_push_all(void *start, void *end)
{
	if (!pushing_to)
		abort_client("GC_push_all was called outside a collection");
	if (start && start < end)
		scan_words((struct range){ (uintptr_t)start, (uintptr_t)end }, pushing_to);
}

ALIAS(GC_push_all_eager, GC_push_all);
ALIAS(GC_push_conditional, GC_push_all);

/* The roots that come and go are those of loaded objects. */
EXPORT int GC_is_tmp_root(void *address)
{
	struct dl_find_object object;

	return !GC_no_dls && _dl_find_object(address, &object) == 0;
}
