// SPDX-License-Identifier: MIT
/*
 * When the sample is full, time is cut into grains, and only the longest span of each process and
 * type survives in each grain. So the page covers the whole run, and keeps its outliers.
 */
#include "page.h"

#include "json.h"

#include <stdlib.h>
#include <string.h>

#define DATA_MARK "@TRACE@"
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

enum { MAX_KEPT_SPANS = 10000 };

EMBED(page_template, "bpf/page.html");

static struct span *kept[MAX_KEPT_SPANS];
static size_t kept_count;
static uint64_t grain = MICROSECOND;

static int compare_groups(const struct span *a, const struct span *b)
{
	return COMPARE(a->begin / grain, b->begin / grain) ?:
		       COMPARE(a->pid, b->pid)		   ?:
							     COMPARE(a->type, b->type);
}

static int longest_first(const void *left, const void *right)
{
	return COMPARE(length_of(*(struct span *const *)right),
		       length_of(*(struct span *const *)left));
}

static int by_group(const void *left, const void *right)
{
	return compare_groups(*(struct span *const *)left, *(struct span *const *)right) ?:
		       longest_first(left, right);
}

static void keep_longest_of_each_group(void)
{
	size_t count = 1;

	qsort(kept, kept_count, sizeof(struct span *), by_group);
	for (size_t i = 1; i < kept_count; i++) {
		if (compare_groups(kept[count - 1], kept[i]))
			kept[count++] = kept[i];
		else
			free(kept[i]);
	}
	kept_count = count;
}

static void thin(void)
{
	const size_t goal = MAX_KEPT_SPANS * 3 / 4;

	for (keep_longest_of_each_group(); kept_count > goal; keep_longest_of_each_group()) {
		/* Thousands of short-lived processes are not thinned by any grain. */
		if (grain * 1000 > kept[kept_count - 1]->begin - kept[0]->begin) {
			qsort(kept, kept_count, sizeof(struct span *), longest_first);
			while (kept_count > goal)
				free(kept[--kept_count]);
			return;
		}
		grain *= 2;
	}
}

void page_add(const struct span *span)
{
	if (kept_count == MAX_KEPT_SPANS)
		thin();
	kept[kept_count++] = memcpy(allocate(record_size(span)), span, record_size(span));
}

void page_write(FILE *out, const struct summary *summary)
{
	const char *mark = memmem(page_template, page_template_end - page_template, DATA_MARK,
				  strlen(DATA_MARK));
	const char *rest = mark + strlen(DATA_MARK);

	fwrite(page_template, 1, mark - page_template, out);
	json_begin(out);
	for (size_t i = 0; i < kept_count; i++)
		json_add(out, kept[i]);
	json_end(out, summary);
	fwrite(rest, 1, page_template_end - rest, out);
}
