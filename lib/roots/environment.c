// SPDX-License-Identifier: MIT
/* The arrays argv and environ as roots. A program may store objects in both, as putenv does. */
#include "os/peek.h"
#include "roots/scan.h"

#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

extern void *__libc_stack_end;

/* A stopped thread may have freed the array, and not yet have said so in `environ`. */
static void scan_vector(uintptr_t vector, struct root_visitor *visitor)
{
	uintptr_t entries[128];
	size_t count;

	do {
		size_t copied = os_peek(entries, vector, sizeof(entries)) / sizeof(entries[0]);

		for (count = 0; count < copied && entries[count];)
			count++;
		scan_values(entries, count, visitor);
		vector += sizeof(entries);
	} while (count == ARRAY_SIZE(entries));
	explicit_bzero(entries, sizeof(entries));
}

void scan_environment(struct root_visitor *visitor)
{
	/* The kernel puts the vectors above the first frame, and its random bytes above them. */
	struct range initial = { (uintptr_t)__libc_stack_end, getauxval(AT_RANDOM) };
	uintptr_t current = (uintptr_t)READ_ONCE(environ);

	scan_enter(PGC_ROOT_RUNTIME, 0, 0);
	scan_words(initial, visitor);
	if (current && !range_contains(initial, current))
		scan_vector(current, visitor);
}
