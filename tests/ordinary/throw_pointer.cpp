// SPDX-License-Identifier: MIT
// build: g++ -O2
// on: default moving drop-in
/* A thrown pointer waits in malloc memory, while a destructor allocates. */
#include "ordinary.h"

static long **volatile registry;

struct guard {
	~guard()
	{
		volatile char dead_frames[8192];

		for (auto &byte : dead_frames)
			byte = 0;
		make_garbage(64);
	}
};

static NOINLINE void make_error()
{
	long *error = static_cast<long *>(new_bytes(16));

	*error = 4242;
	registry[0] = error;
}

static NOINLINE void throw_error()
{
	throw registry[0];
}

static NOINLINE void work()
{
	guard held;

	make_error();
	throw_error();
}

int main()
{
	long wrong = 0;

	start();
	registry = static_cast<long **>(new_pointers(1));
	for (int i = 0; i < 10; i++) {
		try {
			work();
		} catch (long *error) {
			wrong += error != registry[0] || *error != 4242;
		}
	}
	return report(wrong);
}
