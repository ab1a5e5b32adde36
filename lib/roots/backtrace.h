/* SPDX-License-Identifier: MIT */
/* The calling thread's frames, by the unwind tables: no frame pointers, no malloc. */
#pragma once
#include "base/base.h"

/*
 * Under the loader's lock, on any stack. Stores an address within each call, innermost first, from
 * the frame at `callers_sp` on. It stops after code that has no tables. Returns how many there are,
 * which is `most` + 1 if some were left out.
 */
size_t backtrace_take(uintptr_t callers_sp, uintptr_t *calls, size_t most);
