// SPDX-License-Identifier: MIT
/* The fixed cost of a pause: locking, stopping the world, scanning the roots and resuming. */
#include <pagegc.h>

#include "os/os.h"
#include "roots/roots.h"
#include "thread/world.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { ROUNDS = 2000 };
enum { STOP, SCAN, WHOLE, FIGURES };

static uint32_t over;

static void ignore(struct root_visitor *visitor, struct range range)
{
	(void)visitor;
	(void)range;
}

static void empty_pause(void *data)
{
	uint64_t *times = data;
	struct root_visitor visitor = { { 64 * TIB, 64 * TIB + GIB }, .visit = ignore };
	uint64_t start = os_now_ns();

	world_stop();
	times[STOP * ROUNDS] = os_now_ns() - start;
	roots_scan(&visitor);
	times[SCAN * ROUNDS] = os_now_ns() - start - times[STOP * ROUNDS];
	world_resume();
}

static void *compute(void *unused)
{
	while (!READ_ONCE(over))
		;
	return unused;
}

static void *doze(void *unused)
{
	while (!READ_ONCE(over))
		os_futex_wait(&over, 0, OS_FOREVER);
	return unused;
}

static void *doze_in_libc(void *unused)
{
	while (!READ_ONCE(over))
		usleep(100000);
	return unused;
}

static void *doze_in_region(void *unused)
{
	return pgc_blocking(doze, unused);
}

static int compare(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

static double percentile_us(const uint64_t *sorted, size_t percent)
{
	size_t index = ROUNDS * percent / 100;

	return (double)sorted[index] / NS_PER_US;
}

static void measure(const char *name, void *(*other)(void *))
{
	/* Not static, or it would be scanned. */
	uint64_t *times = calloc(FIGURES * ROUNDS, sizeof(*times));
	pthread_t thread;

	over = 0;
	if (!times || (other && pthread_create(&thread, NULL, other, NULL) != 0))
		fatal("no memory, or no thread");
	for (size_t round = 0; round < ROUNDS; round++) {
		uint64_t start = os_now_ns() + 500 * NS_PER_US;

		while (os_now_ns() < start)
			;
		world_exclusive(empty_pause, &times[round]);
		times[WHOLE * ROUNDS + round] = os_now_ns() - start;
	}
	WRITE_ONCE(over, 1);
	os_futex_wake_all(&over);
	if (other)
		pthread_join(thread, NULL);
	printf("%-22s", name);
	for (uint64_t *row = times; row < times + FIGURES * ROUNDS; row += ROUNDS) {
		qsort(row, ROUNDS, sizeof(*row), compare);
		printf("%8.1f", percentile_us(row, 50));
	}
	printf("%12.1f\n", percentile_us(&times[WHOLE * ROUNDS], 99));
	free(times);
}

int main(void)
{
	if (pgc_init(NULL) != 0)
		fatal("%s", pgc_error());
	printf("Median microseconds of %d pauses\n", ROUNDS);
	printf("%-22s%8s%8s%8s%12s\n", "Other thread", "stop", "scan", "whole", "whole, 99%");
	measure("none", NULL);
	measure("computing", compute);
	measure("asleep on a futex", doze);
	measure("in usleep", doze_in_libc);
	measure("in a blocking region", doze_in_region);
	return 0;
}
