// SPDX-License-Identifier: MIT
/*
 * two_cpus [MIB]: what a second thread gains on this machine with no collector and no sharing. One
 * loop moves memory as an evacuation does, and the other only computes.
 */
#include "workload.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

enum { ROUNDS = 9, CELL_WORDS = 4 };

static uint64_t *from, *to;
static size_t words;
static void (*loop)(size_t first, size_t end);
static unsigned int begun, finished;

static void move_cells(size_t first, size_t end)
{
	for (size_t word = first; word < end; word += CELL_WORDS) {
		memcpy(&to[word], &from[word], CELL_WORDS * sizeof(*to));
		*(volatile uint64_t *)&from[word] = word;
	}
}

/* Independent operations, which keep a core's units busy as tracing does. */
static void compute(size_t first, size_t end)
{
	for (uint64_t word = first; word < end; word++)
		__asm__ volatile(""
				 :
				 : "r"(word * word), "r"(word >> 3 ^ word), "r"(~word & end),
				   "r"(word << 5 | first));
}

static void *do_second_halves(void *unused)
{
	for (unsigned int round = 1; round <= ROUNDS; round++) {
		while (__atomic_load_n(&begun, __ATOMIC_ACQUIRE) < round)
			;
		loop(words / 2, words);
		__atomic_store_n(&finished, round, __ATOMIC_RELEASE);
	}
	return unused;
}

static int ascending(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double median_ms(void (*chosen)(size_t, size_t), int threads)
{
	double times[ROUNDS];
	pthread_t helper;

	loop = chosen;
	begun = finished = 0;
	if (threads == 2 && pthread_create(&helper, NULL, do_second_halves, NULL) != 0)
		errx(2, "cannot start a thread");
	for (unsigned int round = 1; round <= ROUNDS; round++) {
		uint64_t started = now_ns();

		__atomic_store_n(&begun, round, __ATOMIC_RELEASE);
		loop(0, words / threads);
		while (threads == 2 && __atomic_load_n(&finished, __ATOMIC_ACQUIRE) < round)
			;
		times[round - 1] = (now_ns() - started) / 1e6;
	}
	if (threads == 2)
		pthread_join(helper, NULL);
	qsort(times, ROUNDS, sizeof(*times), ascending);
	return times[ROUNDS / 2];
}

int main(int argc, char **argv)
{
	size_t size = (size_t)argument(argc, argv, 1, 64, 4096) << 20;

	words = size / sizeof(*from);
	from = must(aligned_alloc(2 << 20, 2 * size));
	to = from + words;
	madvise(from, 2 * size, MADV_HUGEPAGE);
	memset(from, 1, 2 * size);

	double move_one = median_ms(move_cells, 1), move_two = median_ms(move_cells, 2);
	double compute_one = median_ms(compute, 1), compute_two = median_ms(compute, 2);

	printf("checksum=%" PRIu64 " move_1=%.3f move_2=%.3f compute_1=%.3f compute_2=%.3f\n",
	       to[words - CELL_WORDS], move_one, move_two, compute_one, compute_two);
	free(from);
}
