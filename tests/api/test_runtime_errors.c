// SPDX-License-Identifier: MIT
/* Bad input to the calls for runtimes gets an error that names the cause, and changes nothing. */
#include "support/cycles.h"
#include "support/lifetimes.h"
#include "support/refusal.h"

#define REFUSED(failed, cause) CHECK_FAILS(failed, EINVAL, cause)

static void never_called(void *object, void *data)
{
	CHECK(!object && data);
}

static bool always(const void *object, const void *word)
{
	return object && word;
}

static uint64_t no_hash(const void *key)
{
	return !key;
}

static void call_too_early(void)
{
	static struct link outside;

	REFUSED(!pgc_weak_new(&outside, NULL, NULL), "pgc_weak_new was called before pgc_init");
	REFUSED(!pgc_ref_get((pgc_ref *)&outside), "before pgc_init");
	REFUSED(!pgc_queue_new(), "before pgc_init");
	REFUSED(!pgc_table_new(NULL, NULL), "before pgc_init");
	REFUSED(!pgc_finalizer_new(&outside, never_called, NULL), "before pgc_init");
	REFUSED(!pgc_run_finalizers(), "before pgc_init");
	REFUSED(!pgc_loader_new(NULL, NULL), "before pgc_init");
	REFUSED(!pgc_loader_slots(NULL, 1), "before pgc_init");
	REFUSED(!pgc_loader_metadata(NULL, 1), "before pgc_init");
	REFUSED(!pgc_loader_define(NULL, &(struct pgc_layout){ .size = 8 }), "before pgc_init");
	REFUSED(!pgc_new_untyped(8), "before pgc_init");
	REFUSED(!pgc_handle_new(NULL), "before pgc_init");
	REFUSED(!pgc_identity_hash(&outside), "before pgc_init");
	REFUSED((pgc_external_memory(1), true), "before pgc_init");
	CHECK(pgc_init("heap-max=8m") == 0 && pgc_queue_new());
}

static void calls_before_pgc_init(void **state)
{
	(void)state;
	expect_success(NULL, call_too_early);
}

static void pointers_that_are_no_objects(void)
{
	static struct link outside;
	struct link *pair = new_pair(1);
	pgc_ref *weak = pgc_weak_new(pair, NULL, NULL);
	pgc_table *table = pgc_table_new(NULL, NULL);
	pgc_handle *handle = pgc_handle_new(pair);

	REFUSED(!pgc_finalizer_new(&outside, never_called, NULL), "is not in the heap");
	REFUSED(!pgc_finalizer_new(&pair->padding, never_called, NULL),
		"is not the start of an object");
	REFUSED(!pgc_finalizer_new((char *)pair + 4096, never_called, NULL),
		"is not the start of an object");
	REFUSED(!pgc_finalizer_new(NULL, never_called, NULL), "the object is NULL");
	REFUSED(!pgc_finalizer_new(pair, NULL, NULL), "the function is NULL");
	REFUSED(!pgc_finalizer_cancel((pgc_finalizer *)weak), "not a finalizer");
	REFUSED(!pgc_soft_new(pair, (pgc_queue *)table, NULL), "is not a pgc_queue");
	REFUSED(!pgc_phantom_new(pair, NULL, &pair->value), "is not the start of an object");
	REFUSED(!pgc_ephemeron_new(pair, &pair->value, NULL, NULL),
		"is not the start of an object");
	REFUSED(!pgc_ephemeron_value(weak), "no ephemeron");
	REFUSED(!pgc_ref_get((pgc_ref *)pair), "is not a pgc_ref");
	REFUSED(!pgc_queue_take(NULL, -1), "is not a pgc_queue");
	REFUSED(!pgc_table_new(no_hash, NULL), "both a hash and an equal function");
	REFUSED(!pgc_table_intern(table, NULL), "the key is NULL");
	REFUSED(pgc_table_put(table, &outside, NULL) < 0, "is not in the heap");
	REFUSED(!pgc_identity_hash(&pair->value), "is not the start of an object");
	REFUSED(!pgc_loader_slots((pgc_loader *)pair, 1), "is not a pgc_loader");
	REFUSED((pgc_handle_set(handle, &pair->value), true), "is not the start of an object");
	CHECK(pgc_handle_get(handle) == pair);
	pgc_handle_free(handle);
	REFUSED((pgc_handle_free(handle), true), "has been freed");
	REFUSED(!pgc_handle_get((pgc_handle *)&outside), "is not a handle");
	collect_dropped();
	CHECK(pgc_run_finalizers() == 0 && pgc_table_count(table) == 0 &&
	      pgc_ref_get(weak) == pair);
}

static void layouts_that_cannot_be(void)
{
	pgc_loader *loader = pgc_loader_new(NULL, NULL);
	const pgc_type *foreign =
		pgc_loader_define(loader, &(struct pgc_layout){ .name = "foreign", .size = 8 });
	const struct {
		struct pgc_layout layout;
		const char *cause;
	} cases[] = {
		{ { .name = "t" }, "type t: its size is zero" },
		{ { .size = SIZE_MAX }, "over the limit" },
		{ { .size = 16, .pointer_offsets = (size_t[]){ 4 }, .pointer_count = 1 },
		  "4 is misaligned" },
		{ { .size = 16, .pointer_offsets = (size_t[]){ 16 }, .pointer_count = 1 },
		  "16 is outside" },
		{ { .size = 16,
		    .pointer_offsets = (size_t[]){ 0 },
		    .pointer_count = 1,
		    .is_pointer = always },
		  "both" },
		{ { .size = 8, .element = foreign }, "not flexible" },
		{ { .size = 8, .is_flexible = true, .element = foreign }, "another loader" },
	};
	struct pgc_stats before, after;

	pgc_collect_young();
	pgc_get_stats(&before);
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++)
		REFUSED(!pgc_loader_define(NULL, &cases[i].layout), cases[i].cause);
	REFUSED(!pgc_loader_define(loader, NULL), "the layout is NULL");
	CHECK_FAILS(!pgc_loader_metadata(loader, SIZE_MAX), ENOMEM, "over the limit");
	CHECK_FAILS(!pgc_loader_slots(loader, SIZE_MAX), ENOMEM, "over the limit");
	pgc_collect_young();
	pgc_get_stats(&after);
	CHECK(after.metaspace.used == before.metaspace.used);
	PGC_KEEP_ALIVE(loader);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(calls_before_pgc_init),
		LIFETIME_TEST(pointers_that_are_no_objects, "verify=1", true),
		LIFETIME_TEST(layouts_that_cannot_be, "", true),
	};

	return run_suite(tests);
}
