/* SPDX-License-Identifier: MIT */
/*
 * The part of libgc 8.2's binary interface that more than one file needs. Its allocation lock is
 * the heap lock. A program may hold its own copy of any variable here, and assign to it directly.
 */
#pragma once
#include "thread/world.h"

typedef unsigned long GC_word;

enum { GC_SUCCESS, GC_DUPLICATE, GC_NO_MEMORY, GC_UNIMPLEMENTED, GC_NOT_FOUND };

enum { UNLIMITED_MS = 999999 };

/* The first four have these numbers in programs. */
enum {
	KIND_ATOMIC,
	KIND_NORMAL,
	KIND_UNCOLLECTABLE,
	KIND_ATOMIC_UNCOLLECTABLE,
	KIND_TYPED,
	KIND_TYPED_ARRAY,
	OWN_KINDS,
};

typedef void *(*GC_fn_type)(void *data);
typedef void *(*GC_oom_func)(size_t size);
typedef void (*GC_finalization_proc)(void *object, void *data);
typedef void (*GC_warn_proc)(char *format, GC_word argument);
typedef void (*GC_abort_func)(const char *message);
typedef void (*GC_plain_proc)(void);
typedef void (*GC_object_proc)(void *object);
typedef void (*GC_on_heap_resize_proc)(GC_word size);

#pragma GCC visibility push(default)

extern GC_word GC_gc_no, GC_free_space_divisor, GC_non_gc_bytes;
extern int GC_all_interior_pointers, GC_dont_gc, GC_no_dls, GC_find_leak, GC_parallel;
extern unsigned long GC_time_limit;
extern char *GC_stackbottom;
extern void *GC_least_plausible_heap_addr, *GC_greatest_plausible_heap_addr;

void GC_init(void);
void GC_enable_incremental(void);
int GC_is_incremental_mode(void);
void GC_set_force_unmap_on_gcollect(int value);
void GC_set_max_heap_size(GC_word size);
size_t GC_get_heap_size(void);
size_t GC_get_free_bytes(void);
void GC_register_displacement(size_t offset);
void GC_debug_register_displacement(size_t offset);
void GC_set_find_leak(int value);
void GC_gcollect(void);

void GC_err_printf(const char *format, ...) __attribute__((format(printf, 1, 2)));

void *GC_malloc(size_t size);
void *GC_generic_malloc(size_t size, int kind);
void *GC_base(void *address);

int GC_thread_is_registered(void);
void *GC_call_with_gc_active(GC_fn_type function, void *data);

#pragma GCC visibility pop

/* For the many calls that are one expression. Settings take no lock, so callbacks may use them. */
#define FORWARD(type, name, parameters, expression) \
	EXPORT type name parameters                 \
	{                                           \
		return expression;                  \
	}
#define GETTER(type, name, expression) FORWARD(type, name, (void), expression)
#define SETTER(type, name, variable) FORWARD(void, name, (type value), WRITE_ONCE(variable, value))
#define SETTING(type, name, variable)         \
	SETTER(type, GC_set_##name, variable) \
	GETTER(type, GC_get_##name, READ_ONCE(variable))

/*
 * Another name for a function of the same file. In the C calling conventions, that need not know of
 * further arguments, such as the file and line that are passed to a GC_debug_ call.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares that name */
#define ALIAS(name, function) \
	EXPORT extern __typeof__(function) name __attribute__((alias(#function)))
/* NOLINTEND(bugprone-macro-parentheses) */
