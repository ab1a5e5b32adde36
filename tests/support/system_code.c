// SPDX-License-Identifier: MIT
#include "support/system_code.h"

#include "os/loader.h"
#include "support/child.h"

#include <dlfcn.h>

static int find_code(struct dl_phdr_info *object, size_t size, void *data)
{
	struct system_code *library = data;

	(void)size;
	library->code = loader_segment(object, PT_LOAD, PF_X);
	return object->dlpi_addr == library->base;
}

struct system_code system_code(const char *name)
{
	void *handle = dlopen(name, RTLD_NOW);
	struct link_map *map;

	assert_non_null(handle);
	assert_int_equal(dlinfo(handle, RTLD_DI_LINKMAP, &map), 0);

	struct system_code library = { .path = map->l_name, .base = map->l_addr };

	assert_true(dl_iterate_phdr(find_code, &library));
	return library;
}
