// SPDX-License-Identifier: MIT
#include "os/libc.h"

#include "os/loader.h"
#include "os/system_call.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <gnu/libc-version.h>
#include <string.h>
#include <unistd.h>

static struct range code, constants;

static int survey(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size;
	(void)unused;
	/* The string is the library's own, while a function's address may be a stub's. */
	if (!loader_segment_at(object, (uintptr_t)gnu_get_libc_version(), 0).end)
		return 0;
	code = loader_segment(object, PT_LOAD, PF_X);
	constants = loader_constants(object);
	return 1;
}

__attribute__((constructor(101))) static void find_libc(void)
{
	dl_iterate_phdr(survey, NULL);
}

bool os_is_in_libc(uintptr_t address)
{
	return range_contains(code, address);
}

struct range os_libc_constants(void)
{
	return constants;
}

static bool has_two_layouts(const char *name)
{
	static const char prefix[] = "pthread_cond_";

	return !strncmp(name, prefix, sizeof(prefix) - 1) &&
	       strcmp(name, "pthread_cond_clockwait") != 0;
}

static _Noreturn void refuse_static_program(void)
{
	static const char text[] =
		"pagegc: this program was linked with -static, and must be linked with glibc dynamically\n";

	os_system_call(SYS_write, STDERR_FILENO, (long)text, sizeof(text) - 1, 0, 0, 0);
	_exit(127);
}

void *os_libc_symbol(void **cache, const char *name)
{
	void *symbol = READ_ONCE(*cache);

	if (likely(symbol))
		return symbol;
	symbol = dlsym(RTLD_NEXT, name);
	/* Before glibc 2.36 that finds the oldest version, whose condition variables differ. */
	if (has_two_layouts(name) && symbol == dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5"))
		symbol = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
	/* There dlopen would call the interposers, and so would fatal(). */
	if (!symbol && !dlsym(RTLD_DEFAULT, "gnu_get_libc_version"))
		refuse_static_program();
	if (!symbol) {
		/* The C library comes before this one in the search order. */
		void *libc = dlopen(LIBC_SO, RTLD_NOW | RTLD_NOLOAD);

		symbol = libc ? dlsym(libc, name) : NULL;
	}
	if (!symbol)
		fatal("%s is missing: pagegc needs glibc 2.35 or later, linked dynamically", name);
	WRITE_ONCE(*cache, symbol);
	return symbol;
}
