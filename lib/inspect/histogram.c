// SPDX-License-Identifier: MIT
#include "api/finalizers.h"
#include "api/init.h"
#include "inspect/inspect.h"
#include "cycle/allocate.h"
#include "os/os.h"
#include "thread/world.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Mapped, so that only the pages of labels in use cost anything. */
struct tally {
	size_t label_count;
	uint32_t labels[LABEL_COUNT]; /* those that have objects */
	struct pgc_histogram_row by_label[LABEL_COUNT];
};

static void count_object(uintptr_t object, void *argument)
{
	struct tally *tally = argument;
	size_t label = label_of(object);
	struct pgc_histogram_row *row = &tally->by_label[label];

	if (!row->objects++)
		tally->labels[tally->label_count++] = label;
	row->bytes += bytes_of(object);
}

static struct pgc_histogram *copy_tally(const struct tally *tally)
{
	size_t size = sizeof(struct pgc_histogram), count = tally->label_count;

	for (size_t i = 0; i < count; i++)
		size += sizeof(struct pgc_histogram_row) + strlen(label_name(tally->labels[i])) + 1;

	struct pgc_histogram *histogram = malloc(size);

	if (!histogram)
		return NULL;
	*histogram = (struct pgc_histogram){ .row_count = count, .rows = (void *)(histogram + 1) };

	char *names = (char *)(histogram->rows + count);

	for (size_t i = 0; i < count; i++) {
		struct pgc_histogram_row *row = &histogram->rows[i];

		*row = tally->by_label[tally->labels[i]];
		row->type = names;
		names = stpcpy(names, label_name(tally->labels[i])) + 1;
		histogram->objects += row->objects;
		histogram->bytes += row->bytes;
	}
	return histogram;
}

/*
 * Threads run meanwhile, but change no header. The collection has taken their buffers, so they
 * cannot allocate without the heap lock.
 */
static void count_survivors(void *result)
{
	struct tally *tally = os_map(sizeof(*tally));

	if (!tally)
		return;
	object_model->each_survivor(count_object, tally);
	*(struct pgc_histogram **)result = copy_tally(tally);
	os_unmap(tally, sizeof(*tally));
}

static int compare_rows(const void *a, const void *b)
{
	const struct pgc_histogram_row *first = a, *second = b;

	if (first->bytes != second->bytes)
		return first->bytes > second->bytes ? -1 : 1;
	return strcmp(first->type, second->type);
}

struct pgc_histogram *pgc_histogram_take(void)
{
	struct pgc_histogram *histogram = NULL;

	if (require_heap(__func__) || world_attach())
		return NULL;
	collect_and_run(SCOPE_FULL, INSPECTION_CAUSE, count_survivors, &histogram);
	finalizers_poll();
	if (histogram)
		qsort(histogram->rows, histogram->row_count, sizeof(*histogram->rows),
		      compare_rows);
	else
		fail(ENOMEM, "%s: no memory for the histogram", __func__);
	return histogram;
}
