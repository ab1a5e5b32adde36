// SPDX-License-Identifier: MIT
/* The calls behind GC_DEBUG. */
#include "libgc/internal.h"

#pragma GCC visibility push(default)
extern int GC_gcj_debug_kind;
void *GC_malloc_atomic(size_t size);
void *GC_malloc_uncollectable(size_t size);
void *GC_malloc_atomic_uncollectable(size_t size);
void *GC_realloc(void *object, size_t size);
void GC_free(void *object);
char *GC_strdup(const char *text);
char *GC_strndup(const char *text, size_t most);
#pragma GCC visibility pop

EXPORT const size_t GC_debug_header_size = 0;

GETTER(size_t, GC_get_debug_header_size, GC_debug_header_size)
FORWARD(void *, GC_debug_malloc, (size_t size), GC_malloc(size))
ALIAS(GC_debug_malloc_ignore_off_page, GC_debug_malloc);
ALIAS(GC_debug_malloc_stubborn, GC_debug_malloc);
ALIAS(GC_debug_malloc_replacement, GC_debug_malloc);
FORWARD(void *, GC_debug_malloc_atomic, (size_t size), GC_malloc_atomic(size))
ALIAS(GC_debug_malloc_atomic_ignore_off_page, GC_debug_malloc_atomic);
FORWARD(void *, GC_debug_malloc_uncollectable, (size_t size), GC_malloc_uncollectable(size))
FORWARD(void *, GC_debug_malloc_atomic_uncollectable, (size_t size),
	GC_malloc_atomic_uncollectable(size))
FORWARD(void *, GC_debug_generic_or_special_malloc, (size_t size, int kind),
	GC_generic_malloc(size, kind))
FORWARD(void *, GC_debug_realloc, (void *object, size_t size), GC_realloc(object, size))
ALIAS(GC_debug_realloc_replacement, GC_debug_realloc);
FORWARD(void, GC_debug_free, (void *object), GC_free(object))
FORWARD(char *, GC_debug_strdup, (const char *text), GC_strdup(text))
FORWARD(char *, GC_debug_strndup, (const char *text, size_t most), GC_strndup(text, most))

EXPORT void *GC_debug_gcj_malloc(size_t size, void *type)
{
	if (!GC_gcj_debug_kind)
		abort_client("%s was called before GC_init_gcj_malloc", __func__);

	void **object = GC_generic_malloc(size, GC_gcj_debug_kind);

	if (object)
		*object = type;
	return object;
}

#define REGISTRAR(name)                                                                      \
	EXPORT void GC_##name(void *object, GC_finalization_proc function, void *data,       \
			      GC_finalization_proc *old_function, void **old_data);          \
	EXPORT void GC_debug_##name(void *object, GC_finalization_proc function, void *data, \
				    GC_finalization_proc *old_function, void **old_data)     \
	{                                                                                    \
		GC_##name(object, function, data, old_function, old_data);                   \
	}

REGISTRAR(register_finalizer)
REGISTRAR(register_finalizer_ignore_self)
REGISTRAR(register_finalizer_no_order)
REGISTRAR(register_finalizer_unreachable)
