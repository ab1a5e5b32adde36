// SPDX-License-Identifier: MIT
/* Finds a process's counters among its descriptors. Nothing in them is trusted. */
#include "cli/stat.h"
#include "os/os.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_LIMIT_NS NS_PER_SECOND

int stat_open_process(pid_t process)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d", process);

	int directory = open(path, O_RDONLY | O_DIRECTORY);

	if (directory >= 0)
		return directory;
	if (errno == ENOENT)
		errx(EXIT_FAILURE, "there is no process %d", process);
	err(EXIT_FAILURE, "cannot open %s", path);
}

/* Returns the first result of `open_entry` that is not a failure with ENOENT, or that failure. */
static int search(int parent, const char *path, int (*open_entry)(int directory, const char *name))
{
	int directory = openat(parent, path, O_RDONLY | O_DIRECTORY), found = -1, error = ENOENT;
	DIR *entries = directory < 0 ? NULL : fdopendir(directory);

	if (!entries) {
		errno = errno == ESRCH ? ENOENT : errno;
		return -1;
	}
	for (struct dirent *entry; found < 0 && error == ENOENT && (entry = readdir(entries));)
		if (entry->d_name[0] != '.' && (found = open_entry(directory, entry->d_name)) < 0)
			error = errno == ESRCH ? ENOENT : errno;
	closedir(entries);
	errno = error;
	return found;
}

static int open_if_counters(int descriptors, const char *number)
{
	char target[64] = "";

	if (readlinkat(descriptors, number, target, sizeof(target) - 1) < 0)
		return -1;
	if (!strcmp(target, "/memfd:" COUNTERS_FILE_NAME " (deleted)"))
		return openat(descriptors, number, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	errno = ENOENT;
	return -1;
}

/* A thread that has ended has an address space of size 0. */
static bool has_ended(int threads, const char *thread)
{
	char path[NAME_MAX + sizeof("/statm")], size = '0';

	snprintf(path, sizeof(path), "%s/statm", thread);

	int file = openat(threads, path, O_RDONLY);

	if (file < 0)
		return errno != EACCES;
	(void)!read(file, &size, 1);
	close(file);
	return size == '0';
}

static int open_through_live_thread(int threads, const char *thread)
{
	char path[NAME_MAX + sizeof("/fd")];

	snprintf(path, sizeof(path), "%s/fd", thread);

	int file = search(threads, path, open_if_counters), error = errno;

	/* Threads share their descriptors, so one that lives speaks for all. */
	if (file < 0)
		errno = has_ended(threads, thread) ? ENOENT : error == ENOENT ? ENODATA : error;
	return file;
}

static int open_counters(int process_directory, pid_t process, int status_if_none)
{
	/* The main thread may have ended before the others. */
	int file = search(process_directory, "task", open_through_live_thread);

	if (file >= 0)
		return file;
	if (errno == ENOENT)
		errx(status_if_none, "process %d has ended", process);
	if (errno == ENODATA)
		errx(status_if_none,
		     "process %d shares no counters: it has not called pgc_init, or has "
		     "closed their descriptor since its last pause",
		     process);
	if (errno == EACCES || errno == EPERM)
		errx(EXIT_FAILURE, "only its owner or root may read the counters of process %d",
		     process);
	err(EXIT_FAILURE, "cannot read the counters of process %d", process);
}

/* Without the seal, the process could shrink the file and kill us with SIGBUS. */
static const struct counters_page *map_counters(int file)
{
	struct stat status;
	int seals = fcntl(file, F_GET_SEALS);

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(file, &status) != 0 ||
	    status.st_size < (off_t)OS_PAGE_SIZE)
		return NULL;

	void *page = mmap(NULL, OS_PAGE_SIZE, PROT_READ, MAP_SHARED, file, 0);

	return page == MAP_FAILED ? NULL : page;
}

static void make_printable(char name[COUNTERS_NAME_SIZE])
{
	name[COUNTERS_NAME_SIZE - 1] = '\0';
	for (; *name; name++)
		if (*name < ' ' || *name > '~')
			*name = '?';
}

void stat_take_sample(int process_directory, struct sample *sample, int status_if_none)
{
	int file = open_counters(process_directory, sample->process, status_if_none);
	const struct counters_page *page = map_counters(file);
	struct snapshot *snapshot = &sample->snapshot;
	uint64_t deadline_ns = os_now_ns() + READ_LIMIT_NS;

	close(file);
	if (!page || load_acquire(page->magic) != COUNTERS_MAGIC)
		errx(EXIT_FAILURE, "the counters of process %d are damaged, or not ready yet",
		     sample->process);
	if (page->version != COUNTERS_VERSION)
		errx(EXIT_FAILURE,
		     "process %d has counters of version %llu, and this command reads "
		     "version %d: use the pagegc that came with its library",
		     sample->process, (unsigned long long)page->version, COUNTERS_VERSION);
	while (!counters_read(page, snapshot, &sample->stats))
		if (os_now_ns() > deadline_ns)
			errx(EXIT_FAILURE, "the counters of process %d never hold still",
			     sample->process);
	os_unmap((void *)page, OS_PAGE_SIZE);
	make_printable(snapshot->collector);
	make_printable(snapshot->barrier);
	make_printable(snapshot->last_cause);
	make_printable(snapshot->current_cause);
	for (size_t i = 0; i < snapshot->space_count; i++)
		make_printable(snapshot->space_names[i]);
}
