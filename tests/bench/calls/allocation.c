// SPDX-License-Identifier: MIT
/* GC_malloc and its relatives, GC_realloc and GC_free. */
#include "calls.h"

#include <gc/gc_inline.h>
#include <string.h>

struct buffer {
	size_t size, value;
	char bytes[];
};

struct buffers {
	size_t least, most; /* bytes */
	size_t live, requests; /* at the small size */
};

INLINE struct buffer *make_buffer(maker *make, struct buffers shape, size_t value, uint64_t *random)
{
	size_t size = shape.least + random_below(random, shape.most - shape.least);
	struct buffer *buffer = make(sizeof(*buffer) + size);

	CHECK(buffer);
	*buffer = (struct buffer){ size, value };
	memset(buffer->bytes, (char)value, size);
	return buffer;
}

INLINE void drop_buffer(struct buffer *buffer, size_t value, dropper *drop)
{
	CHECK(buffer->value == value && buffer->bytes[buffer->size - 1] == (char)value);
	if (drop)
		drop(buffer);
}

/* Each request fills one buffer. */
INLINE void serve_buffers(maker *make, dropper *drop, struct buffers shape)
{
	size_t count = shape.live * scale / 100 + 1;
	struct buffer **live = GC_MALLOC(count * sizeof(struct buffer *));
	uint64_t random = 1;

	for (size_t i = 0; i < count; i++)
		live[i] = make_buffer(make, shape, i, &random);
	for (size_t i = 0; i < shape.requests * scale / 100; i++) {
		size_t index = random_below(&random, count);
		struct buffer *buffer = make_buffer(make, shape, index, &random), *dropped = buffer;

		if (i % KEPT_ONE_IN == 0) {
			dropped = live[index];
			live[index] = buffer;
		}
		drop_buffer(dropped, index, drop);
	}
	for (size_t i = 0; i < count; i++)
		drop_buffer(live[i], i, drop);
}

static const struct buffers small = { 1, 120, 20000, 1500000 }, medium = { 500, 8000, 500, 80000 },
			    large = { 16000, 256000, 16, 3000 };

static void plain(void)
{
	serve_lists(GC_malloc, NULL, 3000);
}

static void atomic(void)
{
	serve_buffers(GC_malloc_atomic, NULL, small);
}

static void plain_medium(void)
{
	serve_buffers(GC_malloc, NULL, medium);
}

static void plain_large(void)
{
	serve_buffers(GC_malloc, NULL, large);
}

static void atomic_large(void)
{
	serve_buffers(GC_malloc_atomic, NULL, large);
}

static void *make_aligned(size_t size)
{
	void *object = GC_memalign(64, size);

	CHECK((uintptr_t)object % 64 == 0);
	return object;
}

static void aligned(void)
{
	serve_lists(make_aligned, NULL, 1500);
}

static void uncollectable(void)
{
	serve_lists(GC_malloc_uncollectable, GC_free, 1000);
}

/* As handles that other code holds: they are all that keeps the collectable data. */
static void handles(void)
{
	size_t count = LIVE_LISTS * scale;
	struct node ***live = calloc(count, sizeof(*live));
	uint64_t random = 1;

	CHECK(live);
	for (size_t i = 0; i < 2000 * scale; i++) {
		size_t index = i < count ? i : random_below(&random, count);
		struct node **handle = GC_MALLOC_UNCOLLECTABLE(sizeof(struct node *));
		struct node **dropped = handle;

		*handle = make_list(GC_malloc, index);
		if (i < count || i % KEPT_ONE_IN == 0) {
			dropped = live[index];
			live[index] = handle;
		}
		if (dropped)
			drop_list(*dropped, index, NULL);
		GC_FREE(dropped);
	}
	free(live);
}

static void *free_lists[GC_TINY_FREELISTS];

static void *make_from_batch(size_t size)
{
	void **list = &free_lists[size / sizeof(void *)], *object = *list ?: GC_malloc_many(size);

	CHECK(object);
	*list = GC_NEXT(object);
	GC_NEXT(object) = NULL;
	return object;
}

static void many(void)
{
	serve_lists(make_from_batch, NULL, 3000);
}

static void *make_inline(size_t size)
{
	void *object;

	GC_MALLOC_WORDS(object, size / sizeof(void *) + 1, free_lists);
	return object;
}

static void inlined(void)
{
	serve_lists(make_inline, NULL, 3000);
}

static void strings(void)
{
	static const char text[] = "Programs that link libgc dynamically run on it as they are.";
	size_t count = 400 * scale, length = sizeof(text) - 1;
	char **live = GC_MALLOC(count * sizeof(*live));
	uint64_t random = 1;

	for (size_t i = 0; i < 15000 * scale; i++) {
		size_t index = i < count ? i : random_below(&random, count);
		char *copy = GC_STRDUP(text + index % length), *dropped = copy;

		if (i < count || i % KEPT_ONE_IN == 0) {
			dropped = live[index] ?: copy;
			live[index] = copy;
		}
		CHECK(strcmp(dropped, text + index % length) == 0);
	}
}

/* A vector that doubles. */
static void *make_by_doubling(size_t size)
{
	size_t *words = NULL, capacity = 2;

	for (size_t length = 0; length * sizeof(*words) < size;) {
		capacity *= 2;
		words = GC_REALLOC(words, capacity * sizeof(*words));
		CHECK(words && (!length || words[length / 2] == length / 2));
		for (; length < capacity; length++)
			words[length] = length;
	}
	return words;
}

/* A text that grows by each piece. */
static void *make_by_appending(size_t size)
{
	size_t piece = size < 4096 ? 12 : 1000;
	char *text = GC_MALLOC_ATOMIC(1);

	text[0] = 0;
	for (size_t length = 1; length < size; length += piece) {
		text = GC_REALLOC(text, length + piece);
		CHECK(text && text[length - 1] == (char)(length - 1));
		memset(text + length, (char)(length + piece - 1), piece);
	}
	return text;
}

static void realloc_doubling(void)
{
	serve_buffers(make_by_doubling, NULL, (struct buffers){ 1, 1000, 3000, 150000 });
}

static void realloc_appending(void)
{
	serve_buffers(make_by_appending, NULL, (struct buffers){ 1, 400, 10000, 100000 });
}

static void realloc_large(void)
{
	serve_buffers(make_by_appending, NULL, (struct buffers){ 16000, 256000, 16, 400 });
}

static void free_small(void)
{
	serve_lists(GC_malloc, GC_free, 2000);
}

static void free_large(void)
{
	serve_buffers(GC_malloc, GC_free, large);
}

const struct group allocation_groups[] = {
	{ "malloc", plain },
	{ "atomic", atomic },
	{ "medium", plain_medium },
	{ "large", plain_large },
	{ "large-atomic", atomic_large },
	{ "aligned", aligned },
	{ "uncollectable", uncollectable },
	{ "handles", handles },
	{ "many", many },
	{ "inline", inlined },
	{ "strdup", strings },
	{ "realloc-double", realloc_doubling },
	{ "realloc-append", realloc_appending },
	{ "realloc-large", realloc_large },
	{ "free", free_small },
	{ "free-large", free_large },
	{ 0 },
};
