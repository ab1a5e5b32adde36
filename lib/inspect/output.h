/* SPDX-License-Identifier: MIT */
/* Buffered writing for a snapshot's job. After an error it drops all, as output_close says. */
#pragma once
#include "base/base.h"

#include <string.h>

#define OUTPUT_BUFFER_SIZE MIB

struct output {
	int fd, error;
	char *buffer;
	size_t used;
};

/* Makes `fd` non-blocking. Returns 0, or -1 through fail(), as output_close does. */
int output_open(struct output *output, int fd);
int output_close(struct output *output);
/* It gives up on a pipe whose reader takes nothing for a minute. */
void output_flush(struct output *output);
void output_bytes(struct output *output, const void *bytes, size_t size);

/* The next so many bytes, up to the buffer's size, for the caller to fill. */
static inline char *output_take(struct output *output, size_t size)
{
	if (unlikely(size > OUTPUT_BUFFER_SIZE - output->used))
		output_flush(output);
	output->used += size;
	return output->buffer + output->used - size;
}
