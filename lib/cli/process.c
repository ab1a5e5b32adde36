// SPDX-License-Identifier: MIT
#include "cli/process.h"

#include "cli/arguments.h"

#include <ctype.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct process process_open_id(pid_t id)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d", id);

	struct process process = { id, open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) };

	if (process.directory >= 0)
		return process;
	if (errno == ENOENT)
		errx(EXIT_FAILURE, "there is no process %d", id);
	err(EXIT_FAILURE, "cannot open %s", path);
}

struct process process_open(const char *word)
{
	return process_open_id(parse_count("PID", word));
}

FILE *open_stream_at(int directory, const char *path)
{
	int file = openat(directory, path, O_RDONLY | O_CLOEXEC);

	return file < 0 ? NULL : fdopen(file, "r");
}

DIR *open_listing_at(int directory, const char *path)
{
	int file = openat(directory, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return file < 0 ? NULL : fdopendir(file);
}

int next_number(DIR *listing)
{
	for (struct dirent *entry; (entry = readdir(listing));)
		if (isdigit((unsigned char)entry->d_name[0]))
			return (int)strtol(entry->d_name, NULL, 10);
	return -1;
}

bool process_read_thread(const struct process *process, pid_t thread, struct thread_status *status)
{
	char path[32], *line = NULL;
	size_t size = 0;

	snprintf(path, sizeof(path), "task/%d/status", thread);

	FILE *file = open_stream_at(process->directory, path);

	if (!file && errno != ENOENT && errno != ESRCH)
		err(EXIT_FAILURE, "cannot look at process %d", process->id);
	if (!file)
		return false;
	*status = (struct thread_status){ 0 };
	while (getline(&line, &size, file) > 0) {
		sscanf(line, "State: %c", &status->state);
		sscanf(line, "Tgid: %d", &status->process);
		sscanf(line, "SigPnd: %" SCNx64, &status->pending);
		sscanf(line, "SigBlk: %" SCNx64, &status->blocked);
		sscanf(line, "SigCgt: %" SCNx64, &status->caught);
		status->has_memory |= !strncmp(line, "VmSize:", strlen("VmSize:"));
	}
	free(line);
	fclose(file);
	return status->has_memory;
}

int process_open_thread(const struct process *process, struct thread_status *status)
{
	DIR *threads = open_listing_at(process->directory, "task");
	struct thread_status unused;
	int directory = -1;
	char name[16];

	if (!threads && errno != ENOENT && errno != ESRCH)
		err(EXIT_FAILURE, "cannot look at process %d", process->id);
	if (!threads)
		return -1;
	for (pid_t thread; directory < 0 && (thread = next_number(threads)) >= 0;)
		if (process_read_thread(process, thread, status ?: &unused)) {
			snprintf(name, sizeof(name), "%d", thread);
			directory =
				openat(dirfd(threads), name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		}
	closedir(threads);
	return directory;
}

int find_memfd(int thread_directory, const char *prefix, char rest[MEMFD_NAME_SIZE])
{
	DIR *descriptors = open_listing_at(thread_directory, "fd");
	char wanted[MEMFD_NAME_SIZE], name[16];
	int length = snprintf(wanted, sizeof(wanted), "/memfd:%s", prefix), number, error = ENOENT;

	if (!descriptors)
		return -1;
	while ((number = next_number(descriptors)) >= 0) {
		char target[MEMFD_NAME_SIZE] = "";

		snprintf(name, sizeof(name), "%d", number);
		if (readlinkat(dirfd(descriptors), name, target, sizeof(target) - 1) < 0 &&
		    errno == EACCES)
			error = EACCES;
		if (!strncmp(target, wanted, length)) {
			snprintf(rest, MEMFD_NAME_SIZE, "%s", target + length);
			break;
		}
	}
	closedir(descriptors);
	errno = error;
	return number;
}

int reopen_descriptor(int thread_directory, int number, int access)
{
	char path[32];

	snprintf(path, sizeof(path), "fd/%d", number);
	return openat(thread_directory, path, access | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}
