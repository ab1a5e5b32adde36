/* SPDX-License-Identifier: MIT */
/* Drives the event layer as a collector would, with known figures, and reads what came of it. */
#pragma once
#include "support/child.h"

#include "event/event.h"

/* 205M and 136M of 256M, in eden, two survivor spaces, old space and metaspace. */
extern const struct heap_usage usage_before, usage_after;

/* For a child that has no heap. */
int try_events(const char *settings);
void start_events(const char *settings);
void report_pause(enum pause_kind kind, const char *name, const char *cause);
void report_young_pause(void);
uint64_t dropped_lines(void);

/* Emulation is too slow to repeat what no kernel can change. */
void skip_in_guest(void);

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

void sleep_ms(unsigned int ms);
