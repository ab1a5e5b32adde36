// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default moving drop-in workers=3 collector=z,workers=3
/*
 * On one CPU, a SCHED_FIFO thread forks and collects beside an ordinary thread that allocates. If
 * it spins, RLIMIT_RTTIME kills the process.
 */
#include "ordinary.h"

#include <errno.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 100, MOST_RUN_US = 400000 };

static volatile bool is_done;

static void *allocate(void *unused)
{
	while (!is_done)
		make_garbage(1);
	return unused;
}

int main(void)
{
	cpu_set_t one;
	pthread_t thread;
	int wrong = 0, status;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	start();
	pthread_create(&thread, NULL, allocate, NULL);
	if (setrlimit(RLIMIT_RTTIME, &(struct rlimit){ MOST_RUN_US, MOST_RUN_US }) ||
	    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }))
		skip("this needs the privilege to use SCHED_FIFO");
	for (int i = 0; i < ROUNDS; i++) {
		usleep(3000);
		if (i % 10 == 9)
			collect();
		if (!fork())
			_exit(0);
		while (wait(&status) < 0 && errno == EINTR)
			;
		wrong += status != 0;
	}
	is_done = true;
	pthread_join(thread, NULL);
	return report(wrong);
}
