// SPDX-License-Identifier: MIT
#include "support/marks.h"

#include "base/options.h"
#include "roots/roots.h"
#include "thread/mutator.h"

#define FIRST ((uintptr_t)0x3a5000000000)
#define SPACING ((uintptr_t)1 << 20)

void marks_init(void)
{
	options_reset(&options);
	CHECK(roots_init() == 0);
}

no_inline void *mark(unsigned int number)
{
	return (void *)(FIRST + number * SPACING + SPACING / 2);
}

no_inline void put_mark(void *volatile *slot, unsigned int number)
{
	*slot = mark(number);
}

struct finder {
	struct root_visitor visitor;
	uint64_t found;
};

/* Only a plain word's range counts: sums of registers may land anywhere. */
static void note_range(struct root_visitor *visitor, struct range range)
{
	struct finder *finder = (struct finder *)visitor;
	size_t number = (range.start - FIRST) / SPACING;

	if (number < MARK_COUNT && range.start + 1 == (uintptr_t)mark(number) &&
	    range_size(range) == 2)
		finder->found |= (uint64_t)1 << number;
}

uint64_t scan_for_marks(void)
{
	struct finder finder = { { { FIRST, FIRST + MARK_COUNT * SPACING }, .visit = note_range },
				 0 };

	world_stop();
	roots_scan(&finder.visitor);
	world_resume();
	return finder.found;
}

static void scan(void *found)
{
	*(uint64_t *)found = scan_for_marks();
}

no_inline uint64_t find_marks(void)
{
	uint64_t found;

	world_exclusive(scan, &found);
	scrub_stack();
	return found;
}

bool is_found(unsigned int number)
{
	scrub_stack();
	return find_marks() >> number & 1;
}

static void run_stopped(void *job)
{
	world_stop();
	((void (*)(void))job)();
	world_resume();
}

void while_stopped(void (*job)(void))
{
	world_exclusive(run_stopped, (void *)job);
}

static unsigned int buffer_count;

static void count_buffer(struct pgc_buffer *buffer)
{
	CHECK(!buffer->busy);
	buffer_count++;
}

void count_buffers(void)
{
	buffer_count = 0;
	for_each_mutator(mutator)
		count_buffer(mutator->buffer);
}

unsigned int attached_threads(void)
{
	while_stopped(count_buffers);
	return buffer_count;
}
