/* SPDX-License-Identifier: MIT */
/* What an execution engine needs of the heap: loaders, more layouts, and more kinds of root. */
#ifndef PAGEGC_RUNTIME_H
#define PAGEGC_RUNTIME_H
#include <pagegc.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/*
 * A loader is an object that never moves. Each instance of its types keeps it alive; a pointer to
 * one of its types, slots or metadata does not. When it dies those are freed, and then
 * unload(data) is called like a finalizer. `data` is not a pointer slot. Where a call takes a
 * loader, NULL is the default one, which is permanent.
 */
typedef struct pgc_loader pgc_loader;

pgc_loader *pgc_loader_new(void (*unload)(void *data), void *data);
/* For statics and constants: a fixed array of pointers that lives as long as the loader. */
void **pgc_loader_slots(pgc_loader *loader, size_t count);
/* Zeroed memory of the metaspace, aligned as from malloc, and no root. */
void *pgc_loader_metadata(pgc_loader *loader, size_t size);

struct pgc_layout {
	const char *name;
	size_t size; /* of a flexible type: the offset of its tail */
	const size_t *pointer_offsets;
	size_t pointer_count;

	bool is_flexible;
	const pgc_type *element; /* of the tail; NULL for words that are like the type's own */

	/*
	 * For unions and NaN-boxed values, in place of offsets: whether a word is a pointer slot
	 * now. It is asked only about words that look like one. It runs in a pause, on any thread,
	 * and may read nothing but `object`: in an array or a tail, that is the element.
	 */
	bool (*is_pointer)(const void *object, const void *word);
};

/* Fails with ENOMEM at metaspace-max, if unloading does not help. */
const pgc_type *pgc_loader_define(pgc_loader *loader, const struct pgc_layout *layout);

/* NULL for an object from pgc_new_pointers, _bytes or _untyped. An array's is its element's. */
const pgc_type *pgc_type_of(const void *object);
const char *pgc_type_name(const pgc_type *type);
pgc_loader *pgc_type_loader(const pgc_type *type);

/*
 * Runs a statement that no pause can come into the middle of, such as the change of a union and its
 * tag. It must be short, and must not allocate, block or jump out.
 */
#define PGC_WITHOUT_PAUSE(...)                       \
	do {                                         \
		__asm__ volatile("" : : : "memory"); \
		pgc_thread_buffer.busy++;            \
		__asm__ volatile("" : : : "memory"); \
		__VA_ARGS__;                         \
		__asm__ volatile("" : : : "memory"); \
		pgc_thread_buffer.busy--;            \
		__asm__ volatile("" : : : "memory"); \
	} while (0)

/* The same for as long as the object lives, and never 0. Returns 0 if it fails. */
uint64_t pgc_identity_hash(const void *object);

/* A root that may be kept anywhere, and lets its object move. It holds what a slot may hold. */
typedef struct pgc_handle pgc_handle;

pgc_handle *pgc_handle_new(void *object);
void *pgc_handle_get(const pgc_handle *handle);
void pgc_handle_set(pgc_handle *handle, void *object);
void pgc_handle_free(pgc_handle *handle);

/*
 * Called on the allocating thread, with no lock held, when an allocation is about to fail. It may
 * allocate, and is not called for that. If it returns true, the allocation is tried again.
 */
void pgc_on_out_of_memory(bool (*handler)(size_t size, void *data), void *data);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
