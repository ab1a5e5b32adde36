// SPDX-License-Identifier: MIT
/* A user's program, in what strict C11 and C++11 have in common. It prints a sum. */
#include <pagegc.h>
#include <pagegc/barrier.h>

#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 2, LENGTH = 20000 };

struct cell {
	struct cell *next;
	long *value;
};

static const pgc_type *cell_type;

static void *must(void *object)
{
	if (!object) {
		fprintf(stderr, "%s\n", pgc_error());
		exit(1);
	}
	return object;
}

/* Appends, so that old cells come to point to young ones. */
static void *build(void *head)
{
	struct cell *last = (struct cell *)head;

	for (long i = 1; i <= LENGTH; i++) {
		PGC_STORE(last->next, (struct cell *)must(pgc_new(cell_type)));
		last = last->next;
		PGC_STORE(last->value, (long *)must(pgc_new_bytes(sizeof(long))));
		*last->value = i;
		PGC_KEEP_ALIVE(must(pgc_new_pointers(50)));
	}
	return head;
}

int main(void)
{
	pthread_t threads[THREADS];
	struct pgc_stats stats;
	long sum = 0;

	if (pgc_init("heap-max=16m,young-size=1m,tenuring-threshold=1") != 0)
		must(NULL);
	cell_type = PGC_TYPE(struct cell, next, value);
	for (int i = 0; i < THREADS; i++)
		if (pthread_create(&threads[i], NULL, build, must(pgc_new(cell_type))) != 0)
			return 1;
	for (int i = 0; i < THREADS; i++) {
		void *head;

		if (pthread_join(threads[i], &head) != 0)
			return 1;
		pgc_collect();
		for (struct cell *cell = ((struct cell *)head)->next; cell; cell = cell->next)
			sum += *cell->value;
	}
	printf("%ld\n", sum);
	return pgc_get_stats(&stats) != 0 || !stats.young_collections;
}
