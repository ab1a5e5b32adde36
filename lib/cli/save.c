// SPDX-License-Identifier: MIT
#include "cli/save.h"

#include "cli/endings.h"
#include "os/new_file.h"

#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct new_file file;

static void remove_part(void)
{
	if (file.is_named)
		unlink(file.hidden_path);
}

static void remove_part_and_end(int number)
{
	remove_part();
	signal(number, SIG_DFL);
	raise(number);
}

FILE *save_begin(const char *path)
{
	FILE *stream = stdout;

	/* The write then fails, and says why. */
	signal(SIGXFSZ, SIG_IGN);
	if (strcmp(path, "-") != 0) {
		if (new_file_open(&file, path) != 0)
			errx(EXIT_FAILURE, "%s", last_failure());
		atexit(remove_part);
		handle_endings(remove_part_and_end);
		if (!(stream = fdopen(file.descriptor.number, "w")))
			err(EXIT_FAILURE, "cannot write");
	}
	if (isatty(fileno(stream)))
		errx(EXIT_FAILURE, "the output is binary, and not for a terminal");
	return stream;
}

bool save_end(FILE *stream)
{
	if (fflush(stream) != 0 || ferror(stream))
		err(EXIT_FAILURE, "cannot write");
	if (new_file_commit(&file) != 0)
		errx(EXIT_FAILURE, "%s", last_failure());
	return file.path;
}
