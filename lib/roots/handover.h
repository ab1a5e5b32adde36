/* SPDX-License-Identifier: MIT */
/* Keeps a thread's argument a root until it runs, and its result until it is joined or detached. */
#pragma once
#include "base/base.h"

#include <pthread.h>

struct handover;

/* What a new thread runs: `start`, through `wrapper` unless that is NULL; or else `c11_start`. */
struct thread_body {
	void *(*start)(void *);
	void *(*wrapper)(void *(*start)(void *), void *argument);
	int (*c11_start)(void *);
};

/* pthread_create, with the thread attached before it runs its body. */
int handover_create_thread(pthread_t *thread, const pthread_attr_t *attributes,
			   struct thread_body body, void *argument);
/* Whether that has returned this id, and the thread has yet to attach. */
bool handover_is_starting(pthread_t thread);

/* The calling thread is about to end with `result`. */
void handover_exit(void *result);

/*
 * Call before a join or a detach, after which the id may name a new thread. Then release the
 * handover if that succeeded, and put it back if not. All three deal in NULL for an unknown thread.
 */
struct handover *handover_claim(pthread_t thread);
void handover_release(struct handover *handover);
void handover_put_back(struct handover *handover);

/* A thread that has ended can still be called suspended, until it is joined or detached. */
void handover_set_suspended(pthread_t thread, bool is_suspended);
bool handover_is_suspended(pthread_t thread);

/* A blocking region's frames are no roots, so what it joined is released only after its end. */
void handover_release_deferred(void);
