// SPDX-License-Identifier: MIT
/* For docs/guide/threads.md: threads leave objects in a table that comes from malloc. */
#include <pagegc.h>

#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 4, DRAFTS = 500000, TEXT_SIZE = 32 };

static void *write_report(void *place)
{
	char **report = place;

	for (int draft = 1; draft <= DRAFTS; draft++) {
		char *text = pgc_new_bytes(TEXT_SIZE);

		if (!text)
			errx(1, "%s", pgc_error());
		snprintf(text, TEXT_SIZE, "draft %d", draft);
		*report = text;
	}
	return NULL;
}

int main(void)
{
	pthread_t threads[THREADS];

	if (pgc_init(NULL) != 0)
		errx(1, "%s", pgc_error());

	char **reports = calloc(THREADS, sizeof(*reports));

	if (!reports || pgc_roots_add(reports, THREADS * sizeof(*reports)) != 0)
		err(1, "no table of reports");
	for (int i = 0; i < THREADS; i++)
		if (pthread_create(&threads[i], NULL, write_report, &reports[i]) != 0)
			errx(1, "cannot start a thread");
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	for (int i = 0; i < THREADS; i++)
		printf("thread %d: %s\n", i, reports[i]);
	pgc_roots_remove(reports);
	free(reports);
}
