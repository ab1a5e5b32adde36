// SPDX-License-Identifier: MIT
/* Threads, questions about addresses, and collections on request. */
#include "calls.h"

static void *serve(void *unused)
{
	serve_lists(GC_malloc, NULL, 1500);
	return unused;
}

static void two_threads(void)
{
	pthread_t other;

	CHECK(pthread_create(&other, NULL, serve, NULL) == 0);
	serve(NULL);
	CHECK(pthread_join(other, NULL) == 0);
}

static void *answer(void *index)
{
	return make_list(GC_malloc, (size_t)index);
}

/* A thread for each request, four at a time. */
static void thread_start(void)
{
	size_t count = LIVE_LISTS * scale;
	struct node **live = make_lists(GC_malloc, count);
	pthread_t threads[4];

	for (size_t first = 0; first < 12 * scale; first += 4) {
		for (size_t i = 0; i < 4; i++)
			CHECK(pthread_create(&threads[i], NULL, answer, (void *)(first + i)) == 0);
		for (size_t i = 0; i < 4; i++)
			CHECK(pthread_join(threads[i], (void **)&live[first + i]) == 0);
	}
	drop_lists(live, count, NULL);
}

static void *call_back(void *unused)
{
	for (size_t i = 0; i < 200 * scale; i++) {
		struct GC_stack_base base;

		CHECK(GC_get_stack_base(&base) == GC_SUCCESS);
		CHECK(GC_register_my_thread(&base) == GC_SUCCESS);
		drop_list(make_list(GC_malloc, i), i, NULL);
		CHECK(GC_unregister_my_thread() == GC_SUCCESS);
	}
	return unused;
}

#undef pthread_create
#undef pthread_join

/* Another library's thread registers for each of its callbacks. */
static void thread_register(void)
{
	size_t count = LIVE_LISTS * scale;
	struct node **live = make_lists(GC_malloc, count);
	pthread_t thread;

	GC_allow_register_threads();
	CHECK(pthread_create(&thread, NULL, call_back, NULL) == 0);
	CHECK(pthread_join(thread, NULL) == 0);
	drop_lists(live, count, NULL);
}

static void base_and_size(void)
{
	size_t count = LIVE_LISTS * scale;
	struct node **live = make_lists(GC_malloc, count);

	for (size_t i = 0; i < 200 * count; i++)
		for (struct node *node = live[i % count]; node; node = node->next)
			CHECK(GC_base(&node->value) == node && GC_size(node) >= sizeof(*node));
}

static void collect(void)
{
	size_t count = LIVE_LISTS * scale;
	struct node **live = make_lists(GC_malloc, count);
	uint64_t random = 1;

	for (int round = 0; round < 60; round++) {
		for (size_t i = 0; i < count / 16; i++) {
			size_t index = random_below(&random, count);

			live[index] = make_list(GC_malloc, index);
		}
		GC_gcollect();
	}
	drop_lists(live, count, NULL);
}

const struct group runtime_groups[] = {
	{ "two-threads", two_threads },
	{ "thread-start", thread_start },
	{ "thread-register", thread_register },
	{ "base-size", base_and_size },
	{ "gcollect", collect },
	{ 0 },
};
