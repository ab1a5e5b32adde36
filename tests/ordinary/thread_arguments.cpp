// SPDX-License-Identifier: MIT
// build: g++ -O2 -std=c++20
// build: clang++ -O1 -std=c++20 -fno-rtti
// on: default moving drop-in after-libc
/* The only pointers are arguments, captures and results of C++ threads. */
#include "texts.h"

#include <array>
#include <atomic>
#include <future>
#include <thread>

static std::atomic<long> wrong;
static std::atomic<int> step;

static void await(int wanted)
{
	while (step < wanted)
		std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

/* By reference, so that it is read only after the collection. */
static void check_later(char *const &text, const char *expected)
{
	await(1);
	wrong += check_text("thread", text, expected);
}

static NOINLINE std::thread with_argument()
{
	return std::thread(check_later, new_lone_text("argument"), "argument");
}

static NOINLINE std::jthread with_large_capture()
{
	std::array<char *, 1000> texts;

	for (auto &text : texts)
		text = new_text("captured");
	return std::jthread([texts] {
		for (auto &text : texts)
			check_later(text, "captured");
	});
}

static NOINLINE std::thread with_changing_capture()
{
	return std::thread([text = (char *)nullptr]() mutable {
		text = new_lone_text("changed");
		wipe_stack();
		step++;
		check_later(text, "changed");
	});
}

static NOINLINE std::future<void> with_async_argument()
{
	return std::async(std::launch::async, check_later, new_lone_text("async"), "async");
}

static NOINLINE std::future<char *> with_async_result()
{
	auto future = std::async(std::launch::async, new_lone_text, "result");

	future.wait();
	return future;
}

static NOINLINE std::future<char *> with_promised_value()
{
	std::promise<char *> promise;

	promise.set_value(new_lone_text("promised"));
	return promise.get_future();
}

int main()
{
	start();
	step = -1;
	{
		std::thread plain = with_argument(), changing = with_changing_capture();
		std::jthread large = with_large_capture();
		std::future<void> async = with_async_argument();
		std::future<char *> result = with_async_result(), promised = with_promised_value();

		await(0);
		overwrite_garbage();
		step++;
		plain.join();
		changing.join();
		wrong += check_text("future", result.get(), "result");
		wrong += check_text("future", promised.get(), "promised");
	}
	return report(wrong);
}
