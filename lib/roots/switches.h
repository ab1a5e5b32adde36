/* SPDX-License-Identifier: MIT */
/*
 * Where swapcontext has left a stack. It keeps a sealed record in its own frame, which a pause
 * finds by searching the stack, so a switch takes no lock and need not know which stack it is on.
 *
 * A switch that never returns leaves its record behind, so one stack may have several. Each tells
 * where some frames are, and none that the memory below it is dead.
 */
#pragma once
#include "os/context.h"

struct switch_record {
	uintptr_t seal; /* depends on the record's address, so a copy is none */
	uintptr_t return_address;
	struct context context;
};

/* For the function that has captured the context, around its switch. Async-signal-safe. */
void switch_seal(struct switch_record *record, const void *return_address);
void switch_unseal(struct switch_record *record);

/*
 * In a pause: the context of the lowest record in `stack` that lies above `previous`, which may be
 * NULL. Returns NULL if there is none.
 */
const struct context *switch_next(struct range stack, const struct context *previous);
