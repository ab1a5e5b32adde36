/* SPDX-License-Identifier: MIT */
/*
 * The old objects that inferred pointers hold, in a marking. They wait until all that is plainly
 * reachable has been marked. Then they are kept, unless they head a dead chain.
 *
 * An entry that has left a linked queue still points to the next, and so through all later ones to
 * the live entries. Each pause infers dozens of false pointers, and one that hits such an entry
 * would keep all that the queue has held since. A dead chain is such a long path of otherwise
 * unreachable objects, which ends at a live object of a kind that is on it. Once those chains take
 * much memory, and more than at an earlier marking, their kinds are known to grow. From then on an
 * object is let go if only an inferred pointer holds it, and a long path leads on to such a kind.
 */
#pragma once
#include "heap/model.h"

/* So many objects have been let go. */
extern size_t dead_chain_heads;

/* Forgets those that wait. A full collection has time to search in any case. */
void inferred_begin(bool is_full);
/* For the thread that scans the roots. Without memory it returns false: keep the object now. */
bool inferred_wait(uintptr_t object);
/* In a pause. Returns whether it has kept any; the caller then traces on. */
bool inferred_keep(bool (*is_unreached)(uintptr_t object), object_visitor *keep, void *argument);
