// SPDX-License-Identifier: MIT
/* The servers of `pagegc histo` and `pagegc path`. */
#include "api/queries.h"
#include "api/snapshot.h"
#include "inspect/chains.h"
#include "inspect/mark.h"
#include "inspect/rows.h"

static int write_histogram(int fd, void *unused)
{
	struct rows rows = { 0 };
	struct output output;

	(void)unused;
	if (graph_each_live(rows_count, &rows) != 0 || output_open(&output, fd) != 0)
		return -1;
	if (rows.lacks_memory)
		return fail(ENOMEM, "no memory for the histogram");
	rows_write(&rows, &output);
	return output_close(&output);
}

int serve_histogram(const struct query *query, int output)
{
	(void)query;
	return snapshot_run("Heap Inspection", write_histogram, output, NULL);
}

int serve_paths(const struct query *query, int output)
{
	return snapshot_run("Heap Inspection", chains_write, output, (void *)query->text);
}
