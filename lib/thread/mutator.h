/* SPDX-License-Identifier: MIT */
/* The record of each attached thread. */
#pragma once
#include "os/context.h"
#include "thread/world.h"

/* Who makes each step, and why that is safe, is in docs/internals/stopping.md. */
enum mutator_state {
	MUTATOR_DETACHED,
	MUTATOR_RUNNING,
	MUTATOR_ASKED, /* to stop; only the thread's own handler ends this */
	MUTATOR_PARKED, /* its context is saved, and it may run again when it likes */
	MUTATOR_HELD, /* parked, and must stay so until the world resumes */
	MUTATOR_IDLE, /* parked, and pauses pass it by: it must become active before it runs */
};

/* What the scans of roots know of a thread or a fiber. See roots/idle.h. */
enum stillness {
	HAS_RUN, /* since the last scan */
	WAS_SEEN_STILL,
	IS_SETTLED, /* its scan is recorded */
	CANNOT_SETTLE, /* until it parks again */
};

enum { MAX_TEMPORARIES = 4 };

struct temporary_buffer {
	uintptr_t start; /* or 0 */
	size_t size;
};

struct mutator {
	struct mutator *next, *previous;
	struct mutator *next_active, **active_link; /* the latter is NULL while it is idle */
	enum mutator_state state;
	enum stillness stillness; /* each new context resets it */
	bool declined; /* the last stop signal came at a bad moment */
	bool blocking;
	bool in_scanner; /* it runs a function of the program, in a pause */
	bool is_main; /* its stack grows, as far as a limit that may change */
	bool sees_every_round; /* of its key destructors, and so knows which is the last */
	unsigned char destructor_rounds; /* that it has seen */
	bool sits_out; /* it sleeps for a suspension, and will look at the flag before it runs on */
	uint32_t is_suspended; /* a futex, set under the heap lock; see thread/suspension.h */
	unsigned int deferrals; /* it is not suspended while there are any */
	pid_t tid;
	pid_t lender; /* its id, while a child may be using this record */
	bool is_lent_for_good;
	uintptr_t thread_pointer;
	struct pgc_buffer *buffer;
	uint64_t early_mask; /* the signals that it blocks, kept only until world_init */

	struct range stack;
	struct range signal_stack;
	struct range inner_stacks; /* covers the other stacks that were carved out of `stack` */
	struct temporary_buffer temporaries[MAX_TEMPORARIES]; /* see roots/temporary_buffers.c */
	uintptr_t declared_end; /* of a stack that the program says it has switched to, or 0 */
	uintptr_t callers_sp; /* see world_leave_frames */
	uintptr_t new_object; /* a root, in place of the frames that are left out */
	const struct context *parked; /* where pgc_stack_park left `stack`, or NULL */

	/* Valid while parked, held, or running a job. They point into a live frame. */
	const struct context *context;
	const struct transfer *transfer; /* of the call that it is parked in, or NULL */
	uintptr_t lowest_root;
	void *fake_stack; /* see os/sanitizer.h */
};

extern __thread struct mutator this_mutator;
extern struct mutator *mutators; /* under the heap lock */
extern struct mutator *active_mutators; /* all but the idle ones; it stands still in a pause */

/* For what the layers above keep for each thread. Each sets its hook before it keeps anything. */
extern struct mutator_hooks {
	void (*detach)(void); /* on the thread, under the heap lock */
	void (*return_handles)(void); /* likewise */
	/* After a round of key destructors, before a detach. Returns whether it wants another. */
	bool (*hold_keys)(unsigned int round);
	void (*forget)(struct mutator *mutator); /* it leaves the list; under the ranges' lock */
	void (*fork_child)(void); /* under the ranges' lock */
} mutator_hooks;

/* Whether the thread that loads the library is attached then. A layer above may define it. */
extern bool attaches_at_load;

#define for_each_mutator(mutator) \
	for (struct mutator * (mutator) = mutators; mutator; (mutator) = (mutator)->next)
#define for_each_active_mutator(mutator)                            \
	for (struct mutator * (mutator) = active_mutators; mutator; \
	     (mutator) = (mutator)->next_active)

/*
 * Attaches a thread that has not begun to end, so that it can outlast all its key destructors, and
 * then unblocks `held_signals`.
 */
int mutator_attach_at_start(uint64_t held_signals);
int mutator_detach(void);

/* Before making a child that shares this_mutator: as of vfork, or one that runs beside us. */
void mutator_lend(bool is_for_good);
/* Whether the caller is such a child. Async-signal-safe. */
bool mutator_is_borrowed(void);

/* For calls that take a lock of a pause. Returns 0, or -1 through fail(). */
int refuse_in_scanner(void);

/* Tells that the calling thread may come to run on `stack`. Async-signal-safe. */
void mutator_note_stack(struct range stack);

/* In the child of a fork, under the heap lock. */
void mutators_keep_only_caller(void);
