/* SPDX-License-Identifier: MIT */
/*
 * Lines in HotSpot's unified format. Any thread may add one at any time: it is queued without a
 * lock or malloc, or dropped and counted if the queue is full. A thread of the log's writes them.
 */
#pragma once
#include "base/base.h"

#include <inttypes.h>
#include <stdarg.h>

/* Each shows what the one before it does, and more. */
enum log_detail { LOG_OFF, LOG_BASIC, LOG_PHASES, LOG_ALL };

/* Longer lines are cut. */
enum { LOG_LINE_SIZE = 1024 };

#define LOG_NO_ID UINT64_MAX

/* Prints nanoseconds as "3.464ms". */
#define MS_FORMAT "%" PRIu64 ".%03" PRIu64 "ms"
#define MS(ns) (ns) / NS_PER_MS, (ns) / NS_PER_US % 1000

/* What precedes a line's text. */
struct log_label {
	uint64_t time_ns;
	const char *level, *tags;
	uint64_t id; /* of the collection */
};

/* Follows `options`, in place of any earlier log. Returns 0, or -1 through fail(). */
int log_start(uint64_t start_ns);
void log_fork_child(void);

bool log_shows(enum log_detail detail);

/* Only if log_shows() something. The line may stay in the queue until the next log_send. */
__attribute__((format(printf, 2, 3))) void log_add(struct log_label label, const char *format, ...);
__attribute__((format(printf, 2, 0))) void log_vadd(struct log_label label, const char *format,
						    va_list arguments);
void log_send(void);
