// SPDX-License-Identifier: MIT
#include "event/totals.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static struct totals *totals;
/* What has been added of it. A forked child goes on from its parent's, so nothing counts twice. */
static struct barrier_usage added;

/* Any other file that the variable names is left alone. */
static bool open_totals(void)
{
	KEEP_ERRNO;
	const char *path = totals ? NULL : secure_getenv(TOTALS_VARIABLE);
	int file = path ? open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK) : -1;
	struct stat status;
	uint64_t magic;

	if (file < 0)
		return totals;
	if (fstat(file, &status) == 0 && status.st_size == sizeof(*totals) &&
	    pread(file, &magic, sizeof(magic), 0) == sizeof(magic) && magic == TOTALS_MAGIC) {
		void *shared =
			mmap(NULL, sizeof(*totals), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

		totals = shared == MAP_FAILED ? NULL : shared;
	}
	close(file);
	return totals;
}

/* Returns what it was before. */
#define ADD(total, amount) __atomic_fetch_add(&(total), amount, __ATOMIC_RELAXED)

void totals_note_start(const struct heap_description *description, size_t card_size)
{
	if (!open_totals() || ADD(totals->heaps, 1))
		return;
	totals->card_size = card_size;
	snprintf(totals->collector, sizeof(totals->collector), "%s", description->collector);
	snprintf(totals->barrier, sizeof(totals->barrier), "%s", description->barrier);
}

void totals_note_refusal(void)
{
	if (open_totals() && !ADD(totals->refusals, 1))
		snprintf(totals->reason, sizeof(totals->reason), "%s", last_failure());
}

void totals_add_pause(uint64_t ns, const struct barrier_usage *usage)
{
	if (!totals)
		return;

	const uint64_t *now = (const uint64_t *)usage, *then = (const uint64_t *)&added;
	uint64_t *sums = (uint64_t *)&totals->usage, longest = READ_ONCE(totals->pause_max_ns);

	ADD(totals->pauses.count, 1);
	ADD(totals->pauses.ns, ns);
	while (ns > longest &&
	       !compare_exchange(totals->pause_max_ns, &longest, ns, __ATOMIC_RELAXED))
		;
	for (size_t i = 0; i < sizeof(*usage) / sizeof(uint64_t); i++)
		ADD(sums[i], now[i] - then[i]);
	added = *usage;
}
