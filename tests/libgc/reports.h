/* SPDX-License-Identifier: MIT */
/* Reading what the library prints, while a case goes on. */
#pragma once
#include "libgc/cases.h"

/* What goes to stderr between these two is the report. */
void begin_report(void);
void end_report(void);
/* The same around one explicit collection. */
void collect_and_report(void);

const char *last_report(void);
/* How often the report has this text. */
__attribute__((format(printf, 1, 2))) size_t reported(const char *format, ...);
