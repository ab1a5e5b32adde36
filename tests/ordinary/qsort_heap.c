// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default moving drop-in after-libc
/* qsort keeps copies of an array's pointers in malloc memory, while another thread allocates. */
#include "ordinary.h"

enum { ROUNDS = 10, COUNT = 100003 };

static bool is_done;

static void *allocate(void *unused)
{
	while (!__atomic_load_n(&is_done, __ATOMIC_RELAXED))
		make_garbage(1);
	return unused;
}

static int by_key(const void *a, const void *b)
{
	long left = **(long *const *)a, right = **(long *const *)b;

	return (left > right) - (left < right);
}

int main(void)
{
	pthread_t thread;
	long wrong = 0;

	start();
	if (pthread_create(&thread, NULL, allocate, NULL))
		return 2;
	for (int round = 0; round < ROUNDS; round++) {
		long **keys = new_pointers(COUNT);

		for (long i = 0; i < COUNT; i++) {
			long *key = new_bytes(sizeof(*key));

			*key = i * 7919 % COUNT;
			keys[i] = key;
		}
		qsort(keys, COUNT, sizeof(*keys), by_key);
		for (long i = 0; i < COUNT; i++)
			wrong += *keys[i] != i;
	}
	__atomic_store_n(&is_done, true, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
	return report(wrong);
}
