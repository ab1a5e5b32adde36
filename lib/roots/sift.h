/* SPDX-License-Identifier: MIT */
/*
 * Only the pausing thread reports roots, but of a large table few words concern a visitor. So the
 * workers read such pages first, and pick the lines that the visitor must see.
 */
#pragma once
#include "roots/roots.h"

/* Within roots_scan. Returns false if the caller must report the page's words itself. */
bool sift_later(uintptr_t page, struct root_visitor *visitor);
/* Reports those pages. */
void sift_finish(struct root_visitor *visitor);
