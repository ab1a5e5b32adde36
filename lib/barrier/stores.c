// SPDX-License-Identifier: MIT
/* The library's own pointer stores and PGC_COPY, which tell whichever back end PGC_STORE tells. */
#include <pagegc/store.h>

#include "barrier/core.h"
#include "os/loader.h"

#include <string.h>

enum { COPY_BATCH = 128 };

/* How the program was built. Set by constructors, which the loader runs one at a time. */
static const struct pgc_backend *announced;
static bool stores_differ;

/* A program may have its own copy of a plug-in's struct, but not of what that points to. */
static bool is_announced(const struct pgc_backend *backend)
{
	return announced && announced->name == backend->name;
}

/* The library that brought it may be closed, and our stores go on calling it. */
static void keep_loaded(const struct pgc_backend *plugin)
{
	void *programs_error = loader_take_error();

	(void)loader_open_at(plugin);
	loader_restore_error(programs_error);
}

void pgc_stores_start(const struct pgc_backend *backend)
{
	if (announced) {
		stores_differ |= !is_announced(backend);
	} else if (backend == &software_backend) {
		store_release(announced, backend);
	} else if (backend->version == PGC_BACKEND_VERSION) {
		/* Other versions are refused when they are loaded. */
		keep_loaded(backend);
		store_release(announced, backend);
	}
}

int stores_check(const struct pgc_backend *backend)
{
	if (!backend->stored)
		return 0;
	if (stores_differ)
		return fail(ENOTSUP, "the program's files were built for different barriers");
	if (is_announced(backend))
		return 0;
	if (backend == &software_backend)
		return fail(ENOTSUP, "the program was built without -DPGC_SOFTWARE_CARDS");
	if (announced && announced != &software_backend)
		return fail(ENOTSUP, "the program is linked with another plug-in, or another copy");
	return fail(ENOTSUP, "the program was built without this plug-in's -DPGC_STORE_HEADER");
}

/* Each batch passes through the stack, where it pins its objects until its cards are marked. */
static force_inline void copy_and_mark(char *to, const char *from, size_t size)
{
	const struct pgc_backend *backend = load_acquire(announced);
	bool backwards = (uintptr_t)to - (uintptr_t)from < size;
	void *batch[COPY_BATCH];

	for (size_t done = 0; done < size;) {
		size_t length = min_size(size - done, sizeof(batch));
		size_t first = backwards ? size - done - length : done;

		/* If gcc knew a bound, it would use a string instruction, which starts slowly. */
		if (!__builtin_constant_p(length))
			__asm__("" : "+r"(length));
		memcpy(batch, from + first, length);
		__asm__ volatile("" : : "r"(batch) : "memory");
		memcpy(to + first, batch, length);
		if (backend && backend->stored)
			backend->stored(to + first, length);
		__asm__ volatile("" : : "r"(batch), "r"(to), "r"(from) : "memory");
		done += length;
	}
}

void pgc_copy_and_mark(void *to, const void *from, size_t count)
{
	/* The library's own stores are mostly of one slot. */
	if (count == 1)
		copy_and_mark(to, from, sizeof(void *));
	else
		copy_and_mark(to, from, count * sizeof(void *));
}

void pgc_narrow_copy_and_mark(void *to, const void *from, size_t count)
{
	copy_and_mark(to, from, count * sizeof(uint32_t));
}
