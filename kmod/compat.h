/* SPDX-License-Identifier: GPL-2.0 */
/* All that differs between kernels, by the findings of probes.c. */
#ifndef PAGEGC_COMPAT_H
#define PAGEGC_COMPAT_H

#include <linux/mm.h>

#include "features.h"

#ifndef HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}
#endif

/* Without it, a file's faults always hold mmap_lock. */
#ifndef HAVE_RELEASE_FAULT_LOCK
static inline void release_fault_lock(struct vm_fault *vmf)
{
	mmap_read_unlock(vmf->vma->vm_mm);
}
#endif

/* add_mm_counter(), less its tracepoint, which is not exported. */
static inline void add_resident_pages(struct mm_struct *mm, long pages)
{
#ifdef HAVE_RSS_STAT_COUNT
	atomic_long_add(pages, &mm->rss_stat.count[MM_FILEPAGES]);
#else
	percpu_counter_add(&mm->rss_stat[MM_FILEPAGES], pages);
#endif
}

#endif
