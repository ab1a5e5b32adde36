/* SPDX-License-Identifier: MIT */
/* Drives the event layer as a collector would, with known figures. */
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
