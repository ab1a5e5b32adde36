/* SPDX-License-Identifier: MIT */
/* The library's own threads. */
#pragma once
#include <pthread.h>

/* 512 KiB, or the program's usual size for a thread that runs any code of the program's. */
enum os_stack { OS_SMALL_STACK, OS_FULL_STACK };

/*
 * Starts a thread that is never attached, blocks every signal but SIGSEGV, and does not keep the
 * process alive. It may end only by returning, and is detached if `thread` is NULL. Call it outside
 * pauses. Returns 0 or an error number.
 */
int os_spawn(pthread_t *thread, void *(*start)(void *), void *argument, enum os_stack stack);
/* Waits for its end. It takes no lock of the library's, and is no cancellation point. */
void os_join(pthread_t thread);
