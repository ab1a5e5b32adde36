/* SPDX-License-Identifier: MIT */
/* What the programs here share. tests/ordinary/run builds and runs them. */
#pragma once
#include <pagegc.hpp>
#include <pagegc/inspect.h>

#include "../ordinary/ordinary.h"

#include <cstring>
#include <thread>
#include <vector>

#define CHECK(...) ((__VA_ARGS__) ? (void)0 : failed(__FILE__, __LINE__, #__VA_ARGS__))

[[noreturn]] inline void failed(const char *file, int line, const char *condition)
{
	printf("%s:%d: not true: %s\n", file, line, condition);
	fflush(stdout);
	_Exit(1);
}

template <class T> using traced_vector = std::vector<T, pgc::allocator<T>>;

/* On a thread that then ends, so that it leaves no stale word on the caller's stack. */
template <class Work> void apart(Work work)
{
	std::thread(work).join();
}

inline void collect_all()
{
	apart([] {
		pgc_collect_young();
		pgc_collect();
		pgc_run_finalizers();
	});
}

/* Tells how many of the objects that it was shown are alive, and keeps none. */
class witness
{
	traced_vector<pgc_ref *> references;

      public:
	template <class T> T *watch(T *object)
	{
		references.push_back(
			pgc_weak_new(pgc::storage::bytes_of(object), nullptr, nullptr));
		CHECK(references.back());
		return object;
	}

	size_t count_alive() const
	{
		size_t count = 0;

		collect_all();
		apart([&] {
			for (pgc_ref *reference : references)
				count += pgc_ref_get(reference) != nullptr;
		});
		return count;
	}

	bool all_live() const
	{
		return !references.empty() && count_alive() == references.size();
	}

	/*
	 * Roots are conservative, so a stale word or a number may keep one, or all if it hits a
	 * container's node. In a narrow process any random 32 bits may. Further tries get past
	 * those that change, such as clocks' readings. The path names any other.
	 */
	bool all_die() const
	{
		for (int tries = 0; tries < 3; tries++)
			if (count_alive() <= references.size() / 32)
				return !references.empty();
		pgc_path_print(stdout, references[references.size() / 2]);
		return false;
	}
};

/* The message of what `work` throws, if that is a `Failure`, must have `text`. */
template <class Failure, class Work> bool throws(const char *text, Work work)
{
	try {
		work();
	} catch (const Failure &failure) {
		puts(failure.what());
		return strstr(failure.what(), text);
	}
	return false;
}
