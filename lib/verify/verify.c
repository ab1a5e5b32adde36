// SPDX-License-Identifier: MIT
#include "verify/verify.h"
#include "trace/binding.h"
#include "trace/inferred.h"
#include "verify/census.h"
#include "verify/root_audit.h"

enum { AUDIT_TRIES = 8 };

struct recorded_range {
	struct range range;
	bool is_inferred;
};

/* What verify_before found. */
static struct {
	uint64_t digest;
	size_t staying_count, dead_chain_heads;
	ARRAY_OF(struct recorded_range) ranges;
	size_t root_count; /* of the ranges; the others wait for their finalizers */
	bool roots_complete;
} before;

static void record_range(struct root_visitor *visitor, struct range range)
{
	if (!array_append(before.ranges, (struct recorded_range){ range, visitor->is_inferring }))
		fatal("verify: no memory for a list");
}

static void record_roots(void)
{
	struct root_visitor recorder = { .bounds = heap_range(),
					 .visit = record_range,
					 .is_uncached = true };

	before.ranges.count = 0;
	before.roots_complete = binding->scan_roots(&recorder, false);
	before.root_count = before.ranges.count;
	if (binding->scan_queue)
		binding->scan_queue(&recorder);
}

static void record_and_audit_roots(void)
{
	for (int tries = 1;; tries++) {
		record_roots();

		uintptr_t missed = root_audit(verify_roots);

		if (!missed)
			return;
		if (tries == AUDIT_TRIES)
			fatal("verify, before collection %u: the cached roots lack %#lx",
			      heap.collections, missed);
	}
}

static void count_in_place(uintptr_t object, void *count)
{
	if (set_has(census.objects, object))
		++*(size_t *)count;
	else if (!object_model->can_move)
		fatal("verify, after collection %u: object %#lx was reachable, and has been freed",
		      heap.collections, object);
}

/* How many are there, of the objects that a collection must leave where they are. */
static size_t count_staying(void)
{
	size_t count = 0;

	census_each(object_model->can_move ? census.roots : census.reachable.seen, count_in_place,
		    &count);
	return count;
}

void verify_before(void)
{
	census = (struct census){
		.layout = object_model->header_size ? &census_of_headers : &census_of_cells,
		.when = "before",
		.objects = census_set_new(),
		.roots = census_set_new(),
	};
	record_and_audit_roots();
	census.layout->take(false);
	for (size_t i = 0; i < before.ranges.count; i++)
		census.layout->add_roots(before.ranges.items[i].range,
					 before.ranges.items[i].is_inferred);
	census_check_slots();
	before.digest = census_digest();
	census_check_undeclared(true);
	before.staying_count = count_staying();
	before.dead_chain_heads = dead_chain_heads;
	heap_table_close(census.objects);
}

bool verify_roots(struct root_visitor *visitor)
{
	for (size_t i = 0; i < before.root_count; i++) {
		visitor->is_inferring = before.ranges.items[i].is_inferred;
		visitor->visit(visitor, before.ranges.items[i].range);
	}
	visitor->is_inferring = false;
	return before.roots_complete;
}

static void compare_with_before(void)
{
	size_t lost = before.staying_count - count_staying();

	if (lost)
		fatal("verify, after collection %u: %zu pinned objects were moved or freed",
		      heap.collections, lost);
	census_check_slots();
	if (object_model->can_move) {
		walk_end(&census.reachable);
		if (census_digest() != before.digest)
			fatal("verify, after collection %u: the reachable objects have changed",
			      heap.collections);
	}
	census_check_undeclared(false);
}

void verify_after(void)
{
	census.when = "after";
	census.objects = census_set_new();
	census.layout->take(true);
	/* Where dead chains went, less is reachable, but no slot may point to what is gone. */
	if (dead_chain_heads == before.dead_chain_heads)
		compare_with_before();
	else
		census_check_slots();
	heap_table_close(census.objects);
	heap_table_close(census.roots);
	walk_end(&census.reachable);
}
