/* SPDX-License-Identifier: MIT */
/* What the entry points share about objects. Failures go through fail(), and name `call`. */
#pragma once
#include "api/init.h"
#include "heap/model.h"
#include "thread/world.h"
#include "weak/references.h"

struct pgc_loader {
	void **slots; /* a pointer slot: a list of pairs, each with an array of slots */
	struct loader *loader;
};

/* Under the heap lock: stands for the default loader, which has no object in the heap. */
extern struct pgc_loader default_loader_object;

/* An object of one of the library's own types. A loader is fixed. */
void *new_own_object(const char *call, size_t type_index);

/* An object that the caller can do without: no finalizer is waited for, and no handler called. */
void *new_without_relief(uint64_t header, size_t size, bool fixed);
/* An object without a type. */
void *new_plain(const char *call, uint64_t header, size_t size, bool fixed);

/* A NULL loader is the default one. */
const pgc_type *define_type(const char *call, enum slot_width width, pgc_loader *loader,
			    const struct pgc_layout *layout);

/* Makes a reference like `model`, after checking its fields. */
struct pgc_ref *reference_new(const char *call, const struct pgc_ref *model);
/* The same without allocating, in a new object of TYPE_REF. Returns 0 or -1. */
int reference_fill(const char *call, struct pgc_ref *ref, const struct pgc_ref *model);

/* Returns 0 if an object may have that size, or else -1. */
int check_size(const char *call, size_t element, size_t count);
bool is_type(const char *call, const pgc_type *type);
/* Returns 0 if it fails. */
uint64_t identity_hash(const char *call, const void *object);

/* Under the heap lock: returns 0 if the pointer is the start of an object, or else -1. */
int check_object(const char *call, const void *pointer);
/* The same for any value that a pointer slot may hold. */
int check_slot_value(const char *call, const void *value);

/* Runs one of those two. A cell needs no lock, since the caller keeps a true one alive. */
static inline int check_unlocked(int (*check)(const char *call, const void *pointer),
				 const char *call, const void *pointer)
{
	if (object_model->finds_without_lock)
		return check(call, pointer);
	HOLD_HEAP_LOCK;
	return check(call, pointer);
}

/* Takes no lock, so it cannot tell every wild pointer. */
bool is_own_object(const char *call, const void *object, size_t type_index);

/* Under the heap lock: a list of arrays, linked by their first slots. The others are handles. */
extern void **handle_chunks;

/* Assigns to a pointer slot in a way that every barrier sees. */
#define SET_SLOT(slot, value) pgc_copy_and_mark(&(slot), &(const void *){ value }, 1)
