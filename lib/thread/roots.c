// SPDX-License-Identifier: MIT
#include "thread/roots.h"

#include "os/peek.h"
#include "thread/derived.h"
#include "thread/ranges.h"
#include "thread/scan.h"
#include "thread/stop.h"

#include <errno.h>
#include <link.h>

void scan_words(struct range memory, struct root_visitor *visitor)
{
	const uintptr_t *word = (const uintptr_t *)align_up(memory.start, sizeof(*word));
	const uintptr_t *end = (const uintptr_t *)align_down(memory.end, sizeof(*word));
	const uintptr_t low = visitor->bounds.start, size = range_size(visitor->bounds);

#pragma GCC unroll 8
	for (; word < end; word++) {
		uintptr_t value = READ_ONCE(*word);

		/* The byte before it counts too: the value may be one past the end of an object. */
		if (unlikely(value - low <= size))
			visitor->visit(visitor, (struct range){ value - 1, value + 1 });
	}
}

struct range scan_words_warily(struct range memory, struct root_visitor *visitor)
{
	/* Too large for a small stack. The collector's own data is scanned, so it is wiped after.
	 */
	static uintptr_t copy[2048];
	uintptr_t at = align_up(memory.start, sizeof(uintptr_t));

	while (at < memory.end) {
		size_t wanted = min_size(memory.end - at, sizeof(copy));
		size_t copied = os_peek(copy, at, wanted);

		scan_words((struct range){ (uintptr_t)copy, (uintptr_t)copy + copied }, visitor);
		__builtin_memset(copy, 0, copied);
		at += copied;
		if (copied < wanted)
			break;
	}
	return (struct range){ memory.start, at };
}

static int scan_static_data(struct dl_phdr_info *object, size_t size, void *visitor)
{
	const ElfW(Phdr) *first = object->dlpi_phdr, *end = first + object->dlpi_phnum;
	struct range constant = { 0 };

	(void)size;
	for (const ElfW(Phdr) *header = first; header < end; header++)
		if (header->p_type == PT_GNU_RELRO) {
			constant.start = object->dlpi_addr + header->p_vaddr;
			constant.end = constant.start + header->p_memsz;
		}
	for (const ElfW(Phdr) *header = first; header < end; header++) {
		uintptr_t start = object->dlpi_addr + header->p_vaddr;

		if (header->p_type == PT_LOAD && header->p_flags & PF_W)
			scan_words((struct range){ range_contains(constant, start) ? constant.end :
										     start,
						   start + header->p_memsz },
				   visitor);
	}
	return 0;
}

static void scan_range(struct range range, void *visitor)
{
	scan_words(range, visitor);
}

bool roots_scan(struct root_visitor *visitor)
{
	static uint64_t prepared_for;
	int saved_errno = errno;
	bool complete = true;

	ASSERT(stop_in_progress());
	if (prepared_for != stop_count()) {
		prepared_for = stop_count();
		derived_prepare();
	}
	/* The job holds the loader's lock, which is recursive. */
	dl_iterate_phdr(scan_static_data, visitor);
	ranges_each(scan_range, visitor);
	scan_thread_locals(visitor);
	for_each_mutator(mutator)
		complete &= scan_stacks(mutator, visitor);
	errno = saved_errno;
	return complete;
}
