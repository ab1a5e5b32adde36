// SPDX-License-Identifier: MIT
/* What libc keeps for the whole process: the environment, and the arguments of exit handlers. */
#include <pagegc.h>

#include "os/rebind.h"
#include "roots/holds.h"
#include "thread/mutator.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

int __cxa_atexit(void (*handler)(void *), void *argument, void *library);

WRAPS_LIBC(setenv)
WRAPS_LIBC(putenv)
WRAPS_LIBC(on_exit)
WRAPS_LIBC(__cxa_atexit)

/* Held where libc holds its own, so it adds no order of locks. */
static pthread_mutex_t environment_mutex = PTHREAD_MUTEX_INITIALIZER;

/* Returns how many it found, up to `limit`. Without `copies` it only counts. */
static size_t copy_entries(uintptr_t *copies, size_t limit)
{
	size_t found = 0;

	for (char **entry = environ; entry && *entry && found < limit; entry++) {
		uintptr_t value = (uintptr_t)*entry;

		if (copies)
			WRITE_ONCE(copies[found], value);
		found += may_point_into_heap(value);
	}
	return found;
}

/*
 * setenv and putenv reallocate the array before they update `environ`, so its objects are held
 * meanwhile. The child of a vfork must not wait for a pause, which waits for its parent.
 */
static int change_environment(char *entry, const char *name, const char *value, int replaces)
{
	__auto_type set = LIBC(setenv);
	__auto_type put = LIBC(putenv);
	const uintptr_t key = (uintptr_t)&environment_mutex;
	int result = -1;

	pthread_mutex_lock(&environment_mutex);

	size_t count = mutator_is_borrowed() ? 0 : copy_entries(NULL, SIZE_MAX);
	struct hold *hold = count ? hold_add(&(struct hold){ .key = key, .count = count }) : NULL;

	if (hold)
		copy_entries(hold->values, count);
	if (hold || !count)
		result = entry ? put(entry) : set(name, value, replaces);
	else
		errno = ENOMEM;
	if (hold)
		hold_remove(key);
	pthread_mutex_unlock(&environment_mutex);
	PGC_KEEP_ALIVE(entry);
	return result;
}

WEAK_EXPORT int setenv(const char *name, const char *value, int replaces)
{
	return change_environment(NULL, name, value, replaces);
}

WEAK_EXPORT int putenv(char *entry)
{
	return change_environment(entry, NULL, NULL, 0);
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
