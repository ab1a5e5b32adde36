/* SPDX-License-Identifier: MIT */
/*
 * mremap takes one of the kernel's mappings, and registering a part of one with a userfaultfd
 * splits it. Unregistering does not always join the pieces again: not if they were first written
 * apart, nor in the child of a fork.
 */
#pragma once
#include "base/base.h"

/* The arguments of mremap. */
struct remap {
	uintptr_t start;
	size_t size, new_size;
	int flags;
	uintptr_t target;
};

/* The system call, with its result and errno. */
long os_mremap(const struct remap *request);
/* The same, but adjoining mappings of one kind count as one. Nothing may split them meanwhile. */
long os_mremap_pieces(const struct remap *request);
