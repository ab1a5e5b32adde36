// SPDX-License-Identifier: MIT
/* Leaves marks with the C++ runtime, for tests/api/test_root_holds.c. */
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <pthread.h>
#include <future>

#define NOINLINE __attribute__((noinline))
#define EXPECT(condition) \
	if (!(condition)) \
	return __LINE__

static void (*put_mark)(void *volatile *slot, unsigned int number);

struct marked {
	void *volatile mark = nullptr;

	marked()
	{
		put_mark(&mark, 1);
	}
};

static NOINLINE std::exception_ptr capture()
{
	try {
		throw marked();
	} catch (...) {
		return std::current_exception();
	}
}

static NOINLINE std::future<marked> start_task()
{
	auto future = std::async(std::launch::async, [] { return marked(); });

	future.wait();
	return future;
}

/* Returns the line of the first check that fails, or 0. */
extern "C" int first_failure(decltype(put_mark) put, bool (*is_found)(unsigned int))
{
	put_mark = put;

	std::exception_ptr exception = capture();

	EXPECT(std::uncaught_exceptions() == 0);
	EXPECT(is_found(1));
	exception = nullptr;
	EXPECT(!is_found(1));

	std::future<marked> future = start_task();

	EXPECT(is_found(1));
	future = {};
	EXPECT(!is_found(1));
	return 0;
}

extern "C" bool throws_loaders_error()
{
	try {
		if (!dlopen("absent.so", RTLD_NOW))
			throw dlerror();
	} catch (const char *text) {
		return text && std::strstr(text, "absent.so");
	}
	return false;
}

static void *throw_and_catch(void *)
{
	try {
		throw 1;
	} catch (int) {
		return nullptr;
	}
}

/* dlopen holds its lock meanwhile. */
__attribute__((constructor)) static void await_thread_that_throws()
{
	pthread_t thread;

	if (std::getenv("HOLDER_THROWS_AT_LOAD") &&
	    pthread_create(&thread, nullptr, throw_and_catch, nullptr) == 0)
		pthread_join(thread, nullptr);
}
