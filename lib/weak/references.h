/* SPDX-License-Identifier: MIT */
/*
 * References and finalizers, for every kind of trace.
 *
 * Traces know nothing of them: a reference's referent is no slot. Instead each reference is on a
 * list, which is gone through when the strong pointers have been followed. This is what pauses do;
 * concurrent/weak_cycle.h has the part of a concurrent cycle.
 */
#pragma once
#include <pagegc/references.h>
#include <pagegc/runtime.h>

#include "heap/object.h"
#include "os/os.h"
#include "weak/weak_list.h"

struct reachability;

enum ref_kind { REF_SOFT, REF_WEAK, REF_EPHEMERON, REF_PHANTOM, REF_FINAL, REF_FINAL_DUE };

struct pgc_ref {
	/* Pointer slots. */
	struct pgc_queue *queue;
	struct pgc_ref *next; /* in the queue */
	void *data;
	void *revived; /* a finalizer's object, once it is due */

	/* No trace sees these two; references.c keeps them right. Both are 0 once cleared. */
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
	return heap_memory(object);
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

static inline uint64_t references_now(void)
{
	return os_now_ns() / NS_PER_MS;
}

extern struct weak_list references_list;

/* A futex that grows whenever references have been put on queues. */
extern uint32_t references_enqueued;

/* Under the heap lock: makes a new object a copy of `model`. Returns 0, or -1 through fail(). */
int references_add(struct pgc_ref *ref, const struct pgc_ref *model);

/* Soft references that have gone unread for longer are no stronger than weak ones. */
void references_set_soft_lifetime(uint64_t ms);
/* By references_now: those last read before this. */
extern uint64_t references_soft_cutoff;

/* Whether there are any that a trace of the young, or of more, has to look at. */
bool references_exist(bool covers_old);

/*
 * For a trace that moves nothing: one pass that keeps what soft references and ephemerons are known
 * to, and drains none of it. Returns whether there was any.
 */
bool references_keep_due(const struct reachability *trace);
/* Clears, revives and enqueues. Afterwards the trace is complete. */
void references_process(const struct reachability *trace);

/* Under the heap lock: empties a reference and enqueues it. A finalizer keeps `referent`. */
void references_enqueue(struct pgc_ref *ref, uintptr_t referent);
/* Under the heap lock, which keeps the collector off the queue. NULL if it is empty. */
struct pgc_ref *references_dequeue(struct pgc_queue *queue);
/* Wakes the threads that wait at queues, if there is news. */
void references_announce(void);

/* Between a compaction's plan and its move. */
void references_forward(uintptr_t (*new_address)(uintptr_t object));
/* Ends a pause that has processed or forwarded them. */
void references_settle(void);

/* Reports a reference and what it names, which relocation must leave in place. */
void reference_hold(uintptr_t object, void (*hold)(uintptr_t object));
