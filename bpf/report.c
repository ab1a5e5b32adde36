// SPDX-License-Identifier: MIT
#include "report.h"

#include "json.h"
#include "page.h"
#include "program.h"
#include "terminal.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

/* A pause that has lasted this long is reported before it ends. */
#define OVERDUE SECOND
/* A thread's wait gets a line only if it is this long. */
#define NOTABLE_WAIT MILLISECOND

static struct output {
	const char *name;
	FILE *file;
	int error; /* the first */
} lines, json, html;

static struct summary summary;
static uint64_t min_length, previous_watch, this_watch;

static bool share_a_file(const struct output *a, const struct output *b)
{
	struct stat first, second;

	return a->file && b->file && !fstat(fileno(a->file), &first) &&
	       !fstat(fileno(b->file), &second) && S_ISREG(first.st_mode) &&
	       first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static int open_output(struct output *output, const char *path)
{
	if (!path)
		return 0;
	*output = (struct output){ .name = path, .file = fopen(path, "we") };
	return output->file ? 0 : complain("cannot write %s: %m", printable(path).text);
}

int report_open(const struct arguments *arguments)
{
	lines = (struct output){ .name = "standard output", .file = stdout };
	if (open_output(&lines, arguments->output) || open_output(&json, arguments->json) ||
	    open_output(&html, arguments->html))
		return -1;
	if (share_a_file(&lines, &json) || share_a_file(&lines, &html) ||
	    share_a_file(&json, &html))
		return complain("each output needs a file of its own");
	/* Whole lines, because the command may write to the same place. */
	setvbuf(lines.file, NULL, _IOLBF, 0);
	if (json.file)
		json_begin(json.file);
	min_length = arguments->min_length;
	summary.slow_length = arguments->slow_length;
	summary.begin = now_ns();
	return 0;
}

/* Call it right after writing, while errno is that of the write. */
static void note_error(struct output *output)
{
	if (output->error || !ferror(output->file))
		return;
	output->error = errno ?: EIO;
	if (output != &lines || output->error != EPIPE)
		complain("cannot write %s: %m", printable(output->name).text);
}

static void flush(struct output *output)
{
	if (!output->file)
		return;
	fflush(output->file);
	note_error(output);
}

/* A JVM ends inside a safepoint, which its own log leaves out too. */
static bool is_jvm_shutdown(const struct pause *pause)
{
	return pause->span.runtime == RUNTIME_HOTSPOT && !pause->fatal_signal &&
	       (!*pause->span.name || !strcmp(pause->span.name, "Exit"));
}

static bool deserves_a_line(const struct span *span)
{
	return request_of(span) ||
	       own_length(span) >= MAX(min_length, is_wait(span) ? NOTABLE_WAIT : 0);
}

void report_record(const struct span *span)
{
	const struct pause *pause = pause_of(span);

	if (pause && pause->unfinished) {
		if (is_jvm_shutdown(pause))
			return;
		complain_of_pause(pause);
	} else {
		if (summary_add(&summary, span) && json.file)
			json_introduce(json.file, span);
		if (span->type == RECORD_EXIT || (request_of(span) && !is_slow(&summary, span)))
			return;
		if (deserves_a_line(span))
			print_span(lines.file, span);
		note_error(&lines);
	}
	if (json.file) {
		json_add(json.file, span);
		note_error(&json);
	}
	if (html.file)
		page_add(span);
}

static void report_if_newly_overdue(const struct pause *pause)
{
	uint64_t due = pause->span.begin + MAX(OVERDUE, min_length);

	if (due > previous_watch && due <= this_watch)
		complain_of_pause(pause);
}

static void count_losses(void)
{
	static const char *const causes[] = {
		[COUNTER_RING_FULL] =
			"the tracer or its output fell behind, or --buffer is too small",
		[COUNTER_NO_PROCESS_ENTRY] = "too many processes are collecting at once",
		[COUNTER_NO_THREAD_ENTRY] = "the kernel gave no storage for a thread's figures",
		[COUNTER_END_UNSEEN] = "a pause ended while no probe was attached",
	};
	static uint64_t reported[ARRAY_SIZE(causes)];

	for (enum counter cause = 0; cause < ARRAY_SIZE(causes); cause++) {
		uint64_t lost = program_counter(cause);

		if (lost <= reported[cause])
			continue;
		complain("lost %" PRIu64 " events: %s", lost - reported[cause], causes[cause]);
		summary.lost += lost - reported[cause];
		reported[cause] = lost;
	}
	summary.missed = program_counter(COUNTER_MISSED);
}

bool report_update(void)
{
	if (now_ns() - this_watch >= OVERDUE / 2) {
		previous_watch = this_watch;
		this_watch = now_ns();
		program_for_each_open_pause(report_if_newly_overdue);
		count_losses();
		flush(&json);
	}
	return lines.error != EPIPE;
}

int report_close(unsigned int blind_spots)
{
	summary.blind_spots = blind_spots;
	summary.unended_requests = program_counter(COUNTER_UNENDED_REQUESTS);
	summary.unbegun_requests = program_counter(COUNTER_UNBEGUN_REQUESTS);
	count_losses();
	summary_finish(&summary);
	if (json.file)
		json_end(json.file, &summary);
	flush(&json);
	if (html.file)
		page_write(html.file, &summary);
	flush(&html);
	print_summary(lines.file, &summary);
	flush(&lines);
	return json.error || html.error || (lines.error && lines.error != EPIPE) ? -1 : 0;
}
