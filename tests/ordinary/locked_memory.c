// SPDX-License-Identifier: MIT
// build: gcc -O2
// build: gcc -O2 -DLOCKS_FIRST
// on: default moving drop-in
/* mlockall, after the start or before it, in a program that keeps little. */
#include "ordinary.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_MIB = 256, KEPT = 200000 };

static long mapped_mib(void)
{
	FILE *file = fopen("/proc/self/statm", "r");
	long pages;

	if (!file || fscanf(file, "%ld", &pages) != 1 || fclose(file))
		exit(2);
	return pages >> 8;
}

/* No limit is set, since the library would see it. So a child makes sure that locking is safe. */
static bool start_maps_little(void)
{
	int status;

	if (!fork()) {
		start();
		_exit(mapped_mib() > MOST_MIB);
	}
	return wait(&status) > 0 && !status;
}

static void lock(void)
{
	const size_t most = (size_t)MOST_MIB << 20;
	void *room;

	/* Before the start, the program may be small enough for an ordinary user's limit. */
	if (mlockall(MCL_CURRENT | MCL_FUTURE) ||
	    (room = mmap(NULL, most, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) == MAP_FAILED)
		skip("this needs CAP_IPC_LOCK");
	else
		munmap(room, most);
}

/* The heap gives back pages that the kernel will not take. They must come back zeroed. */
static NOINLINE long count_wrong(void)
{
	long **kept = new_pointers(KEPT), wrong = 0;

	for (long i = 0; i < KEPT; i++) {
		long *object = new_pointers(8);

		wrong += object[7] != 0;
		object[7] = 2 * i + 1;
		kept[i] = object;
	}
	make_garbage(32);
	collect();
	for (long i = 0; i < KEPT; i++)
		wrong += kept[i][7] != 2 * i + 1;
	return wrong;
}

int main(void)
{
	struct rusage usage;
	long wrong = 0;

	if (!start_maps_little())
		return puts("the start maps too much"), 1;
#ifdef LOCKS_FIRST
	lock();
	start();
#else
	start();
	lock();
#endif
	for (int round = 0; round < 3; round++) {
		wrong += count_wrong();
		wipe_stack();
		collect();
	}
	getrusage(RUSAGE_SELF, &usage);
	printf("%ld MiB locked; ", usage.ru_maxrss >> 10);
	return report(wrong + (usage.ru_maxrss >> 10 > MOST_MIB));
}
