// SPDX-License-Identifier: MIT
#include "verify/root_audit.h"
#include "trace/binding.h"
#include "verify/census.h"

/* The sets have a bit for each granule that some word points into. */
static struct {
	uint64_t epoch;
	struct range regions; /* the heap's; addresses would be roots */
	uint64_t *reported;
	/* Words that were seen as the heap had just grown to them. They may be older than that. */
	uint64_t *excused;
} last;

struct gatherer {
	struct root_visitor visitor;
	uint64_t *set;
};

struct checker {
	struct root_visitor visitor;
	const uint64_t *changed, *all;
	uintptr_t missed;
};

/* 0 unless the range may be that of a plain word. */
static uintptr_t word_of(struct range range)
{
	uintptr_t value = range.start + 1;

	return range_size(range) == 2 && range_contains(heap_range(), value) ? value : 0;
}

static void add_word(struct root_visitor *visitor, struct range range)
{
	if (word_of(range))
		set_add(((struct gatherer *)visitor)->set, word_of(range));
}

static uint64_t *gather(uint64_t since)
{
	struct gatherer gatherer = { { .bounds = heap_range(), .visit = add_word, .since = since },
				     census_set_new() };

	binding->scan_roots(&gatherer.visitor, false);
	return gatherer.set;
}

static void check_word(struct root_visitor *visitor, struct range range)
{
	struct checker *checker = (struct checker *)visitor;
	uintptr_t value = word_of(range);

	if (!value || visitor->is_inferring || set_has(last.excused, value))
		return;
	/* Also if it was reported: that may have been another copy, which will not stay. */
	if (!range_contains(last.regions, region_index(value)))
		set_add(last.excused, value);
	else if (!set_has(checker->all, value) ||
		 !(set_has(checker->changed, value) || set_has(last.reported, value)))
		checker->missed = value;
}

uintptr_t root_audit(bool (*uncached)(struct root_visitor *visitor))
{
	uint64_t *changed = gather(last.epoch), *all = gather(0);
	struct checker checker = { { .bounds = heap_range(), .visit = check_word },
				   .changed = changed,
				   .all = all };

	if (!last.reported) {
		last.reported = census_set_new();
		last.excused = census_set_new();
		last.regions = mapped_regions();
	}
	uncached(&checker.visitor);
	heap_table_close(changed);
	heap_table_close(checker.missed ? all : last.reported);
	if (!checker.missed) {
		last.reported = all;
		last.epoch = roots_epoch();
		last.regions = mapped_regions();
	}
	return checker.missed;
}
