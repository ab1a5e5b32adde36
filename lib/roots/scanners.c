// SPDX-License-Identifier: MIT
#include "roots/scanners.h"
#include "thread/cursors.h"
#include "roots/scan.h"

static int compare_scanners(const void *a, const void *b)
{
	const struct scanner *first = a, *second = b;

	return compare_words((uintptr_t)first->function, (uintptr_t)second->function) ?:
		       compare_words((uintptr_t)first->data, (uintptr_t)second->data);
}

static struct tree tree = { .compare = compare_scanners };

bool scanners_add(struct scanner *scanner)
{
	return tree_add(&tree, scanner);
}

struct scanner *scanners_remove(struct scanner wanted)
{
	return tree_remove(&tree, &wanted);
}

static void run_scanner(void *item, void *scan)
{
	const struct scanner *scanner = item;

	scan_enter(PGC_ROOT_SCANNER, 0, (uintptr_t)scanner->data);
	scanner->function(scan, scanner->data);
}

void scanners_run(struct root_visitor *visitor)
{
	/* An allocation then takes the slow path, which refuses it. */
	cursors_hide();
	this_mutator.in_scanner = true;
	tree_each(&tree, run_scanner, &(struct pgc_scan){ visitor });
	this_mutator.in_scanner = false;
}
