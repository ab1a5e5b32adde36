// SPDX-License-Identifier: MIT
#include "os/libc.h"

#include "os/os.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <gnu/libc-version.h>
#include <link.h>

static struct range code, constants;

static int survey(struct dl_phdr_info *object, size_t size, void *unused)
{
	/* The string is the library's own, while a function's address may be a stub's. */
	uintptr_t landmark = (uintptr_t)gnu_get_libc_version();
	struct range executable = { 0 }, relocated = { 0 };
	bool is_libc = false;

	(void)size;
	(void)unused;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *header = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + header->p_vaddr;
		struct range segment = { start, start + header->p_memsz };

		is_libc |= header->p_type == PT_LOAD && range_contains(segment, landmark);
		if (header->p_type == PT_LOAD && header->p_flags & PF_X)
			executable = segment;
		if (header->p_type == PT_GNU_RELRO)
			relocated = segment;
	}
	if (!is_libc)
		return 0;
	code = executable;
	constants.start = align_down(relocated.start, OS_PAGE_SIZE);
	constants.end = align_down(relocated.end, OS_PAGE_SIZE);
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
