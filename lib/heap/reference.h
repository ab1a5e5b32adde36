/* SPDX-License-Identifier: MIT */
/* The objects behind references, finalizers and queues. */
#pragma once
#include <pagegc/references.h>
#include <pagegc/runtime.h>

#include "heap/object.h"

enum ref_kind { REF_SOFT, REF_WEAK, REF_EPHEMERON, REF_PHANTOM, REF_FINAL, REF_FINAL_DUE };

struct pgc_ref {
	/* Pointer slots. */
	struct pgc_queue *queue;
	struct pgc_ref *next; /* in the queue */
	void *data;
	void *revived; /* a finalizer's object, once it is due */

	/* No trace sees these two; weak/references.c keeps them right. Both are 0 once cleared. */
	uintptr_t referent;
	union {
		uintptr_t value; /* of an ephemeron */
		void (*finalize)(void *object, void *data);
	};

	union {
		uint64_t last_read; /* soft: by references_now */
		uint64_t hash; /* an entry of a table */
		pgc_handle *handle; /* a finalizer's own root */
	};
	uint64_t made_after; /* the value of heap.markings_ended then */
	enum ref_kind kind;
	bool is_newly_cleared; /* by the running collection, which has yet to enqueue it */
};

static inline struct pgc_ref *ref_at(uintptr_t object)
{
	return (struct pgc_ref *)heap_word(object);
}

/* The object that an ephemeron's value points to, or 0. */
static inline uintptr_t ref_value_object(const struct pgc_ref *ref)
{
	uintptr_t value = ref->kind == REF_EPHEMERON ? READ_ONCE(ref->value) : 0;

	return points_into(heap_range(), value) ? address_of(value) : 0;
}

struct pgc_queue {
	struct pgc_ref *first;
};
