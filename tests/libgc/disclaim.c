// SPDX-License-Identifier: MIT
/* gc_disclaim.h. libgc calls the procedures as it sweeps, and also for cells that are free. */
#include "libgc/cases.h"

#include <fcntl.h>
#include <gc/gc_disclaim.h>
#include <sys/resource.h>

/* In an item's first word, where a free cell has a link. */
#define IN_USE ((void *)1)

static void *slots[BATCH];
static counter calls;
static int kind;
static bool declines;

static void collect_and_sweep(void)
{
	collect();
	collect();
}

static void count_call(void *item, void *data)
{
	CHECK(is_intact(item, ITEM_SIZE) && data == &calls);
	calls++;
}

/* Only the object keeps its closure. */
static void *allocate_finalized(size_t size)
{
	struct GC_finalizer_closure *closure = GC_NEW_ATOMIC(struct GC_finalizer_closure);

	*closure = (struct GC_finalizer_closure){ count_call, &calls };
	return GC_finalized_malloc(size, closure);
}

CASE(objects_may_come_with_a_closure)
{
	GC_set_all_interior_pointers(false);
	GC_set_finalize_on_demand(true);
	GC_init_finalized_malloc();
	expect_kept(new_batch(.slots = slots, .allocate = allocate_finalized));
	CHECK(calls == 0 && GC_base(slots[0]) == (void **)slots[0] - 1);
	explicit_bzero(slots, sizeof(slots));
	collect_and_sweep();
	CHECK(calls >= MOST && !GC_should_invoke_finalizers());
	collect_and_sweep();
	CHECK(calls <= BATCH);
}

CASE(a_freed_object_loses_its_closure)
{
	GC_init_finalized_malloc();
	for (size_t i = 0; i < BATCH; i++)
		GC_free(GC_base(allocate_finalized(i % 2 ? ITEM_SIZE : 64 * KIB)));
	collect_and_sweep();
	CHECK(calls == 0);
}

static void count_only(void *object, void *data)
{
	(void)object;
	++*(counter *)data;
}

CASE(an_object_with_a_closure_may_have_a_finalizer_too)
{
	static const struct GC_finalizer_closure closure = { count_only, &calls };
	static counter finalized;

	GC_set_finalize_on_demand(true);
	GC_init_finalized_malloc();
	for (size_t i = 0; i < BATCH; i++)
		GC_register_finalizer(GC_base(GC_finalized_malloc(ITEM_SIZE, &closure)), count_only,
				      &finalized, NULL, NULL);
	collect_and_sweep();
	CHECK(calls == 0);
	GC_invoke_finalizers();
	collect_and_sweep();
	CHECK(finalized >= MOST && calls >= MOST);
}

CASE(objects_with_closures_fit_a_small_heap)
{
	static const struct GC_finalizer_closure closure = { count_only, &calls };
	const size_t limit = 16 * MIB;

	GC_init_finalized_malloc();
	GC_set_max_heap_size(limit);
	for (size_t size = KIB; size < 256 * KIB; size *= 8)
		for (size_t made = 0; made < 3 * limit; made += size) {
			void **object = GC_finalized_malloc(size, &closure);

			/* Each pair takes two collections. */
			CHECK(object && (*object = GC_finalized_malloc(size, &closure)));
		}
}

static void close_file(void *descriptor, void *unused)
{
	(void)unused;
	CHECK(close(*(int *)descriptor) == 0);
}

CASE(closures_run_before_descriptors_run_out, .only_pagegc = true)
{
	static const struct GC_finalizer_closure closure = { close_file, NULL };

	CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 256, 256 }) == 0);
	GC_init_finalized_malloc();
	for (int i = 0; i < 2000; i++) {
		int *descriptor = GC_finalized_malloc(sizeof(int), &closure);

		CHECK((*descriptor = open("/dev/null", O_RDONLY)) >= 0);
	}
}

static int disclaim_item(void *object)
{
	struct item *item = object;

	if (item->first != IN_USE)
		return false;
	CHECK(is_intact(item, ITEM_SIZE) && !GC_is_marked(item));
	CHECK(!item->second || is_intact(item->second, ITEM_SIZE));
	calls++;
	if (!declines)
		item->first = NULL;
	return declines;
}

static void define_kind(GC_disclaim_proc procedure, bool protects)
{
	GC_INIT();
	kind = GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, true, true);
	GC_register_disclaim_proc(kind, procedure, protects);
}

static void *allocate_of_kind(size_t size)
{
	return GC_generic_malloc(size, kind);
}

static void take_into_use(struct item *item, size_t index)
{
	(void)index;
	item->first = IN_USE;
}

CASE(disclaim_procedures_run_once_for_dead_objects)
{
	define_kind(disclaim_item, false);
	expect_kept(new_batch(.slots = slots, .allocate = allocate_of_kind, .each = take_into_use));
	CHECK(calls == 0);
	explicit_bzero(slots, sizeof(slots));
	collect_and_sweep();
	CHECK(calls >= MOST);
	collect_and_sweep();
	CHECK(calls <= BATCH);
}

CASE(young_collections_disclaim_too, .only_pagegc = true, .options = "stress=0")
{
	define_kind(disclaim_item, false);
	new_batch(.allocate = allocate_of_kind, .each = take_into_use);
	collect_by_allocating();
	CHECK(calls >= MOST);
}

CASE(disclaim_procedures_may_decline)
{
	define_kind(disclaim_item, false);
	declines = true;
	new_batch(.allocate = allocate_of_kind, .each = take_into_use);
	for (size_t round = 1; round <= 3; round++) {
		collect_and_sweep();
		CHECK(calls >= round * MOST);
		for (size_t i = 0; i < 4 * BATCH; i++)
			memset(allocate_of_kind(ITEM_SIZE), 0, ITEM_SIZE);
	}
	declines = false;
	calls = 0;
	collect_and_sweep();
	CHECK(calls >= MOST && calls <= BATCH);
}

static void **unseen;

static void expect_unmarked(GC_EventType event)
{
	size_t marked = 0;

	for (size_t i = 0; event == GC_EVENT_RECLAIM_START && i < BATCH; i++)
		marked += GC_is_marked(unseen[i]);
	CHECK(marked <= BATCH - MOST);
}

CASE(objects_are_unmarked_before_they_are_disclaimed)
{
	define_kind(disclaim_item, false);
	CHECK((unseen = calloc(BATCH, sizeof(void *))));
	GC_disable();
	new_batch(.slots = unseen, .allocate = allocate_of_kind, .each = take_into_use);
	GC_enable();
	GC_set_on_collection_event(expect_unmarked);
	collect();
}

static void hold_in_slot(struct item *item, size_t index)
{
	((struct item *)slots[index])->second = item;
}

CASE(disclaim_procedures_may_protect_what_dead_objects_lead_to)
{
	define_kind(disclaim_item, true);
	declines = true;
	new_batch(.slots = slots, .allocate = allocate_of_kind, .each = take_into_use);

	struct batch *held = new_batch(.each = hold_in_slot);

	explicit_bzero(slots, sizeof(slots));
	expect_kept(held);
	declines = false;
	collect_and_sweep();
	expect_dropped(held);
}

static int count_in_use(void *item)
{
	calls += ((struct item *)item)->first == IN_USE;
	((struct item *)item)->first = NULL;
	return false;
}

CASE(without_protection_a_chain_is_disclaimed_at_once)
{
	define_kind(count_in_use, false);
	new_batch(.slots = slots, .allocate = allocate_of_kind, .each = take_into_use);
	new_batch(.allocate = allocate_of_kind, .each = hold_in_slot);
	for (size_t i = 0; i < BATCH; i++)
		take_into_use(((struct item *)slots[i])->second, i);
	explicit_bzero(slots, sizeof(slots));
	collect_and_sweep();
	CHECK(calls >= 2 * MOST);
}

/* A table of unique objects, which hands out dead ones again until they are disclaimed. */
static struct entry {
	pthread_mutex_t lock;
	GC_hidden_pointer item;
} entries[BATCH];

static int remove_entry(void *object)
{
	struct item *item = object;

	if (item->first != IN_USE)
		return false;

	struct entry *entry = &entries[item->pattern[0]];

	if (pthread_mutex_trylock(&entry->lock) != 0)
		return true;

	bool is_wanted = GC_is_marked(item);

	if (!is_wanted) {
		CHECK(entry->item == GC_HIDE_POINTER(item));
		entry->item = 0;
		item->first = NULL;
		calls++;
	}
	pthread_mutex_unlock(&entry->lock);
	return is_wanted;
}

static void *mark(void *object)
{
	GC_set_mark_bit(object);
	return object;
}

static struct item *look_up(size_t key)
{
	struct entry *entry = &entries[key];
	struct item *item;

	pthread_mutex_lock(&entry->lock);
	if (entry->item) {
		item = GC_call_with_alloc_lock(mark, GC_REVEAL_POINTER(entry->item));
	} else {
		item = allocate_of_kind(ITEM_SIZE);
		item->pattern[0] = key;
		item->second = memset(GC_malloc_atomic(ITEM_SIZE), (int)key, ITEM_SIZE);
		item->first = IN_USE;
		entry->item = GC_HIDE_POINTER(item);
	}
	pthread_mutex_unlock(&entry->lock);
	return item;
}

static void *use_table(void *seed)
{
	unsigned int state = (uintptr_t)seed;

	for (int i = 0; i < 3000; i++) {
		size_t key = rand_r(&state) % BATCH;
		struct item *item = look_up(key);

		make_garbage(4 * KIB);
		if (i % 500 == 0)
			GC_gcollect();
		CHECK(item->first == IN_USE && is_filled(item->second, (int)key, ITEM_SIZE));
		CHECK(look_up(key) == item);
	}
	return NULL;
}

CASE(threads_may_revive_what_is_about_to_be_disclaimed, .options = "young-size=256k")
{
	pthread_t threads[3];

	define_kind(remove_entry, true);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		threads[i] = start_thread(use_table, (void *)i);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		join_thread(threads[i]);
	CHECK(calls >= BATCH);
}

enum { WIDE_SIZE = 1 << 20, MARKINGS = 150 };

static counter markings;

/* The last word is set after the second, so it is never alone but in the middle of a clearing. */
static struct GC_ms_entry *expect_whole(GC_word *object, struct GC_ms_entry *top,
					struct GC_ms_entry *limit, GC_word unused)
{
	const GC_word *last = object + WIDE_SIZE / sizeof(*object) - 1;

	(void)limit, (void)unused;
	CHECK(object[1] || !*last);
	return top;
}

static void *free_wide_objects(void *unused)
{
	while (markings < MARKINGS) {
		volatile GC_word *object = allocate_of_kind(WIDE_SIZE);

		object[1] = 1;
		object[WIDE_SIZE / sizeof(*object) - 1] = 1;
		GC_free((void *)object);
	}
	return unused;
}

static int give_up(void *object)
{
	(void)object;
	return false;
}

/* libgc clears a large object as it allocates it, and not under its lock. */
CASE(mark_procedures_never_see_a_half_freed_object, .only_pagegc = true)
{
	GC_INIT();
	kind = GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(expect_whole), 0), false,
			   true);
	GC_register_disclaim_proc(kind, give_up, false);

	pthread_t thread = start_thread(free_wide_objects, NULL);

	for (; markings < MARKINGS; markings++) {
		GC_gcollect();
		usleep(100);
	}
	join_thread(thread);
}
