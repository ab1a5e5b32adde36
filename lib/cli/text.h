/* SPDX-License-Identifier: MIT */
/* Strings that last until the command ends, which it does if there is no memory for one. */
#pragma once
#include <stdbool.h>

__attribute__((format(printf, 1, 2))) char *text_of(const char *format, ...);
/*
 * A copy with '?' for each byte that is not UTF-8, and for each control character unless kept.
 * LC_CTYPE must be a locale of UTF-8.
 */
char *clean_text(const char *text, bool keeps_controls);
