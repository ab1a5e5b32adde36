/* SPDX-License-Identifier: MIT */
/*
 * pagegc: generational garbage collection for plain C pointers.
 *
 * Stacks, registers, static data and thread-locals are roots. The default collector moves no
 * object; the others move those that no root points into. A declared pointer slot holds NULL, the
 * start of an object, an address outside the heap, or an integer with its low bit set. A call that
 * fails returns NULL or -1, sets errno, and leaves the reason in pgc_error().
 */
#ifndef PAGEGC_H
#define PAGEGC_H
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct pgc_type pgc_type;

/* Options are "key=value,..." or NULL; PAGEGC_OPTIONS overrides them. Succeeds once. */
int pgc_init(const char *options);
/* Why the calling thread's last failed call failed. */
const char *pgc_error(void);

/*
 * A struct, with the offsets of its pointers. Types are permanent; the arguments are copied.
 * PGC_TYPE takes the names of the fields instead.
 */
const pgc_type *pgc_type_define(const char *name, size_t size, const size_t *pointer_offsets,
				size_t pointer_count);
/*
 * A struct that ends in a flexible array of `element`, or of pointers if that is NULL.
 * `tail_offset` is the array's offset. Allocate it with pgc_new_flexible.
 */
const pgc_type *pgc_type_define_flexible(const char *name, size_t tail_offset,
					 const size_t *pointer_offsets, size_t pointer_count,
					 const pgc_type *element);

/*
 * Every object is zeroed, and 16-aligned unless <pagegc/narrow.h> says otherwise. When the heap is
 * full: NULL, with errno ENOMEM.
 */
void *pgc_new(const pgc_type *type);
void *pgc_new_pointers(size_t count);
void *pgc_new_bytes(size_t size); /* holds no pointers */
void *pgc_new_array(const pgc_type *element, size_t count);
void *pgc_new_flexible(const pgc_type *type, size_t tail_count);

/* An object that never moves. Each word that points into another object keeps that alive. */
void *pgc_new_untyped(size_t size);

/*
 * Resizes an object of pgc_new_bytes, _pointers or _untyped, or a fixed one of those, to `size`
 * bytes: in place where it can, or else by a copy. The new part is zeroed. NULL gives an untyped
 * object. If it fails, or copies, the old object stays as it was.
 */
void *pgc_realloc(void *object, size_t size);

/*
 * Objects that never move, so that their address may be kept anywhere while something else keeps
 * them alive. `count` is the length of an array, or of the tail if the type is flexible.
 */
void *pgc_new_fixed(const pgc_type *type, size_t count);
void *pgc_new_fixed_pointers(size_t count);
void *pgc_new_fixed_bytes(size_t size);

void pgc_collect(void); /* the whole heap; gives free memory back to the kernel */
void pgc_collect_young(void);
/* The whole heap, in a cycle that other threads run beside, if the collector has such cycles. */
void pgc_collect_concurrently(void);

/* Makes memory outside the heap a root, until it is removed by the same start. */
int pgc_roots_add(void *start, size_t size);
int pgc_roots_remove(void *start);

/* pthread_create, under a name that needs no interposing. */
int pgc_thread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
		      void *argument);
/* For a thread that the library did not see start. It is detached when it ends, or on request. */
int pgc_thread_attach(void);
int pgc_thread_detach(void);

/*
 * Returns function(argument), during which this thread gets no stop signal, and so no EINTR from
 * one. The function may use only objects that its callers or `argument` point into, and of those
 * only the parts that are no pointer slots. It may not allocate.
 */
void *pgc_blocking(void *(*function)(void *), void *argument);

/* Keeps the object that `pointer` points into alive and in place, up to this statement. */
#define PGC_KEEP_ALIVE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

#include <pagegc/inline.h>

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#include <pagegc/stats.h>
#include <pagegc/store.h>

#include <pagegc/narrow.h>

#include <pagegc/type.h>
#endif
