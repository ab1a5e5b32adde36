/* SPDX-License-Identifier: MIT */
/* Looking at memory that may not be there. All of it may be called in a pause. */
#pragma once
#include "base/base.h"

/* Whether the range has no hole. It may still be unreadable. */
bool os_is_mapped(struct range range);

/* Whether every page of it can be read. It maps them, as reading would. */
bool os_is_readable(struct range range);

/* Whether reading the address would have to bring its page in, or fail. */
bool os_is_absent(uintptr_t address);

/* The longest start, and the longest end, of `range` that has no hole. */
struct range os_mapped_head(struct range range);
struct range os_mapped_tail(struct range range);

/* Copies up to the first byte that cannot be read, and returns how much that was. */
size_t os_peek(void *to, uintptr_t from, size_t size);
/* 0 if it cannot be read. */
uintptr_t os_peek_word(uintptr_t address);
