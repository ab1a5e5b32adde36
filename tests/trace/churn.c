// SPDX-License-Identifier: MIT
/* churn ROUNDS [wait]: a real program with two threads, which collects at least once a round. */
#include <pagegc.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *churn(void *rounds)
{
	for (long round = 0; round < (long)rounds; round++) {
		void **list = NULL;

		for (int i = 0; i < 20000; i++) {
			void **node = pgc_new_pointers(4);

			node[0] = list;
			list = node;
		}
		if (round % 5 == 4)
			pgc_collect();
		else
			pgc_collect_young();
		PGC_KEEP_ALIVE(list);
	}
	return NULL;
}

int main(int count, char **words)
{
	void *rounds = (void *)strtol(words[1], NULL, 10);
	pthread_t thread;

	if (pgc_init("heap-max=64m")) {
		fprintf(stderr, "%s\n", pgc_error());
		return 1;
	}
	if (count > 2) {
		printf("waiting %d\n", getpid());
		fflush(stdout);
		getchar();
	}
	pgc_thread_create(&thread, NULL, churn, rounds);
	churn(rounds);
	pthread_join(thread, NULL);
	/* Ends any concurrent cycle, whose next pause would race with the exit. */
	pgc_collect();
	return 0;
}
