// SPDX-License-Identifier: MIT
#include "event/log_file.h"

#include "base/options.h"
#include "os/descriptor.h"
#include "os/path.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* 0 if the log goes to a path. */
static int standard_stream;
static struct path_pattern pattern;
static char path[PATH_MAX];
static struct descriptor file;

/* A failure leaves the open file in use: the program may have given up the right to open it. */
static bool reopen(void)
{
	const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
	struct descriptor fresh;

	if (!descriptor_adopt(&fresh, open(path, flags, 0666)))
		return false;
	/* O_NONBLOCK was for opening a FIFO. Writes are to wait. */
	fcntl(fresh.number, F_SETFL, O_APPEND);
	if (file.number != fresh.number)
		descriptor_close(&file);
	file = fresh;
	return true;
}

static bool waits_for_reader(void)
{
	struct stat status;

	return errno == ENXIO && stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

int log_file_open(void)
{
	descriptor_close(&file);
	standard_stream = !strcasecmp(options.log, "stderr") ? STDERR_FILENO :
			  !strcasecmp(options.log, "stdout") ? STDOUT_FILENO :
							       0;
	if (standard_stream)
		return 0;
	if (path_pattern_init(&pattern, options.log) && path_pattern_expand(&pattern, path) &&
	    (reopen() || waits_for_reader()))
		return 0;
	return fail(errno, "option log: cannot open \"%.200s\": %s", options.log, strerror(errno));
}

void log_file_fork_child(void)
{
	char own_path[PATH_MAX];

	if (standard_stream || (path_pattern_expand(&pattern, own_path) && !strcmp(own_path, path)))
		return;
	/* It is opened for the first line, so a child that only calls exec leaves no file. */
	descriptor_close(&file);
	memcpy(path, own_path, sizeof(path));
}

enum { ROTATED_PATH_SIZE = PATH_MAX + 24 };

static const char *rotated_path(char to[ROTATED_PATH_SIZE], size_t age)
{
	if (!age)
		return path;
	snprintf(to, ROTATED_PATH_SIZE, "%s.%zu", path, age);
	return to;
}

/* Only the files before the first gap move, so a rotation that keeps failing costs one at most. */
static void rotate(void)
{
	char from[ROTATED_PATH_SIZE], to[ROTATED_PATH_SIZE];
	size_t age = 1;

	while (age < options.log_files && access(rotated_path(to, age), F_OK) == 0)
		age++;
	for (; age; age--)
		if (rename(rotated_path(from, age - 1), rotated_path(to, age)) != 0)
			return;
	reopen();
}

int log_file_prepare(size_t length)
{
	struct stat status;

	if (standard_stream)
		return standard_stream;
	if (!descriptor_is_ours(&file))
		file = (struct descriptor){ 0 };
	/* Another process that shares the log may have rotated it, or logrotate. */
	if (!file.number || stat(path, &status) != 0 || !descriptor_is_file(&file, &status))
		reopen();
	if (!file.number)
		return -1;
	/* By lstat, so that a link such as /dev/stdout is never renamed. */
	if (options.log_files && lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
	    descriptor_is_file(&file, &status) && status.st_size + length > options.log_file_size)
		rotate();
	return file.number;
}
