// SPDX-License-Identifier: GPL-2.0
/* A heap's areas, and what mmap, munmap, mremap and fork do to them. */
#include <linux/fs.h>
#include <linux/sched/signal.h>

#include "heap.h"

/* An area is elsewhere only while mremap tries to move it, or if undoing that failed. */
static bool in_place(struct vm_area_struct *vma)
{
	return vma->vm_pgoff == PFN_DOWN(vma->vm_start);
}

static pgoff_t end_pgoff(struct vm_area_struct *vma)
{
	return vma->vm_pgoff + vma_pages(vma);
}

/*
 * Runs inside fork, which holds the parent's mmap_lock for writing until all memory is copied. Once
 * the pages are unmapped, a thread that touches one waits for that lock, just as it does when it
 * writes to anonymous memory that fork has passed. So the child gets all that a thread wrote
 * before it had to wait, here or elsewhere, and nothing after. Fork finds no entries left to copy.
 *
 * Fork cannot be failed from here. An area that was not copied has no heap, and raises SIGBUS.
 */
static struct heap *copy_for_child(struct heap *parent, struct vm_area_struct *vma)
{
	struct heap *child;

	unmap_mapping_pages(vma->vm_file->f_mapping, vma->vm_pgoff, vma_pages(vma), true);
	if (!in_place(vma))
		return NULL;
	child = heap_for_child(parent, vma->vm_mm);
	if (IS_ERR(child))
		return NULL;
	if (pages_share(parent, child, vma->vm_pgoff, end_pgoff(vma))) {
		pages_drop(child, vma->vm_pgoff, end_pgoff(vma));
		heap_put(child);
		return NULL;
	}
	return child;
}

static void area_open(struct vm_area_struct *vma)
{
	struct heap *heap = vma->vm_private_data;

	if (!heap)
		return;
	if (vma->vm_mm == heap->mm) {
		kref_get(&heap->references);
		return;
	}
	vma->vm_private_data = copy_for_child(heap, vma);
	if (!vma->vm_private_data && !fatal_signal_pending(current))
		pr_warn_ratelimited("pagegc: no memory to copy the heap of %s[%d] for its child\n",
				    current->comm, task_pid_nr(current));
}

/* A split or a move that fails closes its new area, while the old one still maps the pages. */
static bool pages_stay_mapped(struct heap *heap, struct vm_area_struct *vma)
{
	struct vm_area_struct *other;

	if (READ_ONCE(heap->adopter) == current)
		return true;
	/* At exit every area goes, and the tree still points to those already freed. */
	if (!atomic_read(&heap->mm->mm_users))
		return false;
	other = vma_lookup(heap->mm, PFN_PHYS(vma->vm_pgoff));
	return !in_place(vma) || (other && other != vma && mapping_heap(other) == heap);
}

/* Pages live only under a mapping, so RLIMIT_AS bounds them and none outlives its process. */
static void area_close(struct vm_area_struct *vma)
{
	struct heap *heap = vma->vm_private_data;

	if (!heap)
		return;
	if (!pages_stay_mapped(heap, vma))
		pages_drop(heap, vma->vm_pgoff, end_pgoff(vma));
	heap_put(heap);
}

/* No huge page may lie in two areas. */
static int area_may_split(struct vm_area_struct *vma, unsigned long address)
{
	struct heap *heap = mapping_heap(vma);
	struct chunk *chunk;

	if (IS_ERR_OR_NULL(heap) || vma->vm_flags & VM_MIXEDMAP || IS_ALIGNED(address, PMD_SIZE))
		return 0;
	chunk = pages_chunk(heap, PFN_DOWN(address));
	return chunk ? pages_make_small(heap, chunk, vma) : -ENOMEM;
}

static int area_mremap(struct vm_area_struct *vma)
{
	return -EINVAL;
}

static vm_fault_t area_fault(struct vm_fault *vmf)
{
	struct heap *heap = mapping_heap(vmf->vma);

	return IS_ERR_OR_NULL(heap) ? VM_FAULT_SIGBUS : pages_fault(heap, vmf);
}

static vm_fault_t area_page_mkwrite(struct vm_fault *vmf)
{
	struct heap *heap = mapping_heap(vmf->vma);

	if (IS_ERR_OR_NULL(heap))
		return VM_FAULT_SIGBUS;
	atomic64_inc(&heap->write_faults);
	pages_log_write(heap, vmf->address);
	return VM_FAULT_NOPAGE;
}

static const struct vm_operations_struct dirty_bit_operations = {
	.open = area_open,
	.close = area_close,
	.may_split = area_may_split,
	.mremap = area_mremap,
	.fault = area_fault,
};

/* With page_mkwrite present, the kernel maps pages read-only, and so does mprotect. */
static const struct vm_operations_struct write_protect_operations = {
	.open = area_open,
	.close = area_close,
	.mremap = area_mremap,
	.fault = area_fault,
	.page_mkwrite = area_page_mkwrite,
};

static unsigned long distance_of(struct vm_area_struct *vma)
{
	return vma->vm_start - PFN_PHYS(vma->vm_pgoff);
}

/* An area of the view that mremap has left elsewhere is of no use. */
static bool in_view(struct heap *heap, struct vm_area_struct *vma)
{
	return !in_place(vma) && distance_of(vma) == READ_ONCE(heap->view.distance);
}

static vm_fault_t view_fault(struct vm_fault *vmf)
{
	struct heap *heap = vmf->vma->vm_file->private_data;

	return in_view(heap, vmf->vma) ? pages_fault_in_view(heap, vmf) : VM_FAULT_SIGBUS;
}

/* The view owns no page, and its file keeps the heap alive. */
static const struct vm_operations_struct view_operations = {
	.mremap = area_mremap,
	.fault = view_fault,
};

static vm_fault_t notice_fault(struct vm_fault *vmf)
{
	struct heap *heap = vmf->vma->vm_file->private_data;

	vmf->page = virt_to_page(heap->waiters.notice);
	get_page(vmf->page);
	return 0;
}

static const struct vm_operations_struct notice_operations = {
	.fault = notice_fault,
};

static bool is_charged(struct heap *heap, struct vm_area_struct *vma)
{
	return READ_ONCE(heap->extender) == current || READ_ONCE(heap->adopter) == current ||
	       (vma->vm_pgoff >= READ_ONCE(heap->mapped_first) &&
		end_pgoff(vma) <= READ_ONCE(heap->mapped_end));
}

/* remap_file_pages gets here too, with any offset, and perhaps from a child. */
int mapping_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct heap *heap = file->private_data;
	pgoff_t huge_first = READ_ONCE(heap->huge_first);

	if (vma->vm_mm != heap->mm)
		return -EACCES;
	if (vma->vm_pgoff == SPARE_PGOFF && vma_pages(vma) == 1) {
		vm_flags_set(vma, VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP);
		return 0;
	}
	if (vma->vm_pgoff == NOTICE_PGOFF && vma_pages(vma) == 1 &&
	    smp_load_acquire(&heap->waiters.notice)) {
		vm_flags_set(vma, VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP);
		vma->vm_ops = &notice_operations;
		return 0;
	}
	if (vma->vm_pgoff < heap->first || end_pgoff(vma) > heap->end)
		return -EINVAL;
	if (in_view(heap, vma)) {
		/* VM_IO makes MADV_DOFORK fail, which would give a child the parent's pages. */
		vm_flags_set(vma, VM_MIXEDMAP | VM_IO | VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP);
		vma->vm_ops = &view_operations;
		return 0;
	}
	if (!in_place(vma) || !is_charged(heap, vma))
		return -EINVAL;
	if (vma->vm_pgoff < huge_first && end_pgoff(vma) > huge_first)
		return -EINVAL;

	vm_flags_set(vma, VM_DONTEXPAND | (vma->vm_pgoff < huge_first ? VM_MIXEDMAP : 0));
	vma->vm_ops = heap->write_protect ? &write_protect_operations : &dirty_bit_operations;
	vma->vm_private_data = heap;
	kref_get(&heap->references);
	return 0;
}

struct heap *mapping_heap(struct vm_area_struct *vma)
{
	if (!vma->vm_ops || vma->vm_ops->fault != area_fault || !in_place(vma))
		return NULL;
	return vma->vm_private_data ?: ERR_PTR(-ENOMEM);
}

bool mapping_is_inherited(struct heap *heap, struct vm_area_struct *vma)
{
	return file_inode(vma->vm_file) != heap->inode;
}

struct vm_area_struct *mapping_view_of(struct heap *heap, unsigned long address)
{
	unsigned long distance = READ_ONCE(heap->view.distance);
	struct vm_area_struct *vma = vma_lookup(heap->mm, address + distance);

	if (!distance || !vma || vma->vm_ops != &view_operations ||
	    vma->vm_file->private_data != heap)
		return NULL;
	return distance_of(vma) == distance ? vma : NULL;
}

int mapping_visit(struct heap *heap, const struct pagegc_range *range, piece_visitor *visit,
		  void *context)
{
	unsigned long address = range->start, limit = range->start + range->size, key;
	struct vm_area_struct *vma;
	struct chunk *chunk;

	while (address < limit && (vma = find_vma_intersection(heap->mm, address, limit))) {
		pgoff_t first = PFN_DOWN(max(address, vma->vm_start));
		pgoff_t end = PFN_DOWN(min(limit, vma->vm_end));

		address = vma->vm_end;
		cond_resched();
		if (mapping_heap(vma) != heap)
			continue;
		if (mapping_is_inherited(heap, vma))
			return -ESTALE;
		for_each_chunk(heap, key, chunk, first, end) {
			if (fatal_signal_pending(current))
				return -EINTR;
			visit(vma, piece_of(chunk, first, end), context);
			cond_resched();
		}
	}
	return 0;
}
