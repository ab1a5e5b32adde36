// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default
/* A thread that opens files must not wait for all of a long backlog of other finalizers. */
#include "ordinary.h"

#include <fcntl.h>
#include <pagegc/references.h>
#include <sys/resource.h>
#include <unistd.h>

enum { LIMIT = 256, OPENS = 200, BACKLOG_MS = 100000, MOST_SECONDS = 30 };

static void take_a_millisecond(void *object, void *unused)
{
	(void)object;
	(void)unused;
	usleep(1000);
}

static void close_file(void *object, void *unused)
{
	(void)unused;
	close(*(int *)object);
}

int main(void)
{
	long wrong = 0;

	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT, LIMIT }))
		skip("the limit on descriptors is under 256");
	start();
	for (int i = 0; i < BACKLOG_MS; i++)
		pgc_finalizer_new(new_bytes(8), take_a_millisecond, NULL);
	collect();
	alarm(MOST_SECONDS);
	for (int i = 0; i < OPENS; i++) {
		int *file = new_bytes(sizeof(int));

		*file = open("/dev/null", O_RDONLY);
		wrong += *file < 0;
		pgc_finalizer_new(file, close_file, NULL);
	}
	return report(wrong);
}
