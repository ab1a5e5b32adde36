// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default moving drop-in after-libc
/*
 * A comparison collects while qsort's scratch memory has copies of pointers. Elements
 * are words, copied structs, and structs so large that glibc sorts their addresses.
 */
#include "texts.h"

enum { KEYS = 50 };

struct order {
	long comparisons, period;
};

static int by_key(const void *a, const void *b, void *data)
{
	struct order *order = data;
	char *const *left = a, *const *right = b;

	if (++order->comparisons % order->period == 0) {
		collect();
		for (int i = 0; i < 20000; i++)
			new_text("overwritten");
	}
	return strncmp(*left, *right, 2);
}

static bool is_sorting;

static void *collect_often(void *unused)
{
	while (__atomic_load_n(&is_sorting, __ATOMIC_RELAXED))
		make_garbage(1);
	return unused;
}

/* Each text is a key, and then the place that it had. The sort must be stable. */
static long sort_texts(size_t count, size_t words)
{
	char **array = new_pointers(count * words), text[TEXT_SIZE];
	long wrong = 0;

	for (size_t i = 0; i < count; i++) {
		snprintf(text, sizeof(text), "%02zu %06zu", i * 37 % KEYS, i);
		array[i * words] = new_text(text);
		array[i * words + words - 1] = new_text(text);
	}
	qsort_r(array, count, words * sizeof(*array), by_key, &(struct order){ 0, (long)count });
	for (size_t i = 0; i < count; i++) {
		char **element = &array[i * words];

		wrong += strlen(*element) != 9 || strcmp(*element, element[words - 1]) != 0 ||
			 (i && strcmp(*(element - words), *element) >= 0);
	}
	return wrong;
}

int main(void)
{
	static const size_t sizes[] = { 1, 2, 3, 4, 9 };
	pthread_t thread;
	long wrong = 0;

	start();
	is_sorting = true;
	if (pthread_create(&thread, NULL, collect_often, NULL))
		return 2;
	for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++)
		wrong += sort_texts(60, sizes[i]) + sort_texts(5000, sizes[i]);
	__atomic_store_n(&is_sorting, false, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
	return report(wrong);
}
