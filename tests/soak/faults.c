// SPDX-License-Identifier: MIT
/*
 * soak.mk renames the library's calls of mmap and the others to faulty_mmap and so on, which
 * spares the test's own calls. It also wraps the three functions at the end.
 */
#include "base/base.h"
#include "soak/soak.h"
#include "support/shadow_objects.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static const struct plan *injected;
static uint64_t calls[FAULT_KINDS];
static __thread bool is_spared, is_verifying;

void faults_inject(const struct plan *plan)
{
	store_release(injected, plan);
}

void faults_spare_thread(bool spared)
{
	is_spared = spared;
}

/* The seed decides which calls of a kind fail, counted over all threads. */
static bool fails(enum fault kind)
{
	const struct plan *plan = load_acquire(injected);

	if (!plan || !plan->calls_per_fault[kind] || is_spared || is_verifying)
		return false;

	uint64_t call = __atomic_fetch_add(&calls[kind], 1, __ATOMIC_RELAXED);
	/* A shortage lasts, so in some cases they fail in runs of 2, 4 or 8. */
	uint64_t random = (plan->seed + kind + (call >> plan->seed / 56 % 4)) * 0x9e3779b97f4a7c15;

	random ^= random >> 29;
	if (random_below(&random, plan->calls_per_fault[kind]))
		return false;
	count_up(COUNT_FAULTS + kind, 1);
	errno = ENOMEM;
	return true;
}

void *faulty_mmap(void *start, size_t size, int protection, int flags, int file, off_t offset)
{
	return fails(FAULT_MMAP) ? MAP_FAILED : mmap(start, size, protection, flags, file, offset);
}

void *faulty_mremap(void *start, size_t old_size, size_t size, int flags, void *target)
{
	return fails(FAULT_MREMAP) ?
		       MAP_FAILED :
		       mremap(start, old_size, size, flags, flags & MREMAP_FIXED ? target : NULL);
}

int faulty_madvise(void *start, size_t size, int advice)
{
	return fails(FAULT_MADVISE) ? -1 : madvise(start, size, advice);
}

long faulty_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (number == SYS_process_madvise && fails(FAULT_MADVISE))
		return -1;
	return syscall(number, a, b, c, d, e, f);
}

int faulty_ioctl(int file, unsigned long request, void *argument)
{
	return fails(FAULT_IOCTL) ? -1 : ioctl(file, request, argument);
}

void *faulty_malloc(size_t size)
{
	return fails(FAULT_MALLOC) ? NULL : malloc(size);
}

void *faulty_calloc(size_t count, size_t size)
{
	return fails(FAULT_MALLOC) ? NULL : calloc(count, size);
}

char *faulty_strdup(const char *text)
{
	return fails(FAULT_MALLOC) ? NULL : strdup(text);
}

/* It calls malloc. */
int faulty_pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes)
{
	return fails(FAULT_MALLOC) ? ENOMEM : pthread_getattr_np(thread, attributes);
}

__attribute__((weak)) void __tsan_mutex_pre_lock(void *mutex, unsigned int flags);
__attribute__((weak)) void __tsan_mutex_post_lock(void *mutex, unsigned int flags, int recursion);

/* It gets no failure. gcc 12's ThreadSanitizer does not know this call, and must be told. */
int faulty_pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock,
				   const struct timespec *deadline)
{
	enum { TRY_LOCK = 1 << 4 };
	int error = pthread_mutex_clocklock(mutex, clock, deadline);

	if (!error && __tsan_mutex_pre_lock) {
		__tsan_mutex_pre_lock(mutex, TRY_LOCK);
		__tsan_mutex_post_lock(mutex, TRY_LOCK, 0);
	}
	return error;
}

static __typeof__(&pthread_create) create_thread;

static int faulty_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
				 void *(*start)(void *), void *argument)
{
	return fails(FAULT_THREAD) ? EAGAIN :
				     READ_ONCE(create_thread)(thread, attributes, start, argument);
}

void *__real_os_libc_symbol(void **cache, const char *name);

void *__wrap_os_libc_symbol(void **cache, const char *name)
{
	void *symbol = __real_os_libc_symbol(cache, name);

	if (strcmp(name, "pthread_create") != 0)
		return symbol;
	WRITE_ONCE(create_thread, symbol);
	return faulty_pthread_create;
}

/* verify=1 stops a program that has no memory for the check. */
#define SPARE(function)               \
	void __real_##function(void); \
	void __wrap_##function(void)  \
	{                             \
		is_verifying = true;  \
		__real_##function();  \
		is_verifying = false; \
	}

SPARE(verify_before)
SPARE(verify_after)
