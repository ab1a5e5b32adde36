// SPDX-License-Identifier: MIT
/* Loaders, their types and slots, and the metaspace. */
#include "support/cycles.h"
#include "support/lifetimes.h"
#include "support/population.h"

#include "api/pressure.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>

enum keeper {
	BY_LOADER,
	BY_SMALL,
	BY_WIDE,
	BY_BYTES_TAIL,
	BY_POINTER_TAIL,
	BY_ARRAY,
	BY_FIXED_LARGE,
	BY_NOTHING,
	KEEPERS
};

static bool unloaded[MANY];
static size_t unload_count;
static void **keepers;
/* None of these keeps a loader. */
static struct {
	const pgc_type *type;
	char *metadata;
	uintptr_t hidden_slots;
} parts[MANY];

static uint64_t metaspace(void)
{
	return heap_stats().metaspace.used;
}

static void note_unload(void *flag)
{
	CHECK(!flag || !*(bool *)flag);
	if (flag)
		*(bool *)flag = true;
	__atomic_fetch_add(&unload_count, 1, __ATOMIC_RELAXED);
}

static void *new_instance(pgc_loader *loader, enum keeper keeper, const pgc_type **type)
{
	static const size_t offsets[] = { 8, 160 };
	struct pgc_layout layout = { .name = "instance",
				     .size = keeper == BY_WIDE ? 168 : 24,
				     .pointer_offsets = offsets,
				     .pointer_count = keeper == BY_WIDE ? 2 : 1,
				     .is_flexible =
					     keeper == BY_BYTES_TAIL || keeper == BY_POINTER_TAIL };

	if (keeper == BY_BYTES_TAIL)
		layout.element = pgc_loader_define(loader, &(struct pgc_layout){ .size = 1 });
	CHECK((*type = pgc_loader_define(loader, &layout)));

	size_t count = keeper == BY_BYTES_TAIL ? 8 : 1;
	void **instance = layout.is_flexible	   ? pgc_new_flexible(*type, count) :
			  keeper == BY_ARRAY	   ? pgc_new_array(*type, 3) :
			  keeper == BY_FIXED_LARGE ? pgc_new_fixed(*type, 1500) :
						     pgc_new(*type);

	CHECK(instance && pgc_type_of(instance) == *type && pgc_type_loader(*type) == loader);
	/* All of the object is the program's. */
	memset(instance, 0,
	       keeper == BY_ARRAY	? 72 :
	       keeper == BY_FIXED_LARGE ? 36000 :
					  layout.size + 8 * layout.is_flexible);
	instance[1] = new_pair(keeper);
	return instance;
}

static HIDDEN void load_all(void)
{
	keepers = pgc_new_pointers(MANY);
	for (size_t i = 0; i < MANY; i++) {
		pgc_loader *loader = pgc_loader_new(note_unload, &unloaded[i]);
		void **slots = pgc_loader_slots(loader, 2);

		CHECK(slots && !slots[0] &&
		      (parts[i].metadata = pgc_loader_metadata(loader, 1000)));
		parts[i].metadata[999] = (char)i;
		parts[i].hidden_slots = ~(uintptr_t)slots;
		slots[0] = new_pair(i);
		/* An instance in a static slot of its own loader does not keep that alive. */
		slots[1] = new_instance(loader, i % KEEPERS, &parts[i].type);
		keepers[i] = i % KEEPERS == BY_LOADER ? (void *)loader : slots[1];
	}
}

static HIDDEN size_t check_loaded(void)
{
	size_t gone = 0;

	for (size_t i = 0; i < MANY; i++) {
		CHECK(!unloaded[i] || !keepers[i]);
		gone += unloaded[i];
		if (!keepers[i])
			continue;

		void **slots = (void **)~parts[i].hidden_slots;

		check_pair(slots[0], i);
		check_pair(((void **)slots[1])[1], i % KEEPERS);
		CHECK(parts[i].metadata[999] == (char)i &&
		      !strcmp(pgc_type_name(parts[i].type), "instance"));
	}
	return gone;
}

static void a_loader_lives_while_it_or_an_instance_does(void)
{
	void **permanent = pgc_loader_slots(NULL, 1);

	permanent[0] = new_pair(3);

	uint64_t before = metaspace();

	load_all();
	CHECK(metaspace() > before + MANY * 1000);
	age_objects();
	for (size_t i = BY_NOTHING; i < MANY; i += KEEPERS)
		keepers[i] = NULL;
	collect_dropped();
	CHECK(pgc_run_finalizers() == check_loaded());
	if (collects_young_only())
		return;
	CHECK(check_loaded() > MANY / KEEPERS / 2);
	memset(keepers, 0, MANY * sizeof(void *));
	collect_dropped();
	pgc_run_finalizers();
	CHECK(check_loaded() > MANY - STALE && metaspace() < before + STALE * 1500);
	check_pair(permanent[0], 3);
}

static HIDDEN void load_and_drop(void)
{
	pgc_loader *loader = pgc_loader_new(note_unload, NULL);
	const pgc_type *type;

	CHECK(loader && pgc_loader_metadata(loader, 200) && pgc_loader_slots(loader, 4));
	new_instance(loader, BY_SMALL, &type);
}

static void dropped_loaders_keep_the_metaspace_flat(void)
{
	size_t count = in_guest() ? 15000 : 100000, peak = 0;

	for (size_t i = 0; i < count; i++) {
		load_and_drop();
		peak = max_size(peak, metaspace());
	}
	/* Together they took 40 MB, or 6 in a guest. */
	CHECK_AT_MOST(peak, 16 * MIB);
	CHECK_AT_MOST(mallinfo2().uordblks, 24 * MIB);
	scrub_stack();
	pgc_collect();
	pgc_run_finalizers();
	CHECK(unload_count > count - STALE && metaspace() < 64 * KIB);
}

/* All is garbage, but a collection frees it only just before the next one, or when that comes. */
static void free_late(void)
{
	struct pressure pressure = { .cause = "Metadata GC Threshold" };
	size_t bytes = 0, doomed = 0;

	for (int i = 0; i < 1000; i++) {
		uint64_t before = heap_stats().full_collections;

		pressure_note(&pressure, ++bytes, 10);
		if (heap_stats().full_collections > before) {
			doomed = bytes -= doomed;
		} else if (bytes >= 2 * doomed - 1) {
			bytes -= doomed;
			doomed = 0;
		}
		CHECK_AT_MOST(bytes, 35);
	}
}

static void slow_cycles_do_not_raise_the_threshold(void **state)
{
	(void)state;
	expect_success("collector=serial", free_late);
}

static HIDDEN size_t fill_metaspace(void)
{
	size_t count = 0;

	keepers = pgc_new_pointers(MANY);
	while (pgc_loader_metadata(keepers[count] = pgc_loader_new(NULL, NULL), 1000))
		count++;
	return count;
}

static void the_limit_refuses_only_what_unloading_cannot_make_room_for(void)
{
	for (int i = 0; i < 2 * MANY; i++)
		load_and_drop();
	scrub_stack();
	CHECK(fill_metaspace() > 110 && errno == ENOMEM &&
	      strstr(pgc_error(), "metaspace-max=128k"));
	CHECK(metaspace() <= 128 * KIB && pgc_new_bytes(MIB));
	while (pgc_type_define("filler", 8, NULL, 0))
		;
	CHECK(errno == ENOMEM && strstr(pgc_error(), "Metaspace"));
	memset(keepers, 0, MANY * sizeof(void *));
	scrub_stack();
	CHECK(pgc_loader_metadata(NULL, 64 * KIB));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LIFETIME_TEST(a_loader_lives_while_it_or_an_instance_does, "", false),
		cmocka_unit_test(slow_cycles_do_not_raise_the_threshold),
		LIFETIME_TEST(dropped_loaders_keep_the_metaspace_flat,
			      "heap-max=256m,finalizer-thread=1", true),
		LIFETIME_TEST(the_limit_refuses_only_what_unloading_cannot_make_room_for,
			      "metaspace-max=128k", true),
	};

	return run_suite(tests);
}
