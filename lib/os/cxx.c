// SPDX-License-Identifier: MIT
/*
 * A C++ program has one runtime, which comes next in the search order. In a C program, each plugin
 * brings its own, out of sight of the others: libstdc++, libc++abi, or a copy inside itself.
 */
#include "os/cxx.h"

#include "os/libc.h"
#include "os/loader.h"
#include "os/os.h"
#include "os/peek.h"
#include "os/rebind.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define GUESSED_BLOCK_SIZE (4 * KIB)

static struct rebinding interposed[CXX_FUNCTION_COUNT] = {
	[CXX_ALLOCATE_EXCEPTION] = { .name = "__cxa_allocate_exception" },
	[CXX_INIT_PRIMARY_EXCEPTION] = { .name = "__cxa_init_primary_exception" },
	[CXX_THROW] = { .name = "__cxa_throw" },
	[CXX_START_THREAD] = { .name = CXX_START_THREAD_NAME },
	[CXX_DESTROY_THREAD_STATE] = { .name = CXX_DESTROY_THREAD_STATE_NAME },
	[CXX_CONSTRUCT_RESULT] = { .name = CXX_CONSTRUCT_RESULT_NAME },
	[CXX_DESTROY_RESULT] = { .name = CXX_DESTROY_RESULT_NAME },
};

static const char *const shared_runtimes[] = { "libstdc++.so.6", "libc++abi.so.1" };

/* Every runtime has it, and this library does not. */
__attribute__((weak)) void *__cxa_begin_catch(void *exception);

/* A loaded object. Once some object has been unloaded, its link map may be another's. */
struct client {
	const struct link_map *map;
	unsigned long long unloads;
};

struct binding {
	struct binding *next;
	struct client client;
	void *functions[CXX_FUNCTION_COUNT];
};

static void *global[CXX_FUNCTION_COUNT];
static struct binding *bindings; /* only ever added to */

static int count_unloads(struct dl_phdr_info *object, size_t size, void *unloads)
{
	(void)size;
	*(unsigned long long *)unloads = object->dlpi_subs;
	return 1;
}

static struct client client_at(void *address)
{
	struct client client = { .map = loader_map_at(address) };

	dl_iterate_phdr(count_unloads, &client.unloads);
	return client;
}

static struct client client_named(const char *name)
{
	void *error = loader_take_error(), *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
	struct link_map *map = NULL;

	if (library) {
		dlinfo(library, RTLD_DI_LINKMAP, &map);
		dlclose(library);
	}
	loader_restore_error(error);
	return client_at(map ? map->l_ld : NULL);
}

/* All at once: a thread that needs another later may be one that a dlopen is waiting for. */
static void look_up(void *scope, void **functions)
{
	for (size_t i = 0; i < CXX_FUNCTION_COUNT; i++) {
		void *function = dlsym(scope, interposed[i].name);

		WRITE_ONCE(functions[i],
			   loader_map_at(function) == loader_map_at(global) ? NULL : function);
	}
}

__attribute__((constructor)) static void prepare_interposers(void)
{
	for (size_t i = 0; i < CXX_FUNCTION_COUNT; i++)
		rebind_offer(&interposed[i]);
	if (!__cxa_begin_catch)
		return;
	look_up(RTLD_NEXT, global);
	(void)dlerror();
}

/* The handle is never closed, so that the runtime outlasts its clients. */
static void *open_runtime_of(struct client client)
{
	void *member = dlsym(RTLD_DEFAULT, "__cxa_begin_catch");
	void *scope = member || !client.map ? NULL : loader_open_at(client.map->l_ld);

	if (scope) {
		member = dlsym(scope, "__cxa_begin_catch");
		dlclose(scope);
	}
	return loader_open_at(member);
}

/* Stops at any other object that may be a runtime. The loader never unloads libstdc++. */
static int look_up_if_sole(struct dl_phdr_info *object, size_t size, void *data)
{
	void **functions = data, *member;

	(void)size;
	if (!rebind_look_up(object, "__cxa_begin_catch", &member))
		return 1;
	if (!member)
		return 0;
	if (functions[CXX_THROW] || strcmp(basename(object->dlpi_name), shared_runtimes[0]) != 0)
		return 1;
	for (size_t i = 0; i < CXX_FUNCTION_COUNT; i++)
		rebind_look_up(object, interposed[i].name, &functions[i]);
	return 0;
}

static void look_up_for(struct client client, void **functions)
{
	/* dlsym would wait for a dlopen, whose constructors may be waiting for this thread. */
	if (dl_iterate_phdr(look_up_if_sole, functions) == 0)
		return;
	memset(functions, 0, CXX_FUNCTION_COUNT * sizeof(*functions));

	void *error = loader_take_error(), *runtime = open_runtime_of(client);

	if (runtime)
		look_up(runtime, functions);
	loader_restore_error(error);
}

/* What is about to be thrown may be made of errno or dlerror(). */
static void *bind(struct client client, enum cxx_function function)
{
	KEEP_ERRNO;
	struct binding found = { .client = client }, *kept = malloc(sizeof(*kept));

	look_up_for(client, found.functions);
	if (kept) {
		*kept = found;
		while (!compare_exchange(bindings, &kept->next, kept, __ATOMIC_RELEASE))
			;
	}
	return found.functions[function];
}

static void *from_any_runtime(enum cxx_function function)
{
	for (struct binding *binding = load_acquire(bindings); binding; binding = binding->next)
		if (binding->functions[function])
			return binding->functions[function];
	return NULL;
}

static void *from_runtime_of(struct client client, enum cxx_function function)
{
	for (struct binding *binding = load_acquire(bindings); binding; binding = binding->next)
		if (binding->client.map == client.map && binding->client.unloads == client.unloads)
			return binding->functions[function];
	return bind(client, function);
}

void *os_cxx_function(enum cxx_function function, void *caller)
{
	void *found = READ_ONCE(global[function]);

	if (!found && function >= CXX_START_THREAD)
		found = from_any_runtime(function);
	if (!found)
		found = from_runtime_of(client_at(caller), function);
	/* Generated code is in no object, and a plugin may count on the library that loaded it. */
	for (size_t i = 0; !found && i < ARRAY_SIZE(shared_runtimes); i++)
		found = from_runtime_of(client_named(shared_runtimes[i]), function);
	if (!found)
		fatal("%s is called, but no C++ runtime defines it", interposed[function].name);
	return found;
}

bool os_cxx_has_threads(void)
{
	return READ_ONCE(global[CXX_START_THREAD]) || from_any_runtime(CXX_START_THREAD);
}

/* glibc puts a chunk's size before it, but a class or an allocator may have a pool of its own. */
static struct range block_after(size_t header, uintptr_t start)
{
	enum { FLAGS = 7, MIN_CHUNK = 32, CHUNK_ALIGNMENT = 16 };
	size_t chunk = header & ~(size_t)FLAGS;
	bool is_chunk = os_is_in_libc((uintptr_t)malloc) && chunk >= MIN_CHUNK && chunk < GIB &&
			(start | chunk) % CHUNK_ALIGNMENT == 0;

	return (struct range){ start,
			       start + (is_chunk ? chunk - sizeof(header) : GUESSED_BLOCK_SIZE) };
}

struct range os_cxx_block_warily(uintptr_t start)
{
	return block_after(os_peek_word(start - sizeof(size_t)), start);
}

reads_any_memory struct range os_cxx_block(uintptr_t start)
{
	if (!os_is_in_libc((uintptr_t)malloc))
		return block_after(0, start);
	if (start % OS_PAGE_SIZE < sizeof(size_t))
		return os_cxx_block_warily(start);
	return block_after(((const size_t *)start)[-1], start);
}
