// SPDX-License-Identifier: MIT
// build: g++ -O2
// build: clang++ -O2 -Wno-deprecated-declarations
// on: default moving drop-in after-libc
/* A comparison collects while an algorithm's temporary buffer has the only pointers. */
#include "texts.h"

#include <algorithm>

enum { COUNT = 4000 };

static void collect_at_times()
{
	static long calls;

	if (++calls % COUNT == COUNT / 2) {
		collect();
		for (int i = 0; i < 20000; i++)
			new_text("overwritten");
	}
}

static bool is_less(const char *a, const char *b)
{
	collect_at_times();
	return strcmp(a, b) < 0;
}

static bool is_even(const char *text)
{
	collect_at_times();
	return atoi(text) % 2 == 0;
}

int main()
{
	char text[TEXT_SIZE];
	long wrong = 0;

	start();

	char **texts = static_cast<char **>(new_pointers(COUNT));

	for (int i = 0; i < COUNT; i++) {
		snprintf(text, sizeof(text), "%04d", i * 7919 % COUNT);
		texts[i] = new_text(text);
	}
	std::stable_sort(texts, texts + COUNT, is_less);
	std::stable_partition(texts, texts + COUNT, is_even);
	std::inplace_merge(texts, texts + COUNT / 2, texts + COUNT, is_less);
	for (int i = 0; i < COUNT; i++) {
		snprintf(text, sizeof(text), "%04d", i);
		wrong += strcmp(texts[i], text) != 0;
	}
	return report(wrong);
}
