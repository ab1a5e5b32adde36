// SPDX-License-Identifier: MIT
// build: g++ -O2
// on: default drop-in
/* A pause waits for the parent of a vfork, so the child must not wait for it to throw or sort. */
#include "ordinary.h"

#include <atomic>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 200, COUNT = 1000 };

struct item {
	void *object;
	long key, rank;
};

static item items[COUNT];
static std::atomic<bool> is_finished;

static int by_key(const void *a, const void *b)
{
	return static_cast<const item *>(a)->key - static_cast<const item *>(b)->key;
}

/* The sort is still the C library's, which keeps equal items in their order. */
static bool sorts()
{
	for (long i = 0; i < COUNT; i++)
		items[i] = { items[i].object, i % 7, i };
	qsort(items, COUNT, sizeof(item), by_key);
	for (long i = 1; i < COUNT; i++)
		if (items[i - 1].key * COUNT + items[i - 1].rank >=
		    items[i].key * COUNT + items[i].rank)
			return false;
	return true;
}

static bool throws()
{
	try {
		throw items[0].object;
	} catch (void *object) {
		return object == items[0].object;
	}
}

static int run_child(void *)
{
	/* Time for a pause to begin. */
	usleep(500);
	return !(sorts() && throws());
}

static void *start_children(void *)
{
	alignas(16) static char stack[256 << 10];
	/* The first of each may enter the loader. */
	long wrong = run_child(nullptr);

	for (int i = 0; i < ROUNDS; i++) {
		int status;
		pid_t child = clone(run_child, stack + sizeof(stack),
				    CLONE_VM | CLONE_VFORK | SIGCHLD, nullptr);

		wrong += waitpid(child, &status, 0) != child || status;
	}
	is_finished = true;
	return reinterpret_cast<void *>(wrong);
}

int main()
{
	pthread_t thread;
	void *wrong;

	start();
	alarm(60);
	for (item &each : items)
		each.object = new_bytes(16);
	if (pthread_create(&thread, nullptr, start_children, nullptr))
		return 2;
	while (!is_finished)
		collect();
	pthread_join(thread, &wrong);
	return report(reinterpret_cast<long>(wrong));
}
