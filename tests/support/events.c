// SPDX-License-Identifier: MIT
#include "support/events.h"

#include <pagegc.h>

#include "base/options.h"
#include "os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

const struct heap_usage usage_before = {
	205 * MIB,
	256 * MIB,
	5,
	{ { "Eden", SPACE_EDEN, 80 * MIB, 80 * MIB },
	  { "S0", SPACE_SURVIVOR_0, 5 * MIB, 10 * MIB },
	  { "S1", SPACE_SURVIVOR_1, 0, 10 * MIB },
	  { "Old", SPACE_OLD, 120 * MIB, 156 * MIB },
	  { "Metaspace", SPACE_META, 16 * KIB, 64 * KIB } },
};

const struct heap_usage usage_after = {
	136 * MIB,
	256 * MIB,
	5,
	{ { "Eden", SPACE_EDEN, 0, 80 * MIB },
	  { "S0", SPACE_SURVIVOR_0, 0, 10 * MIB },
	  { "S1", SPACE_SURVIVOR_1, 6 * MIB, 10 * MIB },
	  { "Old", SPACE_OLD, 130 * MIB, 156 * MIB },
	  { "Metaspace", SPACE_META, 16 * KIB, 64 * KIB } },
};

int try_events(const char *settings)
{
	static const struct heap_description description = { "parallel", "uffd",  16 * MIB,
							     GIB,	 2 * MIB, 4 };

	options_reset(&options);
	if (options_parse(&options, settings) != 0 || event_init() != 0)
		return -1;
	event_heap_ready(&description, &usage_before);
	return 0;
}

void start_events(const char *settings)
{
	CHECK(try_events(settings) == 0);
}

void report_pause(enum pause_kind kind, const char *name, const char *cause)
{
	event_pause_begin(kind, name, cause);
	event_world_stopped(0, &usage_before);
	event_resuming(&usage_after);
	event_pause_end();
}

void report_young_pause(void)
{
	report_pause(PAUSE_YOUNG, "Pause Young", "Allocation Failure");
}

uint64_t dropped_lines(void)
{
	struct pgc_stats stats;

	CHECK(pgc_get_stats(&stats) == 0);
	return stats.log_lines_dropped;
}

void skip_in_guest(void)
{
	if (in_guest()) {
		print_message("this does not depend on the kernel; the host runs it\n");
		skip();
	}
}

int enter_scratch_directory(void **state)
{
	char path[] = "/tmp/pagegc-test-XXXXXX";

	if (!mkdtemp(path))
		return -1;
	*state = strdup(path);
	return chdir(path);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

int leave_scratch_directory(void **state)
{
	int result = chdir("/") | nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);

	free(*state);
	return result;
}

const char *text_until_end(int descriptor)
{
	static char *text;
	static size_t room;
	size_t length = 0;

	for (ssize_t got = 1; got > 0; length += got > 0 ? got : 0) {
		if (length + 1 >= room) {
			room = 2 * room + 4096;

			char *larger = realloc(text, room);

			CHECK(larger);
			text = larger;
		}
		got = TEMP_FAILURE_RETRY(read(descriptor, text + length, room - length - 1));
	}
	text[length] = '\0';
	CHECK(strlen(text) == length);
	close(descriptor);
	return text;
}

const char *file_text(const char *path)
{
	return text_until_end(open(path, O_RDONLY));
}

void write_text(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");

	CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

size_t count_of(const char *part, const char *text)
{
	size_t count = 0;

	for (; (text = strstr(text, part)); text++)
		count++;
	return count;
}

/* Returns the text after those lines. */
static const char *match_lines(const char *text, const char *pattern, size_t count)
{
	char whole[512], line[2048];
	regex_t regex;

	snprintf(whole, sizeof(whole), "^(%s)$", pattern);
	assert_int_equal(regcomp(&regex, whole, REG_EXTENDED | REG_NOSUB), 0);
	while (count--) {
		size_t length = strchrnul(text, '\n') - text;

		snprintf(line, sizeof(line), "%.*s", (int)length, text);
		if (!text[length] || regexec(&regex, line, 0, NULL, 0) != 0)
			fail_msg("\"%s\" is no line like %s", line, pattern);
		text += length + 1;
	}
	regfree(&regex);
	return text;
}

void assert_lines(const char *text, const char *const patterns[])
{
	for (; *patterns; patterns++)
		text = match_lines(text, *patterns, 1);
	assert_string_equal(text, "");
}

void assert_every_line(const char *text, const char *pattern)
{
	assert_string_equal(match_lines(text, pattern, count_of("\n", text)), "");
}

/* To a deadline: the time that nanosleep has left need not shrink while pauses interrupt it. */
void sleep_ms(unsigned int ms)
{
	uint64_t ns = os_now_ns() + ms * NS_PER_MS;
	struct timespec deadline = { ns / NS_PER_SECOND, ns % NS_PER_SECOND };

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == EINTR)
		;
}
