/* SPDX-License-Identifier: MIT */
/* The kernel, or a device, writes to a pinned page past the page tables. */
#pragma once
#include "base/base.h"

/*
 * False only if the kernel counts no page as pinned, and no descriptor is open that pins without
 * being counted: an io_uring, or a file that is read with O_DIRECT. It looks at no more than
 * `most_descriptors`. A pause may call it.
 */
bool os_may_have_pinned_pages(size_t most_descriptors);
