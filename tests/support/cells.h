/* SPDX-License-Identifier: MIT */
/* What the suites of the collector under libgc.so.1 share. */
#pragma once
#include "support/child.h"

#include "cycle/allocate.h"
#include "cycle/cycle.h"
#include "heap/cards.h"
#include "heap/cell_layout.h"
#include "libgc/abi.h"
#include "concurrent/cell_marker.h"

#include <stdlib.h>
#include <unistd.h>

void GC_add_roots(void *start, void *end);
void *GC_malloc_uncollectable(size_t size);
void GC_free(void *object);
int GC_invoke_finalizers(void);
typedef void finalizer_registrar(void *object, GC_finalization_proc function, void *data,
				 GC_finalization_proc *old_function, void **old_data);
finalizer_registrar GC_register_finalizer, GC_register_finalizer_no_order;
void GC_set_on_collection_event(void (*listener)(int event));
int GC_general_register_disappearing_link(void **link, const void *object);
unsigned int GC_new_kind(void **list, GC_word descriptor, int adds_size, int clears);
unsigned int GC_new_proc(void *(*procedure)(GC_word *, void *, void *, GC_word));
void *GC_mark_and_push(void *object, void *top, void *limit, void **source);
GC_word GC_make_descriptor(const GC_word *bitmap, size_t bits);
void *GC_calloc_explicitly_typed(size_t count, size_t element_size, GC_word descriptor);

struct node {
	struct node *next, *side;
	size_t number;
};

static void *roots[4];
static struct node *unseen[2];

/* Steps that handle pointers run in frames of their own, which are then overwritten. */
static inline void apart(void (*step)(void))
{
	void (*volatile call)(void) = step;

	call();
	scrub_stack();
}

static inline void collect(enum scope scope)
{
	scrub_stack();
	CHECK(collect_now(scope, "Test"));
}

static inline void start(void)
{
	GC_add_roots(roots, roots + ARRAY_SIZE(roots));
	GC_gcollect();
}

static inline struct node *new_list(size_t length)
{
	struct node *head = NULL;

	while (length) {
		struct node *node = GC_malloc(sizeof(*node));

		*node = (struct node){ head, NULL, length-- };
		head = node;
	}
	return head;
}

static inline bool is_used(const void *object)
{
	return cell_bit(cells.used, (uintptr_t)object);
}

static inline bool is_white_cell(const void *object)
{
	return cell_bit(heap.white, (uintptr_t)object);
}

static inline void check_list(const struct node *node, size_t length)
{
	for (size_t number = 1; number <= length; number++, node = node->next)
		CHECK(is_used(node) && node->number == number);
	CHECK(!node);
}

static inline void begin_held_cycle(void)
{
	CHECK(!cycle_step());
	cycle_hold_at(STEP_MARK);
	collect(SCOPE_CYCLE);
	CHECK(cycle_is_working());
}

static inline void mark_to_the_end(void)
{
	cycle_hold_at(STEP_REMARK);
	for (cycle_poll(); cycle_is_working(); cycle_poll())
		usleep(200);
}

/* Returns how many last pauses that took. */
static inline size_t finish_cycle(void)
{
	size_t remarks = 0;

	for (; cycle_step(); remarks++) {
		mark_to_the_end();
		cycle_hold_at(STEP_MARK);
		scrub_stack();
		cycle_poll();
	}
	cycle_hold_at(STEP_NONE);
	return remarks;
}

static inline int new_procedure_kind(void *(*procedure)(GC_word *, void *, void *, GC_word))
{
	return (int)GC_new_kind(
		NULL, GC_new_proc(procedure) << PROCEDURE_SHIFT | DESCRIBES_PROCEDURE, false, true);
}

/* Pacing goes by the clock, and would begin a cycle before a case is ready for it. */
#define ONLY_ASKED_CYCLES "marking-trigger=100"
/* Stress poisons what is freed. So rare, it starts no collection. */
#define CHECKED "heap-max=256m,verify=1,stress=1000000000," ONLY_ASKED_CYCLES
