// SPDX-License-Identifier: MIT
#include "support/text.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

void assert_holds(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("no \"%s\" in:\n%s", part, text);
}
