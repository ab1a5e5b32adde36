/* SPDX-License-Identifier: MIT */
/*
 * What the collector asks of the interface above it: pagegc.h, or libgc's. All calls come under the
 * heap lock, but for the first two, whose answer is then a hint.
 */
#pragma once
#include "roots/roots.h"

struct binding {
	/* It sees marks and free cells between pauses, so only a cycle's marking is concurrent. */
	bool needs_whole_pauses;
	/* If its objects have kinds in place of types: the name of one. It needs no lock. */
	const char *(*kind_name)(unsigned int kind);
	/* Whether a collection may start now. */
	bool (*allows_collection)(bool is_asked_for);
	/* Whether it wants a young collection, or a marking, sooner than the heap's size asks. */
	bool (*wants_young)(void);
	bool (*wants_marking)(void);
	/* Whether so many young objects have finalizers that the dead must not become old. */
	bool (*awaits_finalizers)(void);
	/* The stages of a pause. Threads run during the first and the last. */
	void (*before_pause)(void), (*has_stopped)(void), (*has_swept)(void), (*after_pause)(void);

	/*
	 * The rest run with the world stopped, on the thread that stopped it. With `only_young`,
	 * what was there before the last pause and cannot have changed may be left out. It returns
	 * what roots_scan does.
	 */
	bool (*scan_roots)(struct root_visitor *visitor, bool only_young);
	/* These may be NULL. For the verifier: what waits for its finalizer, and must be kept. */
	void (*scan_queue)(struct root_visitor *visitor);
	void (*scan_cell)(struct range cell, struct root_visitor *visitor);
	/* In a snapshot's copy, in place of the stages of a pause: gets ready for scan_roots. */
	void (*begin_snapshot)(void);
	/* Its own part of weak_process. See the end of cell_tracer.h. */
	void (*process_weak)(bool only_young);
};

/* That of pagegc.h, unless libgc's interface has started the heap. */
extern const struct binding *binding;
