// SPDX-License-Identifier: MIT
// build: g++ -O2 -DPGC_NARROW
// on: default moving
/* The C++ runtime has narrow references in malloc memory: thrown, sorted, or given to a thread. */
#include "ordinary.h"

#include <algorithm>
#include <exception>
#include <thread>

enum { COUNT = 200 };

struct box {
	pgc::ref<long> number;
};

static NOINLINE box new_box(long value)
{
	long *number = static_cast<long *>(new_bytes(sizeof(long)));

	*number = value;
	return { number };
}

static void collect_and_reuse()
{
	wipe_stack();
	pgc_collect_young();
	for (int i = 0; i < 20000; i++)
		*static_cast<volatile long *>(new_bytes(sizeof(long))) = -1;
}

static long throw_boxes()
{
	static std::exception_ptr thrown[COUNT];
	long wrong = 0;

	for (long i = 0; i < COUNT; i++)
		thrown[i] = std::make_exception_ptr(new_box(i));
	collect_and_reuse();
	for (long i = 0; i < COUNT; i++) {
		try {
			std::rethrow_exception(thrown[i]);
		} catch (const box &caught) {
			wrong += *caught.number != i;
		}
	}
	return wrong;
}

static long sort_boxes()
{
	box *boxes = static_cast<box *>(new_pointers(COUNT));
	long calls = 0, wrong = 0;

	for (long i = 0; i < COUNT; i++)
		boxes[i] = new_box(i * 37 % COUNT);
	std::stable_sort(boxes, boxes + COUNT, [&](const box &a, const box &b) {
		if (++calls % 100 == 0)
			collect_and_reuse();
		return *a.number < *b.number;
	});
	for (long i = 0; i < COUNT; i++)
		wrong += *boxes[i].number != i;
	return wrong;
}

static long pass_box()
{
	long wrong = 0;

	std::thread(
		[&](const box &given) {
			collect_and_reuse();
			wrong += *given.number != 7;
		},
		new_box(7))
		.join();
	return wrong;
}

int main()
{
	start();
	return report(throw_boxes() + sort_boxes() + pass_box());
}
