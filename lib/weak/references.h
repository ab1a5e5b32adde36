/* SPDX-License-Identifier: MIT */
/*
 * References and finalizers, for every kind of trace.
 *
 * Traces know nothing of them: a reference's referent is no slot. Instead each reference is on a
 * list, which is gone through when the strong pointers have been followed. This is what pauses do;
 * concurrent/weak_cycle.h has the part of a concurrent cycle.
 */
#pragma once
#include "heap/reference.h"
#include "os/os.h"
#include "trace/reachability.h"
#include "weak/weak_list.h"

static inline uint64_t references_now(void)
{
	return os_now_ns() / NS_PER_MS;
}

extern struct weak_list references_list;

/* A futex that grows whenever references have been put on queues. */
extern uint32_t references_enqueued;

/* Under the heap lock, held until the reference is filled in. Returns 0, or -1 through fail(). */
int references_add(struct pgc_ref *ref);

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
/* Wakes the threads that wait at queues, if there is news. */
void references_announce(void);

/* Between a compaction's plan and its move. */
void references_forward(uintptr_t (*new_address)(uintptr_t object));
/* Ends a pause that has processed or forwarded them. */
void references_settle(void);

/* Reports a reference and what it names, which relocation must leave in place. */
void reference_hold(uintptr_t object, void (*hold)(uintptr_t object));
