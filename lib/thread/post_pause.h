/* SPDX-License-Identifier: MIT */
/*
 * Work that a pause leaves to a thread of the library, and that the program may be waiting for. It
 * takes no lock, and no background slice or pause begins before it is done.
 */
#pragma once
#include <stdbool.h>

/* A pause is coming that will want the thread. */
void post_pause_expect(void);
/* Starts the thread, if it is wanted and missing. The caller holds no lock. */
void post_pause_start_thread(void);

/* In a pause: returns whether the thread is there. */
bool post_pause_claim(void);
/* One of these follows, in the same pause. */
void post_pause_dispatch(void (*job)(void));
void post_pause_dismiss(void);

void post_pause_await(void);
