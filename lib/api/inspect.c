// SPDX-License-Identifier: MIT
/* pagegc/inspect.h: each call runs a full collection, and then asks inspect/. */
#include "api/finalizers.h"
#include "api/objects.h"
#include "base/tree.h"
#include "cycle/allocate.h"
#include "cycle/pauses.h"
#include "inspect/inspect.h"
#include "thread/background.h"

#include <stdlib.h>
#include <string.h>

static void inspect(void (*job)(void *argument), void *argument)
{
	collect_for((struct demand){ SCOPE_FULL, "Heap Inspection Initiated GC", .sequel = job,
				     .argument = argument });
	finalizers_poll();
}

static void count_survivors(void *result)
{
	*(struct pgc_histogram **)result = histogram_of_survivors();
}

static int compare_rows(const void *a, const void *b)
{
	const struct pgc_histogram_row *first = a, *second = b;

	return compare_words(second->bytes, first->bytes) ?: strcmp(first->type, second->type);
}

struct pgc_histogram *pgc_histogram_take(void)
{
	struct pgc_histogram *histogram = NULL;

	if (attach_to_heap(__func__))
		return NULL;
	inspect(count_survivors, &histogram);
	if (histogram)
		qsort(histogram->rows, histogram->row_count, sizeof(*histogram->rows),
		      compare_rows);
	else
		fail(ENOMEM, "%s: no memory for the histogram", __func__);
	return histogram;
}

struct path_request {
	const struct pgc_ref *ref;
	uintptr_t callers_sp;
	struct pgc_path *path;
	int error;
};

static void search_in_pause(void *argument)
{
	struct path_request *request = argument;
	struct path_search search;

	if (!request->ref->referent)
		return;
	world_leave_frames(request->callers_sp);
	background_exclude();
	pause_begin(PAUSE_FULL, "Pause Inspection", NULL);
	PHASE("Find Path", path_search_run(&search, request->ref));
	pause_end();
	background_admit();
	world_leave_frames(0);
	request->path = path_search_end(&search, &request->error);
}

/* The calling thread's stack begins at `callers_sp`. */
static struct pgc_path *find_path(const char *call, const pgc_ref *ref, const void *callers_sp)
{
	struct path_request request = { ref, (uintptr_t)callers_sp, NULL, ENOENT };

	if (!is_own_object(call, ref, TYPE_REF) || world_attach())
		return NULL;
	inspect(search_in_pause, &request);
	if (!request.path)
		fail(request.error, "%s: %s", call,
		     request.error == ENOENT ? "no root reaches the object" :
					       "no memory for the search");
	return request.path;
}

struct pgc_path *pgc_path_find(pgc_ref *ref)
{
	return find_path(__func__, ref, __builtin_dwarf_cfa());
}

static int finish_printing(const char *call, FILE *file, void *result)
{
	free(result);
	errno = EIO;
	if (fflush(file) != 0 || ferror(file))
		return fail(errno, "%s: cannot write: %m", call);
	return 0;
}

int pgc_histogram_print(FILE *file, size_t max_rows)
{
	if (!file)
		return fail(EINVAL, "%s: the file is NULL", __func__);

	struct pgc_histogram *histogram = pgc_histogram_take();

	if (!histogram)
		return -1;
	histogram_print(file, histogram, max_rows);
	return finish_printing(__func__, file, histogram);
}

int pgc_path_print(FILE *file, pgc_ref *ref)
{
	if (!file)
		return fail(EINVAL, "%s: the file is NULL", __func__);

	struct pgc_path *path = find_path(__func__, ref, __builtin_dwarf_cfa());

	if (path)
		path_print(file, path);
	else if (errno == ENOENT)
		fputs("No root reaches the object.\n", file);
	else
		return -1;
	return finish_printing(__func__, file, path);
}
