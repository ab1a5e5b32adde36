// SPDX-License-Identifier: MIT
/* When finalizers run and what they find; and what a full heap or outside memory sets off. */
#include "support/cycles.h"
#include "support/lifetimes.h"
#include "support/steps.h"

#include "base/base.h"

#include <string.h>
#include <unistd.h>

static unsigned int calls[MANY];
static struct link **objects;
static pgc_finalizer **finalizers;
static pgc_ref **weak;
static pgc_queue *phantom_queue;
static pgc_table *notes;
static bool revives;

static size_t total_calls(void)
{
	size_t total = 0;

	for (size_t i = 0; i < MANY; i++) {
		CHECK(READ_ONCE(calls[i]) <= 1);
		total += READ_ONCE(calls[i]);
	}
	return total;
}

static void finalize(void *object, void *data)
{
	uint64_t index = ((struct link *)data)->value;

	check_pair(object, index);
	CHECK(!pgc_ref_get(weak[index]));
	check_pair(pgc_table_get(notes, object), index + 1);
	/* This would deadlock in a pause. */
	CHECK(new_link(0));
	if (revives)
		objects[index] = object;
	WRITE_ONCE(calls[index], calls[index] + 1);
}

static HIDDEN void make_objects(void)
{
	objects = pgc_new_pointers(MANY);
	finalizers = pgc_new_pointers(MANY);
	weak = pgc_new_pointers(2 * MANY);
	phantom_queue = pgc_queue_new();
	notes = pgc_table_new(NULL, NULL);
	for (size_t i = 0; i < MANY; i++) {
		objects[i] = new_pair(i);
		CHECK((finalizers[i] = pgc_finalizer_new(objects[i], finalize, new_link(i))));
		CHECK((weak[i] = pgc_weak_new(objects[i], NULL, NULL)));
		CHECK((weak[MANY + i] = pgc_phantom_new(objects[i], phantom_queue, NULL)));
		CHECK(pgc_table_put(notes, objects[i], new_pair(i + 1)) == 0);
	}
	age_objects();
}

static void drop_objects(void)
{
	for (size_t i = 0; i < MANY; i++)
		objects[i] = NULL;
	collect_dropped();
}

static size_t phantoms_enqueued(void)
{
	size_t count = 0;

	while (pgc_queue_take(phantom_queue, 0))
		count++;
	return count;
}

/* An object that a young collection revived may have been promoted. */
static void collect_all(void)
{
	scrub_stack();
	(collects_young_only() ? pgc_collect : collect_dropped)();
}

static void finalizers_run_once_between_weak_and_phantom(void)
{
	make_objects();
	/* That would tenure some. */
	if (!collects_young_only())
		collect_dropped();
	CHECK(pgc_run_finalizers() == 0);
	finalizers = NULL;
	drop_objects();
	collect_dropped();
	CHECK(total_calls() == 0 && phantoms_enqueued() == 0);

	size_t ran = pgc_run_finalizers();

	CHECK(ran == total_calls() && ran > MANY - STALE);
	collect_all();
	CHECK(phantoms_enqueued() > MANY - STALE && pgc_table_count(notes) < STALE);
	CHECK(pgc_run_finalizers() < STALE && total_calls() <= MANY);
}

static void a_revived_object_is_freed_without_a_second_call(void)
{
	revives = true;
	make_objects();
	drop_objects();
	CHECK(pgc_run_finalizers() > MANY - STALE);
	collect_all();
	CHECK(phantoms_enqueued() == 0);
	for (size_t i = 0; i < MANY; i++)
		if (calls[i])
			check_pair(objects[i], i);
	revives = false;
	drop_objects();
	collect_all();
	CHECK(pgc_run_finalizers() < STALE && total_calls() <= MANY);
	CHECK(phantoms_enqueued() > MANY - 2 * STALE);
}

static void cancelling_prevents_the_call(void)
{
	make_objects();
	for (size_t i = 0; i < MANY; i += 3)
		CHECK(pgc_finalizer_cancel(finalizers[i]) && !pgc_finalizer_cancel(finalizers[i]));
	drop_objects();
	/* These are due already. */
	for (size_t i = 1; i < MANY; i += 3)
		CHECK(pgc_finalizer_cancel(finalizers[i]));
	CHECK(pgc_run_finalizers() > MANY / 3 - STALE);
	for (size_t i = 0; i < MANY; i++)
		CHECK(!calls[i] || (i % 3 == 2 && !pgc_finalizer_cancel(finalizers[i])));
}

static void a_thread_runs_them_unasked_and_in_a_child(void)
{
	make_objects();

	pid_t child = fork();

	drop_objects();
	while (total_calls() <= MANY - STALE)
		usleep(1000);
	if (!child)
		_exit(0);
	await_child(child);
}

static size_t finalized;

static void count(void *object, void *data)
{
	(void)object;
	if (data)
		pgc_external_memory(-(ptrdiff_t)MIB);
	__atomic_fetch_add(&finalized, 1, __ATOMIC_RELAXED);
}

static void count_slowly(void *object, void *data)
{
	usleep(100);
	count(object, data);
}

static void allocation_waits_for_finalizers(void)
{
	for (int i = 0; i < MANY; i++) {
		void *block = pgc_new_bytes(30 * KIB);

		CHECK(block && pgc_finalizer_new(block, count_slowly, NULL));
	}
}

static void external_memory_starts_collections(void)
{
	for (size_t i = 0; i < 2000; i++) {
		CHECK(pgc_finalizer_new(new_link(i), count, (void *)1));
		pgc_external_memory(MIB);
		pgc_run_finalizers();
		CHECK(i < finalized + 400);
	}
}

static void *ballast;
static unsigned int handler_calls;

static bool drop_ballast(size_t size, void *data)
{
	bool had_ballast = ballast;

	CHECK(size == 3 * MIB && data == &ballast && !pgc_new_bytes(TIB));
	handler_calls++;
	ballast = NULL;
	scrub_stack();
	return had_ballast;
}

static HIDDEN void make_ballast(void)
{
	void **blocks = ballast = pgc_new_pointers(100);

	for (int i = 0; i < 100; i++)
		CHECK((blocks[i] = pgc_new_bytes(20 * KIB)));
}

static void the_program_hears_of_a_full_heap(void)
{
	pgc_on_out_of_memory(drop_ballast, &ballast);
	make_ballast();
	scrub_stack();

	void *first = pgc_new_bytes(3 * MIB);

	CHECK(first && handler_calls == 1);
	CHECK(!pgc_new_bytes(3 * MIB) && handler_calls == 2 &&
	      strstr(pgc_error(), "of 3145728 bytes"));
	PGC_KEEP_ALIVE(first);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LIFETIME_TEST(finalizers_run_once_between_weak_and_phantom, "", false),
		LIFETIME_TEST(a_revived_object_is_freed_without_a_second_call, "", false),
		LIFETIME_TEST(cancelling_prevents_the_call, "", false),
		LIFETIME_TEST(a_thread_runs_them_unasked_and_in_a_child, "finalizer-thread=1",
			      true),
		LIFETIME_TEST(allocation_waits_for_finalizers, "finalizer-thread=1,heap-max=3m",
			      true),
		LIFETIME_TEST(external_memory_starts_collections, "", true),
		LIFETIME_TEST(the_program_hears_of_a_full_heap, "heap-max=4m", true),
	};

	return run_suite(tests);
}
