// SPDX-License-Identifier: MIT
/* Asking for collections, preventing them, watching them, and running out of memory. */
#include "libgc/cases.h"

#include <setjmp.h>

static void *slots[BATCH];
static counter calls;

CASE(collections_are_numbered)
{
	GC_INIT();

	GC_word before = GC_get_gc_no();

	GC_gcollect();
	CHECK(GC_get_gc_no() == before + 1 && GC_gc_no == before + 1);
	collect_by_allocating();
	CHECK(GC_gc_no > before + 1);
}

static void expect_no_automatic_collection(const struct batch *garbage, GC_word number)
{
	make_garbage(24 * MIB);
	CHECK(GC_get_gc_no() == number && items_left(garbage) == BATCH);
}

static int go_on(void)
{
	return 0;
}

CASE(disabling_nests_and_stops_every_collection)
{
	GC_INIT();
	GC_disable();
	GC_disable();
	GC_enable();

	GC_word number = GC_get_gc_no();
	struct batch *garbage = new_batch();

	collect();
	GC_gcollect_and_unmap();
	CHECK(GC_is_disabled() && GC_dont_gc == 1 && !GC_try_to_collect(go_on));
	CHECK(!GC_collect_a_little());
	expect_no_automatic_collection(garbage, number);
	GC_enable();
	CHECK(!GC_is_disabled());
	expect_dropped(garbage);
}

CASE(disabling_works_by_the_variable)
{
	GC_INIT();
	GC_dont_gc++;

	GC_word number = GC_get_gc_no();
	struct batch *garbage = new_batch();

	expect_no_automatic_collection(garbage, number);
	GC_dont_gc--;
	expect_dropped(garbage);
}

CASE(automatic_collections_can_be_disabled_alone)
{
	GC_INIT();
	GC_set_disable_automatic_collection(1);
	CHECK(GC_get_disable_automatic_collection());

	GC_word number = GC_get_gc_no();
	struct batch *garbage = new_batch();

	expect_no_automatic_collection(garbage, number);
	expect_dropped(garbage);
}

static int give_up(void)
{
	calls++;
	return 1;
}

CASE(a_stop_function_abandons_collections)
{
	struct batch *kept = new_batch(.slots = slots), *garbage = new_batch();

	CHECK(GC_try_to_collect(give_up) == 0 && calls > 0);
	scrub_stack();
	CHECK(GC_try_to_collect(go_on) == 1 && items_left(garbage) <= BATCH - MOST);

	GC_stop_func usual = GC_get_stop_func();
	GC_word number = GC_get_gc_no();

	GC_set_stop_func(give_up);
	GC_gcollect();
	CHECK(GC_get_stop_func() == give_up && GC_get_gc_no() == number);
	GC_gcollect_and_unmap();
	CHECK(GC_get_gc_no() > number && usual() == 0);
	GC_set_stop_func(usual);
	expect_kept(kept);
}

static void finish_the_work(void)
{
	for (long steps = 0; GC_collect_a_little(); steps++)
		CHECK(steps < 100000000);
}

CASE(collecting_a_little_comes_to_an_end)
{
	struct batch *batch = new_batch(.slots = slots);

	for (int i = 0; i < 20; i++) {
		make_garbage(256 * KIB);
		finish_the_work();
	}
	expect_kept(batch);
}

CASE(incremental_mode_keeps_what_is_stored)
{
	GC_set_time_limit(5);
	GC_enable_incremental();
	CHECK(GC_is_init_called() && GC_is_incremental_mode());
	CHECK(!(GC_incremental_protection_needs() & (GC_PROTECTS_STATIC_DATA | GC_PROTECTS_STACK)));

	void **holder = old_slots();

	GC_start_incremental_collection();

	struct batch *batch = new_batch(.slots = holder);

	finish_the_work();
	expect_kept(batch);
}

static GC_push_other_roots_proc earlier_pusher;
static bool is_locked;

static void lock_scheduler(void)
{
	CHECK(!is_locked);
	is_locked = true;
	calls++;
}

static void unlock_scheduler(void)
{
	CHECK(is_locked);
	is_locked = false;
	earlier_pusher();
}

/* Crystal takes a lock in the one and drops it in the other. */
CASE(the_start_callback_comes_before_each_push_of_roots,
     .options = "marking-trigger=1,heap-max=64m")
{
	GC_INIT();
	make_old(GC_malloc(2 * MIB));
	CHECK(!GC_get_start_callback());
	earlier_pusher = GC_get_push_other_roots();
	GC_set_start_callback(lock_scheduler);
	GC_set_push_other_roots(unlock_scheduler);
	CHECK(GC_get_start_callback() == lock_scheduler);
	for (int i = 0; i < 8; i++)
		collect_by_allocating();
	collect();
	CHECK(calls >= 9 && !is_locked);
}

static size_t event_order[GC_EVENT_THREAD_UNSUSPENDED + 1];

static void note_event(GC_EventType event)
{
	CHECK(event < ARRAY_SIZE(event_order) && !event_order[event]);
	event_order[event] = ++calls;
}

CASE(collections_report_their_events_in_order)
{
	static const GC_EventType sequences[][6] = {
		{ GC_EVENT_START, GC_EVENT_PRE_STOP_WORLD, GC_EVENT_POST_STOP_WORLD,
		  GC_EVENT_PRE_START_WORLD, GC_EVENT_POST_START_WORLD, GC_EVENT_END },
		{ GC_EVENT_START, GC_EVENT_MARK_START, GC_EVENT_MARK_END, GC_EVENT_RECLAIM_START,
		  GC_EVENT_RECLAIM_END, GC_EVENT_END },
	};

	GC_INIT();
	GC_set_on_collection_event(note_event);
	CHECK(GC_get_on_collection_event() == note_event);
	GC_gcollect();
	GC_set_on_collection_event(NULL);
	GC_gcollect();
	for (size_t s = 0; s < ARRAY_SIZE(sequences); s++)
		for (size_t i = 0, last = 0; i < ARRAY_SIZE(sequences[s]); i++) {
			CHECK(event_order[sequences[s][i]] > last);
			last = event_order[sequences[s][i]];
		}
}

static void note_size(GC_word size)
{
	calls = size;
}

CASE(growth_of_the_heap_is_reported)
{
	GC_INIT();
	GC_set_on_heap_resize(note_size);
	CHECK(GC_get_on_heap_resize() == note_size && GC_on_heap_resize == note_size);
	make_old(GC_malloc_atomic(64 * MIB));
	CHECK(calls >= 64 * MIB);
}

CASE(the_heap_expands_on_request)
{
	GC_INIT();

	size_t before = GC_get_heap_size();

	CHECK(GC_expand_hp(48 * MIB) && GC_get_heap_size() >= before + 48 * MIB);
	CHECK(GC_get_free_bytes() >= 48 * MIB);
	GC_set_warn_proc(GC_ignore_warn_proc);
	CHECK(!GC_expand_hp((size_t)1 << 60));
}

CASE(figures_follow_allocation)
{
	GC_INIT();
	GC_gcollect();
	GC_disable();

	size_t total = GC_get_total_bytes(), used = GC_get_memory_use();

	for (size_t i = 0; i < BATCH; i++)
		slots[i] = GC_malloc(i % 2 ? 1000 : 39000);
	CHECK(GC_get_total_bytes() - total >= 3900000 && GC_get_total_bytes() - total < 8 * MIB);
	CHECK(GC_get_bytes_since_gc() >= 3900000 && GC_get_memory_use() - used >= 3900000);
	total = GC_get_total_bytes();
	GC_enable();
	GC_gcollect();
	CHECK(GC_get_bytes_since_gc() < MIB && GC_get_total_bytes() >= total);
	CHECK(GC_get_heap_size() >= GC_get_free_bytes() + 3900000);
	CHECK(GC_get_obtained_from_os_bytes() >= GC_get_heap_size());
	explicit_bzero(slots, sizeof(slots));
	collect();
	CHECK(GC_get_heap_size() - GC_get_free_bytes() < 3 * MIB);
}

static void *read_unsafely(void *figures)
{
	return (void *)GC_get_prof_stats_unsafe(figures, sizeof(struct GC_prof_stats_s));
}

CASE(figures_agree_with_each_other)
{
	struct {
		struct GC_prof_stats_s known;
		GC_word unknown;
	} all;
	struct GC_prof_stats_s again;
	GC_word heap, unused, unmapped, recent, total;

	make_old(GC_malloc(MIB));
	GC_disable();
	CHECK(GC_malloc(100 * KIB));
	GC_get_heap_usage_safe(NULL, NULL, NULL, NULL, NULL);
	GC_get_heap_usage_safe(&heap, &unused, &unmapped, &recent, &total);
	CHECK(heap == GC_get_heap_size() && unused == GC_get_free_bytes() && unused < heap);
	CHECK(unmapped == GC_get_unmapped_bytes() && recent == GC_get_bytes_since_gc());
	CHECK(total == GC_get_total_bytes() && total > recent);
	CHECK(GC_get_prof_stats(&all.known, sizeof(all)) == sizeof(all.known));
	CHECK(all.unknown == (GC_word)-1 && all.known.gc_no == GC_get_gc_no());
	CHECK(all.known.heapsize_full == heap + unmapped);
	CHECK(all.known.free_bytes_full == unused + unmapped);
	CHECK(all.known.bytes_allocd_since_gc == recent);
	CHECK(all.known.allocd_bytes_before_gc == total - recent);
	CHECK(all.known.markers_m1 == (GC_word)GC_get_parallel());
	CHECK((size_t)GC_call_with_alloc_lock(read_unsafely, &again) == sizeof(again));
	CHECK(!memcmp(&again, &all.known, sizeof(again)));
	again.free_bytes_full = 1;
	CHECK(GC_get_prof_stats(&again, sizeof(GC_word)) == sizeof(GC_word));
	CHECK(again.free_bytes_full == 1);
}

CASE(the_size_map_tells_what_a_request_gets)
{
	size_t size = GC_size(GC_malloc(100));

	CHECK(GC_get_size_map_at(100) == size && GC_get_size_map_at(-1) == (size_t)-1);
	CHECK(GC_get_size_map_at(1 << 30) == (size_t)-1);
}

CASE(full_collections_are_timed)
{
	GC_INIT();
	make_old(memset(GC_malloc(8 * MIB), 1, 8 * MIB));
	GC_start_performance_measurement();
	for (int i = 0; !GC_get_full_gc_total_time(); i++) {
		CHECK(i < 10000);
		GC_gcollect();
	}
}

static size_t resident_bytes(void)
{
	char line[128];
	FILE *file = fopen("/proc/self/statm", "r");

	CHECK(file && fgets(line, sizeof(line), file) && fclose(file) == 0);
	return strtoul(strchr(line, ' '), NULL, 10) * getpagesize();
}

CASE(memory_goes_back_to_the_kernel)
{
	for (size_t i = 0; i < BATCH; i++)
		slots[i] = memset(GC_malloc_atomic(256 * KIB), 1, 256 * KIB);

	size_t before = resident_bytes();

	explicit_bzero(slots, sizeof(slots));
	/* libgc unmaps what has been free for a collection. */
	collect();
	GC_gcollect_and_unmap();
	GC_gcollect_and_unmap();
	CHECK(resident_bytes() + 32 * MIB < before);
}

CASE(memory_between_survivors_goes_back_unasked)
{
	enum { SIZE = 64 * KIB, PER_SURVIVOR = 16, COUNT = 1024 };
	static void *volatile objects[COUNT];

	for (size_t i = 0; i < COUNT; i++)
		objects[i] = memset(GC_malloc_atomic(SIZE), 1, SIZE);

	size_t before = resident_bytes();

	for (size_t i = 0; i < COUNT; i++)
		if (i % PER_SURVIVOR)
			objects[i] = NULL;
	for (int i = 0; i < 10; i++)
		collect();
	CHECK(resident_bytes() + 32 * MIB < before);
	for (size_t i = 0; i < COUNT; i += PER_SURVIVOR)
		CHECK(is_filled(objects[i], 1, SIZE));
}

static size_t refused_size;

static void *note_refusal(size_t size)
{
	refused_size = size;
	return NULL;
}

/* The compiler would warn of the sizes. */
static volatile size_t impossible[] = { SIZE_MAX, SIZE_MAX - 16, SIZE_MAX / 2, (size_t)1 << 50 };

CASE(impossible_sizes_are_refused)
{
	char *kept = GC_strdup("kept");
	GC_word pointer = 1;

	GC_set_warn_proc(GC_ignore_warn_proc);
	CHECK(GC_get_oom_fn()(8) == NULL);
	GC_set_oom_fn(note_refusal);
	CHECK(GC_get_oom_fn() == note_refusal && GC_oom_fn == note_refusal);
	for (size_t i = 0; i < ARRAY_SIZE(impossible); i++) {
		size_t size = impossible[i];

		CHECK(!GC_malloc(size) && refused_size == size);
		CHECK(!GC_malloc_atomic(size) && !GC_malloc_uncollectable(size));
		CHECK(!GC_malloc_ignore_off_page(size) && !GC_memalign(64, size));
		CHECK(!GC_realloc(kept, size) && !strcmp(kept, "kept"));
		CHECK(!GC_calloc_explicitly_typed(size, 16, GC_make_descriptor(&pointer, 2)));
	}
}

/* Returns how many bytes there was room for. */
static no_inline size_t fill_heap(size_t size)
{
	size_t count = 0;

	for (void **object; (object = GC_malloc(size)); count++) {
		*object = slots[count % BATCH];
		slots[count % BATCH] = object;
		CHECK(count * size < 256 * MIB);
	}
	return count * size;
}

static void expect_limit(size_t limit)
{
	GC_set_warn_proc(GC_ignore_warn_proc);
	GC_set_max_retries(2);
	for (size_t size = 1000; size < MIB; size *= 100) {
		size_t filled = fill_heap(size);

		/* Large objects must fit between what earlier ones have left. */
		CHECK(filled > (size == 1000 ? limit / 2 : limit / 4));
		CHECK(filled <= limit && GC_get_heap_size() <= limit);
		explicit_bzero(slots, sizeof(slots));
		collect();
	}
	make_garbage(2 * limit);
}

CASE(a_limit_before_the_start_is_kept)
{
	GC_set_max_heap_size(16 * MIB);
	GC_INIT();
	expect_limit(16 * MIB);
}

CASE(a_limit_after_the_start_is_kept_and_lifted)
{
	GC_INIT();
	GC_set_max_heap_size(24 * MIB);
	expect_limit(24 * MIB);
	GC_set_max_heap_size(0);
	CHECK(GC_malloc_atomic(40 * MIB));
}

CASE(a_limit_in_the_environment_is_kept, .environment = "GC_MAXIMUM_HEAP_SIZE=16M")
{
	GC_INIT();
	expect_limit(16 * MIB);
}

static jmp_buf escape;

/* As ECL does: it raises the limit, allocates a condition, and never returns. */
static void *raise_limit_and_leave(size_t size)
{
	GC_set_max_heap_size(64 * MIB);
	CHECK(GC_malloc(size) && GC_malloc_atomic(8 * MIB));
	longjmp(escape, 1);
}

CASE(the_handler_for_no_memory_may_raise_the_limit_and_leave)
{
	GC_set_max_heap_size(16 * MIB);
	GC_INIT();
	GC_set_warn_proc(GC_ignore_warn_proc);
	GC_oom_fn = raise_limit_and_leave;
	if (!setjmp(escape))
		CHECK(fill_heap(4000) == SIZE_MAX);
	expect_kept(new_batch(.slots = slots));
}

static void *give_reserve(size_t size)
{
	(void)size;
	return slots[0];
}

CASE(the_handler_for_no_memory_may_supply_an_object)
{
	slots[0] = GC_malloc(8);
	GC_set_warn_proc(GC_ignore_warn_proc);
	GC_set_oom_fn(give_reserve);

	void *volatile got = GC_malloc(impossible[3]);

	CHECK(got == slots[0]);
}
