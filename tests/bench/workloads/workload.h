/* SPDX-License-Identifier: MIT */
/* What the workloads share: start-up, a clock, a random source and the result line. */
#pragma once
#include <err.h>
#include <inttypes.h>
#include <limits.h>
#include <pagegc.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Only on malloc/pagegc.h does a workload free what it has finished with. */
#ifndef FREES_BY_HAND
#define FREES_BY_HAND 0
#endif

static inline void release(void *object)
{
	if (FREES_BY_HAND)
		free(object);
}

static inline void start_heap(void)
{
	if (pgc_init(NULL) != 0) {
		fprintf(stderr, "%s\n", pgc_error());
		exit(2);
	}
}

static inline void *must(void *object)
{
	if (!object) {
		fprintf(stderr, "out of memory\n");
		exit(3);
	}
	return object;
}

static inline long argument(int argc, char **argv, int index, long otherwise, long most)
{
	char *end;
	long value;

	if (index >= argc)
		return otherwise;
	value = strtol(argv[index], &end, 10);
	if (*end || value < 1 || value > most) {
		fprintf(stderr, "%s: argument %d takes a number from 1 to %ld, not '%s'\n", argv[0],
			index, most, argv[index]);
		exit(2);
	}
	return value;
}

static inline uint64_t now_ns(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * UINT64_C(1000000000) + t.tv_nsec;
}

/* 31 bits from a 64-bit linear congruential generator; the Java port uses the same one. */
static inline uint64_t next_random(uint64_t *state)
{
	*state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return *state >> 33;
}

/* Not ru_maxrss, which starts at the peak of the program that ran exec. */
static inline double peak_mib(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];
	long kib = 0;

	while (status && !kib && fgets(line, sizeof(line), status))
		sscanf(line, "VmHWM: %ld", &kib);
	if (!kib)
		errx(2, "no VmHWM in /proc/self/status");
	fclose(status);
	return kib / 1024.0;
}

static inline void report(uint64_t checksum, uint64_t started_ns)
{
	double ms = (now_ns() - started_ns) / 1e6;

	printf("checksum=%" PRIu64 " rss_mib=%.1f ms=%.1f\n", checksum, peak_mib(), ms);
}
