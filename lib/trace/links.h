/* SPDX-License-Identifier: MIT */
/* What an object points to, for either object model and either interface. It marks nothing. */
#pragma once
#include <pagegc/inspect.h>

#include "heap/model.h"
#include "trace/binding.h"

/* Of a link that a mark procedure has reported. It fits a struct visit. */
#define LINK_NO_OFFSET (((size_t)1 << 56) - 1)

struct link {
	uintptr_t target;
	size_t offset; /* of the word */
	enum pgc_link kind;
};

typedef void link_visitor(struct link link, void *argument);

/* Under libgc's interface an object has a kind, and no header stands for it. */
static inline bool has_kinds(void)
{
	return binding->scan_cell;
}

/* The object that a slot with this value holds, or 0. */
uintptr_t object_in_slot(uintptr_t value);
/* Whether its words may be anything, and hold what they point into. */
bool is_untyped_object(uintptr_t object);
bool object_has_links(uintptr_t object);
bool has_mark_procedure(uintptr_t object);

/* Each target is the start of an object. An untyped word may make several links. */
void each_link_of(uintptr_t object, link_visitor *visit, void *argument);
