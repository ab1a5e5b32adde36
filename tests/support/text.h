/* SPDX-License-Identifier: MIT */
/* Scratch files, and checks of the text in them. */
#pragma once
#include "support/child.h"

/* A cmocka setup and teardown that run a case in an empty directory. */
int enter_scratch_directory(void **state);
int leave_scratch_directory(void **state);
#define scratch_test(test) \
	cmocka_unit_test_setup_teardown(test, enter_scratch_directory, leave_scratch_directory)

/* The text lasts until the next call of either. A missing file is empty. */
const char *file_text(const char *path);
const char *text_until_end(int descriptor);
void write_text(const char *path, const char *text);

size_t count_of(const char *part, const char *text);
/* Each line matches its extended regular expression whole. The patterns end in NULL. */
void assert_lines(const char *text, const char *const patterns[]);
void assert_every_line(const char *text, const char *pattern);

void assert_holds(const char *text, const char *part);
