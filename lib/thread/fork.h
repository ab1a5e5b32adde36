/* SPDX-License-Identifier: MIT */
/* The library's one set of fork handlers. */
#pragma once

/* Returns 0, or -1 through fail(). */
int fork_init(void);

/* Someone is about to register handlers, with this one as the first step. */
void fork_register_before(void (*prepare)(void));
