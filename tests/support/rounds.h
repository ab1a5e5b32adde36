/* SPDX-License-Identifier: MIT */
/* Rounds of the read barrier on a bed. All but the run_ calls are for a child process. */
#pragma once
#include "support/cards.h"

#include <pthread.h>

/* The back end of the running case. */
extern const char *reads_barrier;

/* As bed_armed and bed_open, with reads trapped. */
struct bed bed_trapping(size_t pages);
struct bed bed_trapping_untouched(size_t pages);

/* `count` pages from `first` on, `step` apart. All must be taken. */
void bed_revoke(struct bed *bed, size_t first, size_t count, size_t step);
void bed_restore(struct bed *bed, size_t first, size_t count, size_t step);
uintptr_t *bed_view(const struct bed *bed, size_t page);
/* Returns once the barrier says that a thread waits for this page. */
void bed_await_waiter(struct bed *bed, size_t page);

/* A thread that loads a page's first word, which `finish_load` returns. */
pthread_t start_load(const struct bed *bed, size_t page);
uintptr_t finish_load(pthread_t thread);
/* One round, in which a thread must wait for the page and then see a store to the view. */
void expect_trap(struct bed *bed, size_t page);

/* Whether the kernel would let this process serve faults that system calls take. */
bool may_serve_system_calls(void);
/* Not for a child: skips the test unless it would. In a guest it must. */
void need_system_calls_served(void);

/* For run_on_barrier. */
void run_reads_case(const char *barrier, void (*body)(void));
/*
 * Runs the cases on each back end that has a read barrier, and on uffd without privilege too.
 * Returns the number of failures.
 */
int run_on_read_barriers(const struct barrier_case *cases, size_t count);
