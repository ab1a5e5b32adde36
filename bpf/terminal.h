/* SPDX-License-Identifier: MIT */
/* The report for people: a line for each span, and a summary. */
#pragma once
#include "summary.h"

void print_span(FILE *out, const struct span *span);
void print_summary(FILE *out, const struct summary *summary);
/* On stderr: a pause that is still under way, or in which its process ended. */
void complain_of_pause(const struct pause *pause);
