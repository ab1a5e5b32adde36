/* SPDX-License-Identifier: MIT */
/* The parts of roots_scan. The world is stopped. */
#pragma once
#include "roots/roots.h"
#include "thread/mutator.h"

/* Says whose the roots are that follow, for roots_current. `thread` and `owner` may be 0. */
void scan_enter(enum pgc_root_kind kind, pid_t thread, uintptr_t owner);

/* Reports each aligned word in `memory`, and in a narrow process each aligned half of one. */
void scan_words(struct range memory, struct root_visitor *visitor);
/* The same for memory that may be gone, up to its first hole. Returns the part that was read. */
struct range scan_words_warily(struct range memory, struct root_visitor *visitor);
/* The same for words that are no roots where they lie, such as saved registers. */
void scan_values(const uintptr_t *values, size_t count, struct root_visitor *visitor);
/* Reports one word that the library has worked out, and so is no pair of narrow references. */
void scan_address(uintptr_t address, struct root_visitor *visitor);

/* Calls those below that take a thread or a fiber, where their last scan cannot be reused. */
void scan_threads_and_fibers(struct root_visitor *visitor);
/* For mutator_hooks. */
void forget_thread(struct mutator *mutator);

/* Registers and stacks. */
void scan_stacks(const struct mutator *mutator, struct root_visitor *visitor);
/* For tree_each, after every thread's scan_stacks. */
void scan_fiber(void *item, void *visitor);

/* Where the frames of a thread's own stack end. */
uintptr_t own_stack_end(const struct mutator *mutator);

/* Whether pgc_stack_park has set `context`, and its frame has not been overwritten. */
bool is_parked(const struct context *context);
/* The registers and frames of a parked stack that ends at `end`. */
void scan_parked(const struct context *context, uintptr_t end, struct root_visitor *visitor);

/* In each scan, before the next three. The result changes with each dlopen and dlclose. */
uint64_t survey_thread_locals(void);
/* With the values of pthread keys. */
void scan_thread_locals(const struct mutator *mutator, struct root_visitor *visitor);
/* The part of the thread's static ones that some library uses. */
struct range static_thread_locals(const struct mutator *mutator);
bool has_dynamic_thread_locals(void);
/* For mutator_hooks. */
bool hold_key_values(unsigned int round);
/* What must not move while the kernel works on a parked thread's call. */
void scan_transfer(const struct transfer *transfer, struct root_visitor *visitor);
/* Whether that scan reads slots in the heap. */
bool transfer_reads_slots(const struct transfer *transfer);
/* What a thread is about to give to std::thread or std::async. */
void scan_new_blocks(const struct mutator *mutator, struct root_visitor *visitor);
/* Those of std::stable_sort and its kin. */
void scan_temporary_buffers(struct mutator *mutator, struct root_visitor *visitor);
bool has_temporary_buffers(const struct mutator *mutator);
/* argv and environ. */
void scan_environment(struct root_visitor *visitor);
