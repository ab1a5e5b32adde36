/* SPDX-License-Identifier: MIT */
/* What every part of pagegc-trace uses. */
#pragma once
#include "records.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>
#include <time.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

enum { EVERY_PROCESS = -1 };

/* What may have happened unseen. A set of them has a bit for each. */
enum blind_spot { BLIND_TO_JVM, BLIND_TO_ZGC_STALLS, BLIND_TO_FAULTS, BLIND_SPOT_COUNT };

/* Declares the bytes of a file, named from the top of the tree, as `name` up to `name_end`. */
#define EMBED(name, path)                                                                   \
	__asm__(".pushsection .rodata\n.balign 8\n" #name ":\n.incbin \"" path "\"\n" #name \
		"_end:\n"                                                                   \
		".popsection");                                                             \
	extern const char(name)[], name##_end[]

static inline uint64_t clock_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

static inline uint64_t now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

static inline uint64_t length_of(const struct span *span)
{
	return span->end - span->begin;
}

/* NULL unless the span starts a pause. */
static inline const struct pause *pause_of(const struct span *span)
{
	return span->type == RECORD_PAUSE ? (const struct pause *)span : NULL;
}

/* NULL unless the span starts a request. */
static inline const struct request *request_of(const struct span *span)
{
	return span->type == RECORD_REQUEST ? (const struct request *)span : NULL;
}

/* Of one thread, while the others run. */
static inline bool is_wait(const struct span *span)
{
	return span->type == RECORD_STALL || span->type == RECORD_BARRIER_WAIT;
}

/* The length that is reported. A wait's leaves out pauses, which are reported themselves. */
static inline uint64_t own_length(const struct span *span)
{
	return length_of(span) - (is_wait(span) ? span->paused : 0);
}

static inline size_t record_size(const struct span *span)
{
	const struct pause *pause = pause_of(span);

	if (pause)
		return offsetof(struct pause, phases) + pause->phase_count * sizeof(struct phase);
	return request_of(span) ? sizeof(struct request) : sizeof(*span);
}

static inline uint64_t phase_length(const struct pause *pause, const struct phase *phase)
{
	return (phase->end ? phase->end : pause->span.end) - phase->begin;
}

static inline const char *collector_of(const struct pause *pause)
{
	return pause->span.runtime == RUNTIME_HOTSPOT ? "hotspot" : pause->collector;
}
