// SPDX-License-Identifier: MIT
#include "roots/registry.h"

#include "thread/cursors.h"

int compare_keys(const void *a, const void *b)
{
	const struct tree_node *first = a, *second = b;

	return compare_words(*(const uintptr_t *)(first + 1), *(const uintptr_t *)(second + 1));
}

static int compare_stacks(const void *a, const void *b)
{
	const struct pgc_stack *first = a, *second = b;
	const struct range common = range_overlap(first->memory, second->memory);

	return common.start < common.end ? 0 : compare_keys(a, b);
}

static int compare_scanners(const void *a, const void *b)
{
	const struct scanner *first = a, *second = b;

	return compare_words((uintptr_t)first->function, (uintptr_t)second->function) ?:
		       compare_words((uintptr_t)first->data, (uintptr_t)second->data);
}

struct tree root_ranges = { .compare = compare_keys };
struct tree fiber_stacks = { .compare = compare_stacks };
struct tree root_scanners = { .compare = compare_scanners };

static void scan_range(void *item, void *visitor)
{
	const struct root_range *range = item;

	scan_enter(PGC_ROOT_RANGE, 0, range->memory.start);
	scan_words(range->memory, visitor);
}

void scan_ranges(struct root_visitor *visitor)
{
	tree_each(&root_ranges, scan_range, visitor);
}

static void run_scanner(void *item, void *scan)
{
	const struct scanner *scanner = item;

	scan_enter(PGC_ROOT_SCANNER, 0, (uintptr_t)scanner->data);
	scanner->function(scan, scanner->data);
}

void run_scanners(struct root_visitor *visitor)
{
	/* An allocation then takes the slow path, which refuses it. */
	cursors_hide();
	this_mutator.in_scanner = true;
	tree_each(&root_scanners, run_scanner, &(struct pgc_scan){ visitor });
	this_mutator.in_scanner = false;
}
