// SPDX-License-Identifier: MIT
/* Builds the tree of inspect/chains.h in a snapshot, and writes the part that was asked for. */
#include "inspect/chains.h"
#include "inspect/labels.h"
#include "inspect/mark.h"
#include "inspect/rows.h"
#include "inspect/search.h"

/* Only the command knows where a variable ends. Past so many roots, a page counts as one. */
enum { MAX_SINGLE_WORDS = 1 << 16 };

struct chain_search {
	struct search search; /* its tags are steps */
	struct rows rows;
	struct chains chains;
	uint32_t sought_row;
	uint32_t *row_in_paths; /* all rows with the name count as the sought one */
};

static void note_live(uintptr_t object, void *argument)
{
	struct chain_search *self = argument;

	rows_count(object, &self->rows);
	search_note_object(&self->search, object);
}

/* Adds a row with the sum of those that have the name, if there are any. */
static void add_sought_row(struct chain_search *self, const char *name, bool exactly)
{
	size_t count = self->rows.list.count;
	struct row sum = { 0 };

	for (size_t i = 0; i < count; i++) {
		const struct row *row = &self->rows.list.items[i];

		self->row_in_paths[i] = row_is_named(row, name, exactly) ? count : i;
		if (self->row_in_paths[i] == count)
			sum = (struct row){ row->label, sum.objects ? 0 : row->size,
					    sum.objects + row->objects, sum.bytes + row->bytes };
	}
	if (!sum.objects)
		return;
	self->sought_row = count;
	self->search.lacks_memory |= !array_append(self->rows.list, sum);
}

static uintptr_t reach_by_link(struct search *search, uintptr_t holder, struct link link)
{
	struct chain_search *self = (struct chain_search *)search;
	uint32_t row = self->row_in_paths[row_of(&self->rows, link.target)];
	uint32_t next = chains_next(&self->chains, holder, row, row == self->sought_row);

	search->lacks_memory |= next == NO_STEP;
	if (next == NO_STEP)
		return next;

	struct step *step = &self->chains.steps.items[next];

	step->objects++;
	step->bytes += bytes_of(link.target);
	if (next == holder)
		links_add(&step->from_itself, link.kind, link.offset);
	else if (step->parent == holder)
		links_add(&step->from_parent, link.kind, link.offset);
	return next;
}

static uintptr_t reach_from_root(struct search *search, struct pgc_root root, uintptr_t object)
{
	struct chain_search *self = (struct chain_search *)search;
	struct root_group word = {
		root.kind,   root.is_inferred,		 graph_root_is_past_end(),
		root.thread, (uintptr_t)root.owner,	 (uintptr_t)root.address,
		1,	     row_of(&self->rows, object)
	};

	/* Each of libgc's uncollectable objects is a range of its own. */
	if (root.kind == PGC_ROOT_RANGE && word.owner == object && !word.address)
		word.owner = 0;

	uint64_t which = word.owner ?: word.thread;

	if (root.kind == PGC_ROOT_STATIC)
		which = self->chains.roots.count < MAX_SINGLE_WORDS ?
				word.address :
				word.address | (OS_PAGE_SIZE - 1);

	uint32_t step = chains_add_root(&self->chains, which, &word);

	search->lacks_memory |= step == NO_STEP;
	return step == NO_STEP ?
		       step :
		       reach_by_link(search, step, (struct link){ object, 0, PGC_LINK_NONE });
}

/* Writes the sought steps and those above them, numbered anew. `number` is all zero. */
static void write_steps(const struct chain_search *self, uint32_t *number, struct output *output)
{
	const struct step *steps = self->chains.steps.items;
	struct chains_header header = { self->sought_row, 0 };

	for (size_t i = self->chains.steps.count; i--;) {
		if (steps[i].depth && (number[i] || steps[i].row == self->sought_row))
			number[i] = number[steps[i].parent] = true;
		header.step_count += number[i];
	}
	output_bytes(output, &header, sizeof(header));
	for (size_t i = 0, written = 0; i < self->chains.steps.count; i++) {
		struct step step = steps[i];

		if (!number[i])
			continue;
		number[i] = written++;
		if (step.depth)
			step.parent = number[step.parent];
		output_bytes(output, &step, sizeof(step));
		if (!step.depth)
			output_bytes(output, &self->chains.roots.items[step.row],
				     sizeof(struct root_group));
	}
}

static uint32_t *map_numbers(struct chain_search *self, size_t count)
{
	uint32_t *numbers = os_map((count + 1) * sizeof(*numbers));

	self->search.lacks_memory |= !numbers || self->rows.lacks_memory;
	return self->search.lacks_memory ? NULL : numbers;
}

int chains_write(int fd, void *name)
{
	struct chain_search self = { { reach_from_root, reach_by_link, .knows_ephemerons = true },
				     .sought_row = NO_ROW };
	struct output output;

	if (graph_each_live(note_live, &self) != 0)
		return -1;
	self.row_in_paths = map_numbers(&self, self.rows.list.count);
	if (self.row_in_paths)
		add_sought_row(&self, name, true);
	if (self.row_in_paths && self.sought_row == NO_ROW)
		add_sought_row(&self, name, false);
	if (self.sought_row != NO_ROW)
		search_run(&self.search);

	uint32_t *numbers = map_numbers(&self, self.chains.steps.count);

	if (!numbers)
		return fail(ENOMEM, "no memory for the search");
	if (output_open(&output, fd) != 0)
		return -1;
	rows_write(&self.rows, &output);
	write_steps(&self, numbers, &output);
	return output_close(&output);
}
