/* SPDX-License-Identifier: MIT */
/*
 * The heap as a graph, for either object model and either interface. It is read in a pause or in a
 * snapshot, at any step of a cycle. Each address that it gives is the start of an object.
 */
#pragma once
#include "heap/walk.h"
#include "trace/links.h"

typedef void held_object_visitor(uintptr_t object, struct pgc_root root, void *argument);

/* The variables that lead to the handles, and to the default loader's slots; see api/objects.h. */
void graph_init(void **const *handle_chunks, void **const *loader_slots);

/* NULL if the object is none. */
const struct pgc_ref *graph_reference(uintptr_t object);

/* The strong links: slots, a loader, a finalizer that is due. An untyped word may make several. */
void graph_each_link(uintptr_t object, link_visitor *visit, void *argument);
/* What the roots hold: first the handles and the loader's slots. An object may come many times. */
void graph_each_root(held_object_visitor *visit, void *argument);
/* During such a visit: whether the word points just past the object, as to its neighbour. */
bool graph_root_is_past_end(void);
/* The arrays in which the library keeps those two. A path through one would tell a user nothing. */
void graph_each_root_array(object_visitor *visit, void *argument);
