// SPDX-License-Identifier: GPL-2.0
/*
 * No part of the module: Kbuild compiles each section alone, to see what the kernel has. Version
 * numbers would not tell, since distributions backport. A section must fail with an error if its
 * feature is missing, for warnings are off.
 */
#include <linux/mm.h>

#ifdef PROBE_VM_FLAGS_SET
void *probe = vm_flags_set;
#endif

#ifdef PROBE_RELEASE_FAULT_LOCK
void *probe = release_fault_lock;
#endif

#ifdef PROBE_RSS_STAT_COUNT
size_t probe = sizeof_field(struct mm_struct, rss_stat.count);
#endif
