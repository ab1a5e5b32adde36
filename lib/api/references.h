/* SPDX-License-Identifier: MIT */
#pragma once
#include "weak/references.h"

/* Makes a reference like `model`, after checking its fields. Returns NULL through fail(). */
struct pgc_ref *reference_new(const char *call, const struct pgc_ref *model);
/* The same without allocating, in a new object of TYPE_REF. Returns 0, or -1 through fail(). */
int reference_fill(const char *call, struct pgc_ref *ref, const struct pgc_ref *model);
