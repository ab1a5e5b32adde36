// SPDX-License-Identifier: MIT
#include "base/tree.h"
#include "cli/path.h"
#include "inspect/inspect.h"

#include <err.h>
#include <stdlib.h>

/* A step with sought objects. */
struct end {
	const struct step *step;
	uint64_t roots_objects; /* by all paths from its root */
};

static void print_offsets(const struct links *links)
{
	if (links->offset_count > MAX_OFFSETS) {
		fputs("by various offsets", stdout);
		return;
	}
	fputs(links->offset_count > 1 ? "by offsets" : "by offset", stdout);
	for (size_t i = 0; i < links->offset_count; i++)
		printf("%s %" PRIu32,
		       !i			   ? "" :
		       i + 1 < links->offset_count ? "," :
						     " and",
		       links->offsets[i]);
}

static void print_links(const char *before, const struct links *links)
{
	for (enum pgc_link kind = PGC_LINK_SLOT; kind <= PGC_LINK_FINALIZER; kind++) {
		if (!(links->kinds >> kind & 1))
			continue;
		fputs(before, stdout);
		if (kind == PGC_LINK_SLOT)
			print_offsets(links);
		else
			fputs(link_words(kind), stdout);
		before = " or ";
	}
}

static void print_path(const struct paths *paths, const struct step *last)
{
	const struct step *steps[MAX_CHAIN_DEPTH + 2] = { NULL };

	for (const struct step *at = last; at->depth; at = &paths->chains.steps.items[at->parent])
		steps[at->depth] = at;
	for (const struct step **at = &steps[1]; *at; at++) {
		const struct step *step = *at;

		if (step->follows_gap)
			printf("%12s  ... by paths that are too long or varied to list\n", "");
		printf("%12" PRIu64 "  %s", step->objects, paths->rows.items[step->row].name);
		if (at[1])
			print_links(", ", &at[1]->from_parent);
		print_links("; linked to each other ", &step->from_itself);
		if (step->loop_row != NO_ROW)
			printf("; and on through %s to more of these",
			       paths->rows.items[step->loop_row].name);
		putchar('\n');
	}
}

static void print_root_group(const struct paths *paths, const struct root_group *group)
{
	struct pgc_root root = { group->kind, (pid_t)group->thread, (void *)group->owner,
				 (void *)group->address, group->is_inferred };
	struct place place = symbols_find(paths->symbols, group->address);

	putchar('\n');
	print_root(stdout, &root, place.file, place.file_offset, place.symbol);
	if (group->words > 1)
		printf(", and %" PRIu64 " more like it", group->words - 1);
	if (group->is_past_end)
		fputs(", pointing just past the object", stdout);
	putchar('\n');
}

static void print_share(const struct paths *paths, const char *before, uint64_t objects)
{
	printf("%s %" PRIu64 " object%s (%.1f%%)", before, objects, objects == 1 ? "" : "s",
	       100.0 * (double)objects / (double)paths->rows.items[paths->sought_row].objects);
}

/* By root, and then by path. */
static int commonest_first(const void *a, const void *b)
{
	const struct end *first = a, *second = b;

	return compare_words(second->roots_objects, first->roots_objects)	  ?:
		       compare_words(first->step->root, second->step->root)	  ?:
		       compare_words(second->step->objects, first->step->objects) ?:
		       compare_words((uintptr_t)first->step, (uintptr_t)second->step);
}

/* The last has no step. */
static struct end *find_ends(const struct paths *paths)
{
	const struct step *steps = paths->chains.steps.items;
	size_t step_count = paths->chains.steps.count, count = 0;
	struct end *ends = calloc(step_count + 1, sizeof(*ends));
	uint64_t *by_root = calloc(step_count + 1, sizeof(*by_root));

	if (!ends || !by_root)
		errx(EXIT_FAILURE, "no memory for the paths");
	for (size_t i = 0; i < step_count; i++)
		if (steps[i].depth && steps[i].row == paths->sought_row) {
			ends[count++].step = &steps[i];
			by_root[steps[i].root] += steps[i].objects;
		}
	for (size_t i = 0; i < count; i++)
		ends[i].roots_objects = by_root[ends[i].step->root];
	free(by_root);
	qsort(ends, count, sizeof(*ends), commonest_first);
	return ends;
}

/* Returns the first end of the next root. */
static const struct end *print_one_root(const struct paths *paths, const struct end *first,
					size_t most)
{
	const struct step *root = &paths->chains.steps.items[first->step->root];
	const struct end *end = first;
	uint64_t left = first->roots_objects;

	print_root_group(paths, &paths->chains.roots.items[root->row]);
	for (; end->step && end->step->root == first->step->root; end++) {
		if ((size_t)(end - first) >= most)
			continue;
		print_share(paths, "  Path to", end->step->objects);
		printf(", %" PRIu64 " bytes:\n", end->step->bytes);
		print_path(paths, end->step);
		left -= end->step->objects;
	}
	if (left) {
		print_share(paths, "  Other paths from this root:", left);
		putchar('\n');
	}
	return end;
}

void paths_print(const struct paths *paths, size_t most)
{
	const struct named_row *sought = &paths->rows.items[paths->sought_row];
	struct end *ends = find_ends(paths);
	const struct end *next = ends;
	uint64_t left = sought->objects;

	printf("%s: %" PRId64 " object%s, %" PRId64 " bytes\n", sought->name, sought->objects,
	       left == 1 ? "" : "s", sought->bytes);
	for (size_t i = 0; i < most && next->step; i++) {
		left -= next->roots_objects;
		next = print_one_root(paths, next, most);
	}
	if (left) {
		print_share(paths, "\nOther roots:", left);
		putchar('\n');
	}
	free(ends);
}
