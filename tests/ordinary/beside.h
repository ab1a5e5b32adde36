/* SPDX-License-Identifier: MIT */
/* Runs cases side by side, each on a thread, while the main thread collects without rest. */
#pragma once
#include "ordinary.h"

#include <errno.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define NAMED(function)             \
	{                           \
		function, #function \
	}

struct side_case {
	bool (*run)(void); /* returns whether all was right */
	const char *name;
};

static size_t finished_cases;
static bool (*judge_case)(const struct side_case *it);

static void *run_case(void *argument)
{
	const struct side_case *it = argument;
	bool is_right = judge_case ? judge_case(it) : it->run();

	if (!is_right)
		printf("%s went wrong; errno: %s\n", it->name, strerror(errno));
	__atomic_add_fetch(&finished_cases, 1, __ATOMIC_RELAXED);
	return is_right ? NULL : argument;
}

/* Returns the exit status. */
static inline int run_beside_collections(const struct side_case *cases, size_t count)
{
	pthread_t threads[count];
	long wrong = 0;

	for (size_t i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, run_case, (void *)&cases[i]))
			return 2;
	for (int round = 0; __atomic_load_n(&finished_cases, __ATOMIC_RELAXED) < count; round++) {
		make_garbage(2);
		if (round % 4 == 0)
			collect();
	}
	for (size_t i = 0; i < count; i++) {
		void *failure;

		pthread_join(threads[i], &failure);
		wrong += failure != NULL;
	}
	return report(wrong);
}
