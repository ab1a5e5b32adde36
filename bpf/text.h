/* SPDX-License-Identifier: MIT */
/* Names and numbers as text. Results come by value: printf("%s", duration(ns).text). */
#pragma once
#include "common.h"

#include <stdio.h>

struct text {
	char text[8 * NAME_SIZE + 32];
};

/* Call it first. */
void text_init(void);

/* Bytes that could steer a terminal, or that are not UTF-8, become \xNN. Long names are cut. */
struct text printable(const char *name);
/* A quoted string that is also safe inside an HTML script element. */
void put_json_string(FILE *out, const char *name);

struct text duration(uint64_t ns);
struct text byte_size(uint64_t bytes);
/* A time of the monotonic clock as local time, in the form of the GC log's. */
struct text wall_time(uint64_t ns);
/* "java[4242]" */
struct text process_label(const struct span *span);

/* "Pause Young (Allocation Failure)" */
struct text title_of(const struct span *span);
/* The span's own name, or else that of its type. */
const char *name_of(const struct span *span);

/* Ends the tracer if there is no memory. The result is zeroed. */
void *allocate(size_t size);

/* A line on stderr. Returns -1. */
__attribute__((format(printf, 1, 2))) int complain(const char *format, ...);
