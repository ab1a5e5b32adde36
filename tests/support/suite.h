/* SPDX-License-Identifier: MIT */
/* Runs a suite, or the part of it that SUITE_COLLECTOR and SUITE_CASES in the environment pick. */
#pragma once
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define run_suite(cases) run_cases(cases, sizeof(cases) / sizeof(*(cases)))
int run_cases(const struct CMUnitTest *cases, size_t count);

/* One cycle follows the other, and each moves every old object that can move. */
#define RESTLESS_Z "collector=z,workers=2,marking-trigger=1,relocation-limit=100"

/* One cycle follows the other. */
#define RESTLESS_STICKY "collector=sticky,workers=3,concurrent-workers=2,marking-trigger=1"

/* The same, and no young collection, whitening or sweep that can go on ends in its first pause. */
#define OVERLAPPING_STICKY (RESTLESS_STICKY ",concurrent-young=always")

/* The options for each collector that is picked, up to a NULL. */
extern const char *each_collector[];

/* The number in that variable of the environment, if it is set. */
uint64_t suite_setting(const char *name, uint64_t otherwise);

/* Whether to make a run with these options. A case that makes none of its runs is skipped. */
bool suite_wants(const char *options);
