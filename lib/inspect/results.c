// SPDX-License-Identifier: MIT
/* Counts objects by type, and makes a histogram or a path into one block with its names. */
#include "inspect/inspect.h"
#include "inspect/labels.h"

#include <stdlib.h>
#include <string.h>

/* Mapped, so that only the pages of labels in use cost anything. */
struct label_counts {
	size_t label_count, name_bytes;
	uint32_t labels[LABEL_COUNT]; /* those that have objects */
	struct pgc_histogram_row by_label[LABEL_COUNT];
};

static void count_object(uintptr_t object, void *argument)
{
	struct label_counts *counts = argument;
	size_t label = label_of(object);

	if (!counts->by_label[label].objects++) {
		counts->labels[counts->label_count++] = label;
		counts->name_bytes += strlen(label_name(label)) + 1;
	}
	counts->by_label[label].bytes += bytes_of(object);
}

/* `size` zeroed bytes and then one copy of each name, to which the rows then point; or NULL. */
static void *new_result(struct label_counts *counts, size_t size)
{
	char *result = calloc(1, size + counts->name_bytes);

	for (size_t i = 0; result && i < counts->label_count; i++) {
		counts->by_label[counts->labels[i]].type = result + size;
		size = stpcpy(result + size, label_name(counts->labels[i])) + 1 - result;
	}
	return result;
}

/*
 * Threads run meanwhile, but change no header. The collection has taken their buffers, so they
 * cannot allocate without the heap lock.
 */
struct pgc_histogram *histogram_of_survivors(void)
{
	struct label_counts *counts = os_map(sizeof(*counts));
	struct pgc_histogram *histogram;

	if (!counts)
		return NULL;
	object_model->each_held(heap_range(), true, count_object, counts);
	histogram = new_result(counts,
			       sizeof(*histogram) + counts->label_count * sizeof(*histogram->rows));
	if (histogram) {
		histogram->row_count = counts->label_count;
		histogram->rows = (void *)(histogram + 1);
		for (size_t i = 0; i < histogram->row_count; i++) {
			histogram->rows[i] = counts->by_label[counts->labels[i]];
			histogram->objects += histogram->rows[i].objects;
			histogram->bytes += histogram->rows[i].bytes;
		}
	}
	os_unmap(counts, sizeof(*counts));
	return histogram;
}

struct pgc_path *path_of_visits(struct pgc_root root, const struct visit *visits, size_t count)
{
	struct label_counts *counts = os_map(sizeof(*counts));
	struct pgc_path *path;

	if (!counts)
		return NULL;
	for (size_t i = 0; i < count; i++)
		count_object(visits[i].object, counts);
	path = new_result(counts, sizeof(*path) + count * sizeof(*path->steps));
	if (path)
		*path = (struct pgc_path){ root, count, (void *)(path + 1) };
	for (size_t i = 0; path && i < count; i++) {
		path->steps[i].type = counts->by_label[label_of(visits[i].object)].type;
		path->steps[i].bytes = bytes_of(visits[i].object);
		if (i) {
			path->steps[i - 1].link = visits[i].link;
			path->steps[i - 1].offset = visits[i].offset;
		}
	}
	os_unmap(counts, sizeof(*counts));
	return path;
}
