/* SPDX-License-Identifier: MIT */
/* The dynamic loader: its lock, its objects and its last error. */
#pragma once
#include "base/base.h"

#include <link.h>

/*
 * Finds the lock that dl_iterate_phdr takes, by watching the loader take it. glibc's fork neither
 * takes nor resets it, so a child that was forked while another thread held it could never collect.
 * Returns 0, or -1 through fail().
 */
int loader_find_lock(void);

/* It is recursive. All three do nothing if it was not found. */
void loader_lock(bool is_for_fork);
void loader_unlock(void);
void loader_unlock_in_child(void);

/*
 * For a thread that will sleep for long, in the middle of any code: it may have been about to wake
 * one of the lock's waiters, or may have been the one that was woken.
 */
void loader_wake_waiters(void);

/* By the calling thread. */
bool loader_is_held(void);

/* The link map of the object that `address` lies in, or NULL. It takes no lock. */
struct link_map *loader_map_at(const void *address);
/* A new handle of that object, or NULL. */
void *loader_open_at(const void *address);

/* The object's first segment of this PT_ type that has these PF_ flags. All zero if it has none. */
struct range loader_segment(const struct dl_phdr_info *object, uint32_t type, uint32_t flags);
/* The same for the loaded segment that holds `address`. */
struct range loader_segment_at(const struct dl_phdr_info *object, uintptr_t address,
			       uint32_t flags);
/* The pages that the loader made read-only once it had relocated them. */
struct range loader_constants(const struct dl_phdr_info *object);

/* Around calls of dlopen or dlsym: they would clear what dlerror reports, and free its text. */
void *loader_take_error(void);
void loader_restore_error(void *error);
