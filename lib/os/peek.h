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

struct mapping {
	struct range range;
	int protection;
	bool is_shared, has_file;
};

/* In ascending order, until `visit` returns false. Returns false if /proc cannot be read. */
bool os_each_mapping(bool (*visit)(const struct mapping *mapping, void *argument), void *argument);
/* Whether the kernel counts any as pinned, as for io_uring's buffers or RDMA, or does not say. */
bool os_counts_pinned_pages(void);

/* Where the mapping that holds `address` ends, or UINTPTR_MAX if /proc cannot be read. */
uintptr_t os_mapping_end(uintptr_t address);

/* Copies up to the first byte that cannot be read, and returns how much that was. */
size_t os_peek(void *to, uintptr_t from, size_t size);
/* 0 if it cannot be read. */
uintptr_t os_peek_word(uintptr_t address);
