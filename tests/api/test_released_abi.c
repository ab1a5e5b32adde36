// SPDX-License-Identifier: MIT
/*
 * Programs have allocation compiled in. This is the path that the first release gave them, with its
 * own numbers: while the soname stays, it must work on every collector.
 */
#include "support/chain.h"
#include "support/population.h"

#include <pagegc/runtime.h>

#include <string.h>

struct released_buffer {
	uintptr_t top, end;
	unsigned char busy;
};

struct released_head {
	uint64_t header;
	size_t cell_size;
};

enum { HEADER = 8, CELL_SHIFT = 4, OF_BYTES = 0, OF_POINTERS = 2, INLINE_MAX = 1008 };

#define SAME_FIELD(type, field, released, its_field)                                             \
	_Static_assert(offsetof(type, field) == offsetof(released, its_field) &&                 \
			       sizeof(((type *)0)->field) == sizeof(((released *)0)->its_field), \
		       #field " is part of the ABI")

SAME_FIELD(struct pgc_buffer, top, struct released_buffer, top);
SAME_FIELD(struct pgc_buffer, end, struct released_buffer, end);
SAME_FIELD(struct pgc_buffer, busy, struct released_buffer, busy);
SAME_FIELD(struct pgc_type_head, first_word, struct released_head, header);
SAME_FIELD(struct pgc_type_head, cell_size, struct released_head, cell_size);

static size_t bumps;

static no_inline void *released_bump(uint64_t header, size_t cell_size)
{
	volatile struct released_buffer *buffer = (void *)&pgc_thread_buffer;

	buffer->busy = 1;

	uintptr_t cell = buffer->top;

	if (cell + cell_size > buffer->end) {
		buffer->busy = 0;
		return NULL;
	}
	buffer->top = cell + cell_size;
	*(volatile uint64_t *)cell = header;
	cell += HEADER;
	__asm__ volatile("" : "+r"(cell));
	buffer->busy = 0;
	bumps++;
	return (void *)cell;
}

static void *released_new(const pgc_type *type)
{
	struct released_head head;

	memcpy(&head, type, sizeof(head));
	return released_bump(head.header, head.cell_size) ?: pgc_new_slow(type);
}

static void *released_bump_plain(uint64_t kind, size_t size)
{
	size_t cell = align_up(size + HEADER, 16);

	return size <= INLINE_MAX ? released_bump(cell << CELL_SHIFT | kind, cell) : NULL;
}

static void *released_new_pointers(size_t count)
{
	return released_bump_plain(OF_POINTERS, count * 8) ?: pgc_new_pointers_slow(count);
}

static void *released_new_bytes(size_t size)
{
	return released_bump_plain(OF_BYTES, size) ?: pgc_new_bytes_slow(size);
}

/* Today's path takes turns with it, as it does where only a part of a program was rebuilt. */
static void allocate_as_released(void)
{
	enum { COUNT = INLINE_MAX + 30 };
	void ***all = released_new_pointers(COUNT);
	const pgc_type *large = pgc_type_define("large", 4096, NULL, 0);

	for (size_t i = 0; i < 4 * COUNT; i++) {
		size_t size = i % COUNT;
		void **entry = released_new_pointers(3 + size / 8);
		struct item *item = released_new(item_type());

		CHECK(entry && is_zero(entry, 24 + size / 8 * 8) && item && is_zero(item, 16));
		*item = (struct item){ new_item(NULL), 2 };
		entry[0] = item;
		entry[1] = i % 64 ? NULL : released_new(large);
		entry[2 + size / 8] = stamp(released_new_bytes(size), size, size);
		all[i % COUNT] = entry;
	}
	collect_and_overwrite();
	for (size_t i = 0; i < COUNT; i++) {
		check_list(all[i][0], 2);
		CHECK(pgc_type_of(all[i][0]) == item_type());
		CHECK(!all[i][1] || pgc_type_of(all[i][1]) == large);
		CHECK(has_stamp(all[i][2 + i / 8], i, i));
	}
	/* Sticky's objects have no header, so it must never let this path make one. */
	if (strcmp(heap_stats().collector, "sticky") != 0)
		CHECK_AT_LEAST(bumps, 4 * COUNT);
	else
		CHECK_EQUAL(bumps, 0);
}

static void the_released_path_still_allocates(void **unused)
{
	(void)unused;
	skip_in_guest();
	expect_success_on_each_collector("heap-max=64m,verify=1", allocate_as_released);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(the_released_path_still_allocates) };

	return run_suite(tests);
}
