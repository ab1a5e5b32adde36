/* SPDX-License-Identifier: MIT */
/* What /proc says of the process's memory. All of it may be called in a pause. */
#pragma once
#include "base/base.h"

struct mapping {
	struct range range;
	int protection;
	bool is_shared, has_file;
};

/* In ascending order, until `visit` returns false. Returns false if /proc cannot be read. */
bool os_each_mapping(bool (*visit)(const struct mapping *mapping, void *argument), void *argument);
/* Where the mapping that holds `address` ends, or UINTPTR_MAX if /proc cannot be read. */
uintptr_t os_mapping_end(uintptr_t address);

/* Whether the kernel counts pinned pages, as for io_uring's buffers or RDMA, or does not say. */
bool os_counts_pinned_pages(void);
