/* SPDX-License-Identifier: MIT */
/* The library's own threads. */
#pragma once
#include <pthread.h>

/*
 * Starts a thread that is never attached, blocks every signal but SIGSEGV, and does not keep the
 * process alive. It may end only by returning, and is detached if `thread` is NULL. Call it outside
 * pauses. Returns 0 or an error number.
 */
int os_spawn(pthread_t *thread, void *(*start)(void *), void *argument);
/* The same with the program's usual stack, where os_spawn gives 512 KiB. */
int os_spawn_with_full_stack(pthread_t *thread, void *(*start)(void *), void *argument);
/* Waits for its end. It takes no lock of the library's, and is no cancellation point. */
void os_join(pthread_t thread);
