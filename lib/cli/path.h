/* SPDX-License-Identifier: MIT */
/* The parts of `pagegc path`: reading a process's reference chains, and printing the commonest. */
#pragma once
#include "cli/reply.h"
#include "cli/symbols.h"
#include "inspect/chains.h"

/* Every index in it has been checked. */
struct paths {
	struct named_rows rows;
	uint32_t sought_row; /* or NO_ROW */
	struct chains chains; /* in which each static variable is one root */
	struct symbols *symbols;
};

struct paths paths_read(struct reply *reply);
void paths_free(struct paths *paths);

/* Up to `most` roots, and as many paths from each. */
void paths_print(const struct paths *paths, size_t most);
