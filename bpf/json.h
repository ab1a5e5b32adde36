/* SPDX-License-Identifier: MIT */
/* A trace in Chrome's format, written as it goes. It is also the data of the HTML page. */
#pragma once
#include "summary.h"

void json_begin(FILE *out);
/* Names the span's process and its tracks. */
void json_introduce(FILE *out, const struct span *span);
void json_add(FILE *out, const struct span *span);
void json_end(FILE *out, const struct summary *summary);
