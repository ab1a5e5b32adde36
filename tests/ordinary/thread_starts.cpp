// SPDX-License-Identifier: MIT
// build: g++ -O2
// on: default collector=g1 drop-in
/* Another thread collects while std::thread and std::async are filling their malloc memory. */
#include "texts.h"

#include <atomic>
#include <future>
#include <thread>

static std::atomic<bool> is_done;
static std::atomic<long> wrong;

static void *collect_often(void *unused)
{
	while (!is_done) {
		collect();
		for (int i = 0; i < 3000; i++)
			new_text("overwritten");
	}
	return unused;
}

static void check(char *const &text)
{
	wrong += check_text("argument", text, "kept");
}

static NOINLINE std::thread start_thread()
{
	return std::thread(check, new_text("kept"));
}

static NOINLINE std::future<void> start_task()
{
	char *text = new_text("kept");

	return std::async(std::launch::async, [text] { check(text); });
}

int main()
{
	pthread_t collector;

	start();
	if (pthread_create(&collector, nullptr, collect_often, nullptr))
		return 2;
	for (double end = seconds() + 2; seconds() < end;) {
		start_thread().join();
		start_task().get();
	}
	is_done = true;
	pthread_join(collector, nullptr);
	return report(wrong);
}
