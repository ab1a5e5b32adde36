// SPDX-License-Identifier: MIT
#include "verify/verify.h"
#include "trace/binding.h"
#include "verify/census.h"
#include "verify/undeclared.h"

static struct {
	struct census census;
	uint64_t digest;
	size_t staying_count;

	struct recorded {
		struct range range;
		bool is_inferred;
	} * ranges;
	size_t range_count, range_capacity;
	size_t root_count; /* of the ranges; the others wait for their finalizers */
	bool roots_complete;
} check;

static void record_range(struct root_visitor *visitor, struct range range)
{
	check.ranges = census_make_room(check.ranges, sizeof(*check.ranges), check.range_count,
					&check.range_capacity);
	check.ranges[check.range_count++] = (struct recorded){ range, visitor->is_inferring };
}

static void record_roots(void)
{
	struct root_visitor recorder = { .bounds = heap_range(), .visit = record_range };

	check.range_count = 0;
	check.roots_complete = binding->scan_roots(&recorder, false);
	check.root_count = check.range_count;
	if (binding->scan_queue)
		binding->scan_queue(&recorder);
}

/* The objects that must still be where they were. */
static const uint64_t *staying(void)
{
	return check.census.layout->moves ? check.census.roots : check.census.reachable;
}

static void count_in_place(uintptr_t object, void *count)
{
	*(size_t *)count += bitmap_test(check.census.objects, granule_of(object));
}

static void expect_allocated(uintptr_t object, void *unused)
{
	(void)unused;
	if (!bitmap_test(check.census.objects, granule_of(object)))
		fatal("verify, after collection %u: object %#lx was reachable, and has been freed",
		      heap.collections, object);
}

void verify_before(void)
{
	struct census *census = &check.census;

	*census = (struct census){
		.layout = object_model == &cell_model ? &census_of_cells : &census_of_headers,
		.when = "before",
		.objects = census_bitmap_new(),
		.roots = census_bitmap_new(),
		.reachable = census_bitmap_new(),
	};
	record_roots();
	census->layout->take(census);
	for (size_t i = 0; i < check.range_count; i++)
		census->layout->add_roots(census, check.ranges[i].range,
					  check.ranges[i].is_inferred);
	census_check_slots(census);
	check.digest = census_digest(census, census->reachable);
	undeclared_check(census, true);
	check.staying_count = 0;
	census_each(staying(), count_in_place, &check.staying_count);
	census_bitmap_free(census->objects);
}

bool verify_roots(struct root_visitor *visitor)
{
	for (size_t i = 0; i < check.root_count; i++) {
		visitor->is_inferring = check.ranges[i].is_inferred;
		visitor->visit(visitor, check.ranges[i].range);
	}
	visitor->is_inferring = false;
	return check.roots_complete;
}

void verify_after(void)
{
	struct census *census = &check.census;
	size_t in_place = 0;

	census->when = "after";
	census->objects = census_bitmap_new();
	census->layout->take(census);
	if (!census->layout->moves)
		census_each(staying(), expect_allocated, NULL);
	census_each(staying(), count_in_place, &in_place);
	if (in_place != check.staying_count)
		fatal("verify, after collection %u: %zu pinned objects were moved or freed",
		      heap.collections, check.staying_count - in_place);
	census_check_slots(census);
	if (census->layout->moves) {
		census_bitmap_free(census->reachable);
		census->reachable = census_bitmap_new();
		if (census_digest(census, census->reachable) != check.digest)
			fatal("verify, after collection %u: the reachable objects have changed",
			      heap.collections);
	}
	undeclared_check(census, false);
	census_bitmap_free(census->objects);
	census_bitmap_free(census->roots);
	census_bitmap_free(census->reachable);
}
