/* SPDX-License-Identifier: MIT */
/* The HTML page, and the bounded sample of spans that it shows. */
#pragma once
#include "summary.h"

void page_add(const struct span *span);
void page_write(FILE *out, const struct summary *summary);
