// SPDX-License-Identifier: MIT
#include "thread/scanners.h"

#include "thread/scan.h"

#include <errno.h>
#include <search.h>
#include <string.h>

static void *tree;

static int compare_scanners(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct scanner));
}

int scanners_add(struct scanner *scanner)
{
	struct scanner **node = tsearch(scanner, &tree, compare_scanners);

	if (!node)
		return ENOMEM;
	return *node == scanner ? 0 : EEXIST;
}

struct scanner *scanners_remove(struct scanner wanted)
{
	struct scanner **node = tfind(&wanted, &tree, compare_scanners);
	struct scanner *scanner = node ? *node : NULL;

	if (scanner)
		tdelete(scanner, &tree, compare_scanners);
	return scanner;
}

static void run_scanner(const void *node, VISIT order, void *scan)
{
	const struct scanner *scanner = *(struct scanner *const *)node;

	if (order != postorder && order != leaf)
		return;
	scan_enter(PGC_ROOT_SCANNER, 0, (uintptr_t)scanner->data);
	scanner->function(scan, scanner->data);
}

void scanners_run(struct root_visitor *visitor)
{
	/* An allocation then takes the slow path, which refuses it. */
	size_t room = left_of(pgc_thread_buffer.end, pgc_thread_buffer.top);

	pgc_thread_buffer.end = 0;
	this_mutator.in_scanner = true;
	twalk_r(tree, run_scanner, &(struct pgc_scan){ visitor });
	this_mutator.in_scanner = false;
	if (room)
		pgc_thread_buffer.end = pgc_thread_buffer.top + room;
}
