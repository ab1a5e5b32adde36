// SPDX-License-Identifier: MIT
/* Ways to see what the collector keeps. */
#include "libgc/cases.h"

/* No address has these upper bits. */
#define PATTERN UINT64_C(0xa5a5a5a500000000)

struct batch {
	size_t size;
	void *(*allocate)(size_t size);
	GC_hidden_pointer links[BATCH];
};

static size_t pattern_length(size_t size)
{
	return (size - sizeof(struct item)) / sizeof(uintptr_t);
}

static uintptr_t pattern_of(const struct item *item)
{
	return PATTERN | (uint32_t)((uintptr_t)item >> 4);
}

bool is_intact(const struct item *item, size_t size)
{
	for (size_t i = 0; i < pattern_length(size); i++)
		if (item->pattern[i] != pattern_of(item))
			return false;
	return true;
}

static no_inline void add_item(struct batch *batch, const struct plan *plan, size_t index)
{
	struct item *item = batch->allocate(batch->size);

	CHECK(item);
	item->first = item->second = NULL;
	for (size_t i = 0; i < pattern_length(batch->size); i++)
		item->pattern[i] = pattern_of(item);
	batch->links[index] = GC_HIDE_POINTER(item);
	CHECK(GC_general_register_disappearing_link((void **)&batch->links[index], GC_base(item)) ==
	      GC_SUCCESS);
	if (plan->slots)
		((char **)plan->slots)[index * (plan->stride ?: 1)] = (char *)item + plan->offset;
	if (plan->each)
		plan->each(item, index);
}

struct batch *batch_from(struct plan plan)
{
	struct batch *batch = calloc(1, sizeof(*batch));

	CHECK(batch);
	batch->size = plan.size ?: ITEM_SIZE;
	batch->allocate = plan.allocate ?: GC_malloc;
	for (size_t i = 0; i < BATCH; i++)
		add_item(batch, &plan, i);
	return batch;
}

struct item *item_at(const struct batch *batch, size_t index)
{
	return batch->links[index] ? GC_REVEAL_POINTER(batch->links[index]) : NULL;
}

size_t items_left(const struct batch *batch)
{
	size_t left = 0;

	for (size_t i = 0; i < BATCH; i++)
		left += batch->links[i] != 0;
	return left;
}

void collect(void)
{
	scrub_stack();
	GC_gcollect();
}

/* Of both kinds, so that it overwrites any item that was freed by mistake. */
static void make_garbage_of(size_t size, size_t bytes)
{
	for (size_t i = 0; i * size < bytes; i++) {
		void *garbage = i % 2 ? GC_malloc_atomic(size) : GC_malloc(size);

		CHECK(garbage);
		memset(garbage, 0xee, size);
		GC_reachable_here(garbage);
	}
}

void make_garbage(size_t bytes)
{
	make_garbage_of(4 * KIB, bytes);
}

void collect_by_allocating(void)
{
	GC_word before = GC_get_gc_no();

	scrub_stack();
	for (size_t made = 0; GC_get_gc_no() == before; made += 64 * KIB) {
		CHECK(made < 1024 * MIB);
		make_garbage(64 * KIB);
	}
}

static no_inline void check_items(const struct batch *batch)
{
	CHECK(items_left(batch) == BATCH);
	make_garbage_of(batch->size, batch->size * 4 * BATCH);
	for (size_t i = 0; i < BATCH; i++)
		CHECK(item_at(batch, i) && is_intact(item_at(batch, i), batch->size));
}

void expect_kept(const struct batch *batch)
{
	collect_by_allocating();
	collect_by_allocating();
	check_items(batch);
	collect();
	check_items(batch);
}

void expect_dropped(const struct batch *batch)
{
	collect();
	CHECK(items_left(batch) <= BATCH - MOST);
}

void *make_old(void *object)
{
	static void *volatile held[64];
	static size_t count;

	CHECK(object && count < ARRAY_SIZE(held));
	held[count++] = object;
	GC_gcollect();
	return object;
}

void **old_slots(void)
{
	return make_old(GC_malloc(BATCH * sizeof(void *)));
}

bool is_filled(const void *memory, int byte, size_t size)
{
	const unsigned char *bytes = memory;

	return !size || (bytes[0] == byte && !memcmp(bytes, bytes + 1, size - 1));
}
