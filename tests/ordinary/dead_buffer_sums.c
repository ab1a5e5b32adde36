// SPDX-License-Identifier: MIT
// build: gcc -O1
// build: gcc -O2
// build: clang -O2
// on: default moving
/*
 * One buffer at a time is live, and the heap has no room for two. Two threads each hold a small
 * object and the buffer's size, so multiples of the size lead from there into dead buffers.
 */
#include "ordinary.h"

enum { HEAP_MIB = 32, COUNTERS = 40 };

static volatile size_t buffer_size;
static volatile bool is_finished;

static NOINLINE bool run_job(char *counters, size_t size)
{
	char *buffer = pgc_new_bytes(size);

	if (!buffer)
		return false;
	counters[size % COUNTERS] += buffer[size / 2] + 1;
	for (int i = 0; i < 5000; i++)
		if (!pgc_new_pointers(5))
			return false;
	return true;
}

static void *count_and_allocate(void *unused)
{
	char *counters = pgc_new_bytes(COUNTERS);

	for (size_t size = buffer_size; !is_finished && pgc_new_bytes(16);) {
		__asm__ volatile("" : "+r"(size), "+r"(counters));
		counters[size % COUNTERS]++;
	}
	return is_finished ? unused : counters;
}

int main(void)
{
	enum { JOBS = 12 };
	pthread_t thread;
	void *has_failed;

	start_within(HEAP_MIB);
	buffer_size = 27 << 20;

	const size_t size = buffer_size;
	char *counters = pgc_new_bytes(COUNTERS);
	long wrong = pthread_create(&thread, NULL, count_and_allocate, NULL);

	for (int job = 0; job < JOBS; job++)
		wrong += !run_job(counters, size);
	is_finished = true;
	pthread_join(thread, &has_failed);
	return report(wrong + !!has_failed + (counters[size % COUNTERS] != JOBS));
}
