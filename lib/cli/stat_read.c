// SPDX-License-Identifier: MIT
/* Finds a process's counters among its descriptors. Nothing in them is trusted. */
#include "cli/stat.h"
#include "os/os.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_LIMIT_NS NS_PER_SECOND

static int open_counters(const struct process *process, int status_if_none)
{
	char rest[MEMFD_NAME_SIZE];
	int file = -1, error = ESRCH;

	/* A thread that ends meanwhile shows no descriptors, so a miss is checked once more. */
	for (int tries = 0; tries < 2 && file < 0; tries++) {
		int thread = process_open_thread(process, NULL);

		if (thread < 0)
			errx(status_if_none, "process %d has ended", process->id);

		int number = find_memfd(thread, COUNTERS_FILE_NAME " (deleted)", rest);

		file = number < 0 ? -1 : reopen_descriptor(thread, number, O_RDONLY);
		error = errno;
		close(thread);
	}
	errno = error;
	if (file >= 0)
		return file;
	if (errno == ENOENT || errno == ESRCH)
		errx(status_if_none,
		     "process %d shares no counters: it has not called pgc_init, or has "
		     "closed their descriptor since its last pause",
		     process->id);
	if (errno == EACCES || errno == EPERM)
		errx(EXIT_FAILURE, "only its owner or root may read the counters of process %d",
		     process->id);
	err(EXIT_FAILURE, "cannot read the counters of process %d", process->id);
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

void stat_take_sample(const struct process *process, struct sample *sample, int status_if_none)
{
	int file = open_counters(process, status_if_none);
	const struct counters_page *page = map_counters(file);
	struct reading *reading = &sample->reading;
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
	while (!counters_read(page, reading, &sample->stats))
		if (os_now_ns() > deadline_ns)
			errx(EXIT_FAILURE, "the counters of process %d never hold still",
			     sample->process);
	os_unmap((void *)page, OS_PAGE_SIZE);
	make_printable(reading->collector);
	make_printable(reading->barrier);
	make_printable(reading->last_cause);
	make_printable(reading->current_cause);
	for (size_t i = 0; i < reading->space_count; i++)
		make_printable(reading->space_names[i]);
}
