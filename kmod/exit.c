// SPDX-License-Identifier: GPL-2.0
/*
 * Frees a heap's pages as its process starts to exit. The OOM killer takes its victim to be
 * finished once the page tables are empty, which is before areas are closed. It would then kill
 * another.
 */
#include <linux/mmu_notifier.h>
#include <linux/slab.h>

#include "heap.h"

#ifdef CONFIG_MMU_NOTIFIER

static void drop_heaps(struct mmu_notifier *notifier, struct mm_struct *mm)
{
	struct vm_area_struct *vma;
	VMA_ITERATOR(areas, mm, 0);

	mmap_read_lock(mm);
	for_each_vma(areas, vma)
	{
		struct heap *heap = mapping_heap(vma);

		if (IS_ERR_OR_NULL(heap) || mapping_is_inherited(heap, vma))
			continue;
		unmap_mapping_pages(heap->inode->i_mapping, vma->vm_pgoff, vma_pages(vma), true);
		pages_drop(heap, vma->vm_pgoff, vma->vm_pgoff + vma_pages(vma));
	}
	mmap_read_unlock(mm);
}

static struct mmu_notifier *new_notifier(struct mm_struct *mm)
{
	return kzalloc(sizeof(struct mmu_notifier), GFP_KERNEL_ACCOUNT) ?: ERR_PTR(-ENOMEM);
}

static void free_notifier(struct mmu_notifier *notifier)
{
	kfree(notifier);
}

static const struct mmu_notifier_ops operations = {
	.release = drop_heaps,
	.alloc_notifier = new_notifier,
	.free_notifier = free_notifier,
};

/* Any signal can make this fail, so it is tried again whenever the heap is mapped further. */
void exit_watch(struct heap *heap)
{
	if (IS_ERR_OR_NULL(heap->notifier))
		heap->notifier = mmu_notifier_get(&operations, heap->mm);
}

void exit_unwatch(struct heap *heap)
{
	if (!IS_ERR_OR_NULL(heap->notifier))
		mmu_notifier_put(heap->notifier);
}

#else

void exit_watch(struct heap *heap)
{
}

void exit_unwatch(struct heap *heap)
{
}

#endif
