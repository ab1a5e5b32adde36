// SPDX-License-Identifier: MIT
/* What libc keeps for the whole process: the environment, and the arguments of exit handlers. */
#include "os/rebind.h"
#include "thread/holds.h"
#include "thread/ranges.h"

#include <stdlib.h>

int __cxa_atexit(void (*handler)(void *), void *argument, void *library);

WRAPS_LIBC(setenv)
WRAPS_LIBC(putenv)
WRAPS_LIBC(on_exit)
WRAPS_LIBC(__cxa_atexit)

/* These two reallocate the array before they update `environ`. The lock keeps pauses out. */

WEAK_EXPORT int setenv(const char *name, const char *value, int replaces)
{
	__auto_type set = LIBC(setenv);

	ranges_lock();

	int result = set(name, value, replaces);

	ranges_unlock();
	return result;
}

WEAK_EXPORT int putenv(char *entry)
{
	__auto_type put = LIBC(putenv);

	ranges_lock();

	int result = put(entry);

	ranges_unlock();
	return result;
}

/* All handlers but the first 32 are listed in malloc memory. */

WEAK_EXPORT int on_exit(void (*handler)(int, void *), void *argument)
{
	hold_value((uintptr_t)argument, argument);
	return LIBC(on_exit)(handler, argument);
}

WEAK_EXPORT int __cxa_atexit(void (*handler)(void *), void *argument, void *library)
{
	hold_value((uintptr_t)argument, argument);
	return LIBC(__cxa_atexit)(handler, argument, library);
}
