/* SPDX-License-Identifier: MIT */
/* Makes z give up evacuations. A suite that uses this is linked with $(WRAP_UNDO). */
#pragma once
#include <stddef.h>

extern size_t undone;
/* If set, every other pause gives up, after a random part of so many bytes. */
extern size_t forced_within;
