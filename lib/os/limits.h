/* SPDX-License-Identifier: MIT */
/* What this process may use of the machine. */
#pragma once
#include "base/base.h"

/* SIZE_MAX where there is no limit. */
struct limits {
	size_t ram, cgroup_memory, address_space;
	size_t cpus; /* by affinity and by quota */
};

/* Reads /proc and /sys below `root`, which is "" for the real ones. */
struct limits limits_read(const char *root);
