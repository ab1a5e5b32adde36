// SPDX-License-Identifier: MIT
/* The process has a root for each word of static data. This merges those of one variable. */
#include "cli/path.h"

#include <err.h>
#include <stdlib.h>

/* Without a symbol, words that are this close and hold the same type are taken for one array. */
enum { NEIGHBOURHOOD = 256 };

struct merger {
	struct paths *paths;
	struct reply *reply;
	struct root_group last_unnamed;
	uint64_t last_key;
};

static uint64_t variable_of(struct merger *merger, const struct root_group *word)
{
	struct place place = symbols_find(merger->paths->symbols, word->address);

	if (place.symbol)
		return word->address - place.symbol_offset;

	/* The process has already merged the pages of a very large array. */
	size_t reach = NEIGHBOURHOOD + (merger->last_unnamed.words > 1 ? OS_PAGE_SIZE : 0);

	if (word->address - merger->last_unnamed.address > reach ||
	    word->first_row != merger->last_unnamed.first_row)
		merger->last_key = word->address;
	merger->last_unnamed = *word;
	return merger->last_key;
}

static uint32_t merge_root(struct merger *merger, size_t index)
{
	struct root_group group;

	reply_take(merger->reply, &group, sizeof(group));
	if (group.kind > PGC_ROOT_RUNTIME)
		refuse_reply(merger->reply->process);

	uint64_t which = group.kind == PGC_ROOT_STATIC ? variable_of(merger, &group) : index;

	return chains_add_root(&merger->paths->chains, which, &group);
}

static uint32_t merge_step(struct merger *merger, const struct step *step, uint32_t parent)
{
	struct chains *chains = &merger->paths->chains;
	size_t row_count = merger->paths->rows.count;

	if (step->row >= row_count || (step->loop_row != NO_ROW && step->loop_row >= row_count) ||
	    chains->steps.items[parent].depth >= MAX_CHAIN_DEPTH)
		refuse_reply(merger->reply->process);

	uint32_t index = chains_child(chains, parent, step->row, step->follows_gap);

	if (index == NO_STEP)
		return index;

	struct step *merged = &chains->steps.items[index];

	merged->objects += step->objects;
	merged->bytes += step->bytes;
	links_merge(&merged->from_parent, &step->from_parent);
	links_merge(&merged->from_itself, &step->from_itself);
	if (step->loop_row != NO_ROW)
		merged->loop_row = step->loop_row;
	return index;
}

struct paths paths_read(struct reply *reply)
{
	struct paths paths = { reply_take_rows(reply), .symbols = symbols_open(reply->process) };
	struct merger merger = { .paths = &paths, .reply = reply };
	ARRAY_OF(uint32_t) merged = { 0 };
	struct chains_header header;

	reply_take(reply, &header, sizeof(header));
	if (header.sought_row != NO_ROW && header.sought_row >= paths.rows.count)
		refuse_reply(reply->process);
	paths.sought_row = header.sought_row;
	for (size_t i = 0; i < header.step_count; i++) {
		struct step step;

		reply_take(reply, &step, sizeof(step));
		if (step.parent != NO_STEP && step.parent >= i)
			refuse_reply(reply->process);

		uint32_t index = step.parent == NO_STEP ?
					 merge_root(&merger, i) :
					 merge_step(&merger, &step, merged.items[step.parent]);

		if (index == NO_STEP || !array_append(merged, index))
			errx(EXIT_FAILURE, "no memory for the paths");
	}
	array_free(merged);
	return paths;
}

void paths_free(struct paths *paths)
{
	named_rows_free(&paths->rows);
	chains_free(&paths->chains);
	symbols_close(paths->symbols);
}
