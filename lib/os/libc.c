// SPDX-License-Identifier: MIT
#include "os/libc.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

void *os_libc_symbol(void **cache, const char *name)
{
	void *symbol = READ_ONCE(*cache);

	if (likely(symbol))
		return symbol;
	symbol = dlsym(RTLD_NEXT, name);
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
