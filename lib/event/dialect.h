/* SPDX-License-Identifier: MIT */
/*
 * What the readers of HotSpot's logs need. They know a fixed set of names for each of its
 * collectors, and drop a pause that has another name, or an underscore in its cause. See
 * docs/reference/log.md.
 */
#pragma once
#include "base/base.h"

enum log_dialect {
	DIALECT_OF_TITLE, /* readers tell it from the collector's title */
	DIALECT_CMS, /* the same, and a concurrent phase is over only with a line of CPU time */
	DIALECT_G1, /* for young pauses amid cycles, which they know only of G1 */
};

/* The name of a pause, cause or cycle as the option log-names wants it. It may be NULL. */
const char *dialect_name(const char *name);
/* Whether readers take a pause of that name for a part of the running cycle, or else not at all. */
bool dialect_allows_in_cycle(const char *name);
