/* SPDX-License-Identifier: MIT */
#pragma once
#include "roots/roots.h"

/*
 * A root_source for an evacuation: the words of untyped objects that lie on dirty cards. What they
 * point into cannot move, which must be known before anything is copied.
 */
bool ambiguous_dirty_words(struct root_visitor *visitor);
