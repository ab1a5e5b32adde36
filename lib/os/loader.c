// SPDX-License-Identifier: MIT
#include "os/loader.h"

#include "os/os.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t *lock;

static int read_depth(struct dl_phdr_info *object, size_t size, void *mutex)
{
	(void)object;
	(void)size;
	return ((pthread_mutex_t *)mutex)->__data.__count;
}

/* The caller may hold other locks of the loader's, but a nested call takes only this one again. */
static int search(struct dl_phdr_info *object, size_t size, void *data)
{
	const struct range *state = data;
	pid_t self = gettid();

	(void)object;
	(void)size;
	for (uintptr_t at = state->start; at + sizeof(pthread_mutex_t) <= state->end;
	     at += _Alignof(pthread_mutex_t)) {
		pthread_mutex_t *mutex = (pthread_mutex_t *)at;
		unsigned int depth = READ_ONCE(mutex->__data.__count);

		if (READ_ONCE(mutex->__data.__owner) == self &&
		    (unsigned int)dl_iterate_phdr(read_depth, mutex) == depth + 1 &&
		    mutex[1].__data.__kind == PTHREAD_MUTEX_RECURSIVE)
			lock = mutex;
	}
	return 1;
}

int loader_find_lock(void)
{
	void *state = lock ? NULL : dlsym(RTLD_DEFAULT, "_rtld_global");
	const ElfW(Sym) *symbol = NULL;
	Dl_info unused;

	if (state && dladdr1(state, &unused, (void **)&symbol, RTLD_DL_SYMENT) && symbol)
		dl_iterate_phdr(search, &(struct range){ (uintptr_t)state,
							 (uintptr_t)state + symbol->st_size });
	return lock ? 0 : fail(ENOTSUP, "this C library locks its loader in an unknown way");
}

/*
 * The next lock in the loader's state guards its table of thread-locals. dlopen finishes
 * changing that after it has let go of ours, and a child that is forked just then aborts when it
 * starts a worker. So for a fork ours is taken while that one is free; a later call then waits for
 * ours first.
 */
void loader_lock(bool is_for_fork)
{
	if (!lock)
		return;

	/* The loader takes that one first, so it is too late for a caller that holds ours. */
	pthread_mutex_t *thread_locals = is_for_fork && !loader_is_held() ? lock + 1 : NULL;

	if (thread_locals)
		pthread_mutex_lock(thread_locals);
	pthread_mutex_lock(lock);
	if (thread_locals)
		pthread_mutex_unlock(thread_locals);
}

void loader_unlock(void)
{
	if (lock)
		pthread_mutex_unlock(lock);
}

void loader_unlock_in_child(void)
{
	/* It knows its holder by a thread id, which has changed. */
	if (lock)
		lock->__data.__owner = gettid();
	loader_unlock();
}

void loader_wake_waiters(void)
{
	if (lock)
		os_futex_wake_all((uint32_t *)&lock->__data.__lock);
}

bool loader_is_held(void)
{
	return lock && READ_ONCE(lock->__data.__owner) == gettid();
}

struct link_map *loader_map_at(const void *address)
{
	struct dl_find_object object;

	return _dl_find_object((void *)address, &object) == 0 ? object.dlfo_link_map : NULL;
}

void *loader_open_at(const void *address)
{
	const struct link_map *map = loader_map_at(address);

	return map ? dlopen(map->l_name[0] ? map->l_name : NULL, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

static struct range find_segment(const struct dl_phdr_info *object, uint32_t type, uint32_t flags,
				 const uintptr_t *address)
{
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *header = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + header->p_vaddr;
		struct range segment = { start, start + header->p_memsz };

		if (header->p_type == type && (header->p_flags & flags) == flags &&
		    (!address || range_contains(segment, *address)))
			return segment;
	}
	return (struct range){ 0 };
}

struct range loader_segment(const struct dl_phdr_info *object, uint32_t type, uint32_t flags)
{
	return find_segment(object, type, flags, NULL);
}

struct range loader_segment_at(const struct dl_phdr_info *object, uintptr_t address, uint32_t flags)
{
	return find_segment(object, PT_LOAD, flags, &address);
}

struct range loader_constants(const struct dl_phdr_info *object)
{
	struct range segment = loader_segment(object, PT_GNU_RELRO, 0);

	return (struct range){ align_down(segment.start, OS_PAGE_SIZE),
			       align_down(segment.end, OS_PAGE_SIZE) };
}

/* From the thread pointer to glibc's record of the last error, or 0 if that is unknown. */
static uintptr_t error_offset;

__attribute__((constructor(101))) static void find_error(void)
{
	void *record = dlsym(RTLD_DEFAULT, "__libc_dlerror_result");

	if (record)
		error_offset = (uintptr_t)record - (uintptr_t)__builtin_thread_pointer();
	else
		(void)dlerror();
}

static void *exchange_error(void *error)
{
	void **record = (void **)((uintptr_t)__builtin_thread_pointer() + error_offset);

	return error_offset ? __atomic_exchange_n(record, error, __ATOMIC_RELAXED) : NULL;
}

void *loader_take_error(void)
{
	return exchange_error(NULL);
}

void loader_restore_error(void *error)
{
	/* The call after the one that reports an error frees it. */
	if (dlerror())
		(void)dlerror();
	exchange_error(error);
}
