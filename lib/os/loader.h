/* SPDX-License-Identifier: MIT */
/*
 * The lock that dl_iterate_phdr takes. glibc's fork neither takes nor resets it, so a child that
 * was forked while another thread held it could never collect.
 */
#pragma once
#include <stdbool.h>

/* Finds the lock by watching the loader take it. Returns 0, or -1 through fail(). */
int loader_find_lock(void);

/* For fork. It is recursive. All three do nothing if it was not found. */
void loader_lock(void);
void loader_unlock(void);
void loader_unlock_in_child(void);

/* By the calling thread. */
bool loader_is_held(void);

/* The link map of the object that `address` lies in, or NULL. It takes no lock. */
struct link_map *loader_map_at(const void *address);
/* A new handle of that object, or NULL. */
void *loader_open_at(const void *address);

/* Around calls of dlopen or dlsym: they would clear what dlerror reports, and free its text. */
void *loader_take_error(void);
void loader_restore_error(void *error);
