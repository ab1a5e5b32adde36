/* SPDX-License-Identifier: MIT */
/* The HTML page, and the bounded sample of spans that it shows. */
#pragma once
#include "summary.h"

enum { MAX_KEPT_SPANS = 10000 };

void page_add(const struct span *span);
void page_write(FILE *out, const struct summary *summary);
