/* SPDX-License-Identifier: MIT */
/*
 * The paths of `pagegc path`, as a tree of reference chains. A step stands for all objects of one
 * row whose shortest paths come through the steps above it. So its size follows the variety of the
 * paths, and not the number of objects. The process builds one, and the command merges its roots.
 */
#pragma once
#include <pagegc/inspect.h>

#include "os/array.h"
#include "os/numbering.h"

enum { MAX_OFFSETS = 3, MAX_CHAIN_DEPTH = 64 };

/* A set of ways in which objects hold others. */
struct links {
	uint16_t kinds; /* a bit for each pgc_link */
	uint16_t offset_count; /* above MAX_OFFSETS if they are many, or unknown */
	uint32_t offsets[MAX_OFFSETS]; /* ascending */
};

#define NO_STEP UINT32_MAX
#define NO_ROW UINT32_MAX

struct step {
	uint64_t objects, bytes;
	uint32_t parent; /* an earlier step; NO_STEP if this is a root, and has no objects */
	uint32_t row; /* or the root's number */
	struct links from_parent, from_itself; /* the latter as in a list or a tree */
	uint32_t loop_row; /* of a later step that leads back here, or NO_ROW */
	uint32_t follows_gap; /* its parent is a root, and the steps between are left out */
	uint32_t root, depth; /* the step at the top, and how far that is */
};

/* Words that count as one root. */
struct root_group {
	uint32_t kind;
	uint16_t is_inferred, is_past_end;
	uint64_t thread, owner, address; /* of the first, as in struct pgc_root */
	uint64_t words;
	uint64_t first_row; /* of the first one's object */
};

/* All zero is empty. */
struct chains {
	ARRAY_OF(struct step) steps;
	ARRAY_OF(struct root_group) roots;
	/* The step of each root's key, and of each step's children. */
	struct numbering keys;
	ARRAY_OF(uint32_t) step_by_number;
};

/*
 * These three return NO_STEP if there is no memory. The first adds the words to a group, and
 * returns its step. `which` is an address or a number that tells the groups of one kind apart.
 */
uint32_t chains_add_root(struct chains *chains, uint64_t which, const struct root_group *words);
uint32_t chains_child(struct chains *chains, uint32_t parent, uint32_t row, bool follows_gap);
/*
 * The step for an object of this row that one at `holder` holds. That is no child if the path has
 * come round a loop, or if the tree has reached its limits. Past those, only a sought object
 * keeps its holder's step above it.
 */
uint32_t chains_next(struct chains *chains, uint32_t holder, uint32_t row, bool is_sought);
void chains_free(struct chains *chains);

void links_add(struct links *links, enum pgc_link kind, size_t offset);
void links_merge(struct links *into, const struct links *from);

/* After the rows, the process sends this, and then its steps. A root's group follows its step. */
struct chains_header {
	uint64_t sought_row; /* NO_ROW if none has the name */
	uint64_t step_count;
};

/* The job of QUERY_PATHS, for the rows with this name. */
int chains_write(int fd, void *name);
