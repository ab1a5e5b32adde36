// SPDX-License-Identifier: MIT
/* What libc keeps for the whole process: the environment, and the arguments of exit handlers. */
#include <pagegc.h>

#include "os/rebind.h"
#include "roots/holds.h"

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

/* setenv and putenv reallocate the array before they update `environ`, so its objects are held. */
static int change_environment(char *entry, const char *name, const char *value, int replaces)
{
	__auto_type set = LIBC(setenv);
	__auto_type put = LIBC(putenv);
	struct hold hold = { .key = (uintptr_t)&environment_mutex };
	int result = -1;

	pthread_mutex_lock(&environment_mutex);

	struct range entries = { (uintptr_t)environ, (uintptr_t)environ };

	while (entries.end && *(char **)entries.end)
		entries.end += sizeof(char *);
	hold.count = copy_heap_words(&entries, 1, NULL, 0);
	if (!hold.count || hold_add(&hold, &entries, 1))
		result = entry ? put(entry) : set(name, value, replaces);
	else
		errno = ENOMEM;
	if (hold.count)
		hold_remove(hold.key);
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
