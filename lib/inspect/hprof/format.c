// SPDX-License-Identifier: MIT
#include "inspect/hprof/format.h"

#include <time.h>

enum { RECORD_HEAD = 9, LENGTH_SIZE = 4 };

int hprof_open(struct hprof_file *file, int fd)
{
	static const char magic[] = "JAVA PROFILE 1.0.2";
	struct timespec now;

	file->segment_size = NULL;
	if (output_open(&file->output, fd))
		return -1;
	clock_gettime(CLOCK_REALTIME, &now);
	output_bytes(&file->output, magic, sizeof(magic));
	hprof_put(file, ID_SIZE, 4);
	hprof_put(file, (now.tv_sec * NS_PER_SECOND + now.tv_nsec) / NS_PER_MS, 8);

	/* Its number, its thread and its count of frames. */
	hprof_begin_record(file, RECORD_STACK_TRACE, 12);
	hprof_put(file, EMPTY_TRACE, 4);
	hprof_put(file, 0, 8);
	return 0;
}

static void end_segment(struct hprof_file *file)
{
	if (!file->segment_size)
		return;

	const char *end = file->output.buffer + file->output.used;
	uint32_t size = __builtin_bswap32(end - file->segment_size - LENGTH_SIZE);

	memcpy(file->segment_size, &size, LENGTH_SIZE);
	file->segment_size = NULL;
}

void hprof_begin_record(struct hprof_file *file, enum record_tag tag, size_t size)
{
	ASSERT(size <= INT32_MAX);
	hprof_put(file, tag, 1);
	hprof_put(file, 0, 4); /* microseconds since the header's time */
	hprof_put(file, size, LENGTH_SIZE);
}

/* Entries share a segment while they fit in the buffer. A larger one is a segment by itself. */
void hprof_begin_entry(struct hprof_file *file, enum entry_tag tag, size_t size)
{
	struct output *output = &file->output;

	if (!file->segment_size || 1 + size > OUTPUT_BUFFER_SIZE - output->used) {
		end_segment(file);
		output_flush(output);
		hprof_begin_record(file, RECORD_SEGMENT, 1 + size);
		if (RECORD_HEAD + 1 + size <= OUTPUT_BUFFER_SIZE)
			file->segment_size = output->buffer + output->used - LENGTH_SIZE;
	}
	hprof_put(file, tag, 1);
}

void hprof_text(struct hprof_file *file, uint64_t id, const char *text)
{
	hprof_begin_record(file, RECORD_TEXT, ID_SIZE + strlen(text));
	hprof_put_id(file, id);
	output_bytes(&file->output, text, strlen(text));
}

int hprof_close(struct hprof_file *file)
{
	end_segment(file);
	hprof_begin_record(file, RECORD_END, 0);
	return output_close(&file->output);
}
