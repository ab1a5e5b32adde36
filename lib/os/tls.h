/* SPDX-License-Identifier: MIT */
/* Where glibc keeps a thread's thread-locals. A thread is named by its thread pointer. */
#pragma once
#include "base/base.h"

/*
 * An entry of a dynamic thread vector (DTV). A vector is named here by its first entry, which holds
 * the highest module number that it has room for. The block of module n is in entry n + 1.
 */
struct dtv_entry {
	uintptr_t value, unused;
};

#define DTV_UNALLOCATED UINTPTR_MAX

static inline uintptr_t dtv_entry_address(uintptr_t vector, size_t module)
{
	return vector + (module + 1) * sizeof(struct dtv_entry);
}

/* Learns the layout, and tries it on the calling thread. Returns 0, or -1 through fail(). */
int tls_init(void);

/* What glibc takes for them of each new thread's stack; 0 if it does not say. Enters the loader. */
size_t tls_static_size(void);

/* The blocks that every thread has from its start, and the room for those that dlopen adds. */
struct range tls_static_range(uintptr_t thread);

/* Whether the calling thread is to end at its next cancellation point. Async-signal-safe. */
bool tls_cancellation_is_due(void);

enum { TLS_KEY_BLOCKS = 32 };

/*
 * A block of the thread's values of pthread keys; empty if it has set none of those. The blocks
 * stay until its last destructor has run.
 */
struct range tls_key_block(uintptr_t thread, size_t index);

/* While the thread is resizing its vector, this one may have been freed. */
uintptr_t tls_vector(uintptr_t thread);

/* The highest module number in `vector`, or 0 if that memory does not look like this thread's. */
size_t tls_vector_length(uintptr_t thread, uintptr_t vector);
