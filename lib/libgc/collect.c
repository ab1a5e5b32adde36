// SPDX-License-Identifier: MIT
/* Starting and forbidding collections, and what the program hears of them. */
#include "cycle/allocate.h"
#include "cycle/cell_young.h"
#include "heap/cards.h"
#include "libgc/findings.h"
#include "libgc/internal.h"
#include "os/os.h"
#include "space/cells/pages.h"
#include "space/cells/revival.h"
#include "trace/binding.h"
#include "trace/cell_tracer.h"
#include "weak/cell_disclaim.h"
#include "weak/cell_tables.h"

enum event {
	EVENT_START,
	EVENT_MARK_START,
	EVENT_MARK_END,
	EVENT_RECLAIM_START,
	EVENT_RECLAIM_END,
	EVENT_END,
	EVENT_PRE_STOP_WORLD,
	EVENT_POST_STOP_WORLD,
	EVENT_PRE_START_WORLD,
	EVENT_POST_START_WORLD,
	EVENT_THREAD_SUSPENDED,
	EVENT_THREAD_UNSUSPENDED,
};

typedef void (*GC_on_collection_event_proc)(enum event event);
typedef int (*GC_stop_func)(void);

static int never_stop(void)
{
	return 0;
}

GC_word GC_gc_no;
int GC_dont_gc;

static GC_plain_proc start_callback;
static GC_on_collection_event_proc on_event;
static GC_stop_func stop_function = never_stop;
static int only_on_request, always_unmaps;
static bool is_incremental;
static bool has_ended_marking, has_marked_more; /* in the running pause */

SETTING(GC_plain_proc, start_callback, start_callback)
SETTING(GC_on_collection_event_proc, on_collection_event, on_event)
SETTING(GC_stop_func, stop_func, stop_function)
SETTING(int, disable_automatic_collection, only_on_request)
SETTING(int, force_unmap_on_gcollect, always_unmaps)
GETTER(int, GC_is_incremental_mode, is_incremental)
GETTER(int, GC_is_disabled, READ_ONCE(GC_dont_gc) != 0)

static void tell(enum event event)
{
	GC_on_collection_event_proc listener = GC_get_on_collection_event();

	if (listener)
		listener(event);
}

/* To the program every pause is a collection: each may clear links and queue finalizers. */
static void before_pause(void)
{
	GC_plain_proc callback = GC_get_start_callback();

	tell(EVENT_START);
	if (callback)
		callback();
	apply_variables();
	count_before_pause();
	ask_about_toggles();
	/* Now they are at their fullest, so they will not have to grow again at once. */
	cell_tables_shrink();
	ask_about_static_data();
	tell(EVENT_PRE_STOP_WORLD);
}

static void before_marking(void)
{
	notify_thread_events(EVENT_THREAD_SUSPENDED);
	tell(EVENT_POST_STOP_WORLD);
	tell(EVENT_MARK_START);
}

static void has_stopped(void)
{
	weak_table_clear(&changed_marks);
	gather_other_roots(before_marking);
	note_main_stack();
}

static void tell_nothing(void)
{
}

/* The program hears of no collection. */
static void begin_snapshot(void)
{
	gather_other_roots(tell_nothing);
	note_main_stack();
}

static void keep_marked(struct root_visitor *visitor, struct range range)
{
	(void)visitor;
	cell_keep(range.start + 1);
	has_marked_more = true;
}

/* A pause that traces twice is one collection, which marks twice. */
static void tell_end_of_marking(void)
{
	if (has_ended_marking)
		tell(EVENT_MARK_START);
	else
		WRITE_ONCE(GC_gc_no, GC_gc_no + 1);
	has_ended_marking = true;
	tell(EVENT_MARK_END);
}

/* Nothing has been freed, unlinked or revived yet, so the listener may still set marks. */
static void process_weak(bool only_young)
{
	bool is_heard = GC_get_on_collection_event();

	has_marked_more = false;
	pushing_to = &(struct root_visitor){ .bounds = heap_range(), .visit = keep_marked };
	tell_end_of_marking();
	pushing_to = NULL;
	if (has_marked_more)
		cell_trace();
	find_leaks(only_young);
	process_and_pace(only_young);
	note_overwrites(only_young);
	forget_dead_leaks(only_young);
	/* It may also have moved a pointer behind the marker of a cycle. */
	if (is_heard && only_young && cards_are_recorded(&cycle_cards))
		cell_revival_harvest();
}

static void has_swept(void)
{
	cell_disclaim_unmark();
	if (!has_ended_marking)
		tell_end_of_marking();
	has_ended_marking = false;
	tell(EVENT_PRE_START_WORLD);
}

static void after_pause(void)
{
	notify_thread_events(EVENT_THREAD_UNSUSPENDED);
	tell(EVENT_POST_START_WORLD);
	tell(EVENT_RECLAIM_START);
	cell_disclaim_run();
	announce_finalizers();
	count_after_pause();
	report_findings();
	dump_if_regular();
	tell(EVENT_RECLAIM_END);
	tell(EVENT_END);
	warn_of_late_marks();
}

static bool allows_collection(bool is_asked_for)
{
	return !READ_ONCE(GC_dont_gc) && (is_asked_for || !GC_get_disable_automatic_collection());
}

const struct binding libgc_binding = {
	.needs_whole_pauses = true,
	.kind_name = kind_name,
	.allows_collection = allows_collection,
	.wants_young = wants_young,
	.wants_marking = wants_marking,
	.awaits_finalizers = awaits_finalizers,
	.before_pause = before_pause,
	.has_stopped = has_stopped,
	.has_swept = has_swept,
	.after_pause = after_pause,
	.scan_roots = scan_all_roots,
	.scan_queue = scan_finalizer_queue,
	.scan_cell = scan_client_cell,
	.begin_snapshot = begin_snapshot,
	.process_weak = process_weak,
};

/* Returns its argument if it has collected. */
static void *collect_actively(void *scope)
{
	enter_heap();

	bool has_collected = collect_now(*(enum scope *)scope, "GC_gcollect()");

	attend_to_finalizers();
	return has_collected ? scope : NULL;
}

static bool collect_as_asked(enum scope scope)
{
	GC_init();
	return GC_call_with_gc_active(collect_actively, &scope);
}

/* A pause cannot be abandoned, so the function is asked once, before it. */
EXPORT int GC_try_to_collect(GC_stop_func should_stop)
{
	GC_init();
	heap_lock();

	bool is_refused = GC_dont_gc || should_stop();

	heap_unlock();
	return !is_refused && collect_as_asked(always_unmaps ? SCOPE_THOROUGH : SCOPE_FULL);
}

void GC_gcollect(void)
{
	GC_try_to_collect(GC_get_stop_func());
}

EXPORT void GC_gcollect_and_unmap(void)
{
	collect_as_asked(SCOPE_THOROUGH);
}

EXPORT void GC_start_incremental_collection(void)
{
	if (is_incremental && !cycle_step())
		collect_as_asked(SCOPE_CYCLE);
}

static void *collect_what_is_due(void *unused)
{
	enter_heap();
	if (cell_young_is_due())
		collect_for(
			(struct demand){ SCOPE_YOUNG, "Allocation Failure", .is_unasked = true });
	cycle_poll();
	if (cycle_step())
		os_yield(0);
	attend_to_finalizers();
	return unused;
}

EXPORT int GC_collect_a_little(void)
{
	GC_init();
	GC_call_with_gc_active(collect_what_is_due, NULL);
	return cycle_step() && allows_collection(false);
}

/* Collections are generational in any case. */
void GC_enable_incremental(void)
{
	GC_init();
	is_incremental |= !GC_find_leak;
}

/* What a program must know is whether its system calls can fail on the heap. */
EXPORT int GC_incremental_protection_needs(void)
{
	GC_init();
	return !(pgc_barrier_capabilities(heap.barrier) & PGC_BARRIER_SYSTEM_CALLS);
}

static void change_disabled(int change)
{
	HOLD_HEAP_LOCK;
	WRITE_ONCE(GC_dont_gc, GC_dont_gc + change);
}

FORWARD(void, GC_disable, (void), change_disabled(1))
FORWARD(void, GC_enable, (void), change_disabled(-1))

/* No memory is touched: old objects may fill that much before they are marked. */
EXPORT int GC_expand_hp(size_t size)
{
	GC_init();

	HOLD_HEAP_LOCK;
	size_t now = GC_get_heap_size();

	if (size > left_of(min_size(cell_pages.max, cell_pages.limit), now))
		return false;
	WRITE_ONCE(heap_floor, now + align_up(size, OS_PAGE_SIZE));
	apply_sizes();
	return true;
}

FORWARD(void, GC_alloc_lock, (void), heap_lock())
FORWARD(void, GC_alloc_unlock, (void), heap_unlock())

EXPORT void *GC_call_with_alloc_lock(GC_fn_type function, void *data)
{
	HOLD_HEAP_LOCK;
	return function(data);
}
