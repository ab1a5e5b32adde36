/* SPDX-License-Identifier: MIT */
/* Threads of a test's child process, and keeping them in step. */
#pragma once
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* One counter a process, which only grows. */
void reach_step(unsigned int step);
void await_step(unsigned int step);
bool has_reached(unsigned int step);

pthread_t spawn(void *(*start)(void *), void *argument);
/* Past the interposers, as the C library starts its own threads. */
pthread_t spawn_unseen(void *(*start)(void *), void *argument);
int sigaction_unseen(int number, const struct sigaction *action, struct sigaction *former);
void *join(pthread_t thread);

/* A case is a function that runs in a child, with no pgc_init before it. */
void run_case(void **body);
#define CHILD_TEST(body)                                    \
	{                                                   \
#body, run_case, NULL, NULL, (void *)(body) \
	}

/* On each collector, and on z without privilege too. Each guest takes z, and half of the rest. */
void expect_success_in_small_heap(const char *more_options, void (*body)(void));

/* A case that runs in that way, with the heap verified. */
void run_heap_case(void **body);
#define HEAP_TEST(body)                                          \
	{                                                        \
#body, run_heap_case, NULL, NULL, (void *)(body) \
	}
