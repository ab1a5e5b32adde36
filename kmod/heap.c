// SPDX-License-Identifier: GPL-2.0
/* A heap's life. Its file never gets a descriptor: only the module maps it. */
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/hashtable.h>
#include <linux/magic.h>
#include <linux/mm.h>
#include <linux/mm_inline.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/mount.h>
#include <linux/pseudo_fs.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "heap.h"

/* Fork hands over one area at a time, and each must find the same copy of its heap. */
static DEFINE_HASHTABLE(heaps, 8);
static DEFINE_SPINLOCK(heaps_lock);
static atomic64_t last_family;

/* Of both, so that neither many heaps nor many children make a long chain. */
static unsigned long hash_key(const struct mm_struct *mm, u64 family)
{
	return (unsigned long)mm + family;
}

static int init_filesystem(struct fs_context *context)
{
	return init_pseudo(context, ANON_INODE_FS_MAGIC) ? 0 : -ENOMEM;
}

/* Mounted only while there are heaps, since a mount keeps the module loaded. */
static struct file_system_type filesystem = {
	.owner = THIS_MODULE,
	.name = "pagegc",
	.init_fs_context = init_filesystem,
	.kill_sb = kill_anon_super,
};
static struct vfsmount *mount;
static int mount_users;

static struct heap *heap_new(struct mm_struct *mm, pgoff_t first, pgoff_t end, bool write_protect,
			     u64 family)
{
	struct heap *heap = kzalloc(sizeof(*heap), GFP_KERNEL_ACCOUNT);

	if (!heap)
		return ERR_PTR(-ENOMEM);
	if (simple_pin_fs(&filesystem, &mount, &mount_users))
		goto free;
	heap->inode = alloc_anon_inode(mount->mnt_sb);
	if (IS_ERR(heap->inode))
		goto unpin;
	/* Core dumps take a file that has no name for anonymous memory, and so include it. */
	clear_nlink(heap->inode);
	/* For the kernel's part of a fault, which maps no huge page that passes the file's end. */
	i_size_write(heap->inode, PFN_PHYS(end));
	heap->inode->i_flags |= S_NOCMTIME;
	heap->inode->i_private = heap;
	heap->inode->i_mapping->a_ops = &pages_operations;

	kref_init(&heap->references);
	mutex_init(&heap->lock);
	mutex_init(&heap->view.lock);
	waiters_init(&heap->waiters);
	xa_init_flags(&heap->chunks, XA_FLAGS_ACCOUNT);
	mmgrab(mm);
	heap->mm = mm;
	heap->family = family;
	heap->first = first;
	heap->end = end;
	heap->huge_first = ULONG_MAX;
	heap->write_protect = write_protect;

	spin_lock(&heaps_lock);
	hash_add(heaps, &heap->link, hash_key(mm, family));
	spin_unlock(&heaps_lock);
	return heap;

unpin:
	simple_release_fs(&mount, &mount_users);
free:
	kfree(heap);
	return ERR_PTR(-ENOMEM);
}

static void heap_free(struct kref *references)
{
	struct heap *heap = container_of(references, struct heap, references);

	spin_lock(&heaps_lock);
	hash_del(&heap->link);
	spin_unlock(&heaps_lock);

	exit_unwatch(heap);
	pages_destroy(heap);
	account_refund(heap, heap->mapped_end - heap->mapped_first);
	waiters_destroy(&heap->waiters);
	/* Unmapping the last area did that flush. */
	if (heap->view.unflushed)
		dec_tlb_flush_pending(heap->mm);
	iput(heap->inode);
	simple_release_fs(&mount, &mount_users);
	mmdrop(heap->mm);
	kfree(heap);
}

void heap_put(struct heap *heap)
{
	kref_put(&heap->references, heap_free);
}

struct heap *heap_for_child(struct heap *parent, struct mm_struct *mm)
{
	struct heap *heap;

	spin_lock(&heaps_lock);
	hash_for_each_possible(heaps, heap, link, hash_key(mm, parent->family)) {
		if (heap->mm == mm && heap->family == parent->family &&
		    kref_get_unless_zero(&heap->references))
			break;
	}
	spin_unlock(&heaps_lock);
	if (heap)
		return heap;
	heap = heap_new(mm, parent->first, parent->end, parent->write_protect, parent->family);
	if (!IS_ERR(heap)) {
		heap->mapped_first = READ_ONCE(parent->mapped_first);
		heap->mapped_end = READ_ONCE(parent->mapped_end);
		heap->huge_first = READ_ONCE(parent->huge_first);
		account_inherit(heap, parent);
	}
	return heap;
}

struct heap *heap_find(unsigned long address)
{
	struct vm_area_struct *vma;
	struct heap *heap;

	if (mmap_read_lock_killable(current->mm))
		return ERR_PTR(-EINTR);
	vma = vma_lookup(current->mm, address);
	heap = vma ? mapping_heap(vma) : NULL;
	if (!IS_ERR_OR_NULL(heap))
		kref_get(&heap->references);
	mmap_read_unlock(current->mm);
	return heap ?: ERR_PTR(-ENOENT);
}

static int release_file(struct inode *inode, struct file *file)
{
	heap_put(file->private_data);
	return 0;
}

static const struct file_operations file_operations = {
	.owner = THIS_MODULE,
	.mmap = mapping_mmap,
	.release = release_file,
};

static struct file *open_file(struct heap *heap)
{
	struct file *file = alloc_file_pseudo(heap->inode, mount, "pagegc", O_RDWR | O_LARGEFILE,
					      &file_operations);

	if (IS_ERR(file))
		return file;
	/* The file drops all three when it goes. */
	ihold(heap->inode);
	__module_get(THIS_MODULE);
	kref_get(&heap->references);
	file->private_data = heap;
	return file;
}

static int map_pages(struct file *file, unsigned long start, unsigned long end, unsigned long prot)
{
	unsigned long result =
		vm_mmap(file, start, end - start, prot, MAP_SHARED | MAP_FIXED, start);

	return IS_ERR_VALUE(result) ? (int)result : 0;
}

static int map_spare(struct heap *heap, struct file *file)
{
	unsigned long result =
		vm_mmap(file, 0, PAGE_SIZE, PROT_NONE, MAP_SHARED, PFN_PHYS(SPARE_PGOFF));

	if (IS_ERR_VALUE(result))
		return (int)result;
	WRITE_ONCE(heap->spare, result);
	return 0;
}

bool heap_has_spare(struct heap *heap)
{
	struct vm_area_struct *vma = vma_lookup(heap->mm, READ_ONCE(heap->spare));

	return vma && vma->vm_file && file_inode(vma->vm_file) == heap->inode &&
	       vma->vm_pgoff == SPARE_PGOFF;
}

/*
 * The kernel exports no flush of an address space. But unmapping a range flushes all of it, on all
 * its processors and with their caches of upper levels, if another flush is pending: see
 * tlb_finish_mmu(). So we declare one pending, and unmap the spare page, which is never present.
 */
int heap_flush_tlb(struct heap *heap)
{
	struct mm_struct *mm = heap->mm;
	s64 generation = atomic64_read(&mm->context.tlb_gen);

	/* The tests build such a module, to show that they notice. */
	if (IS_ENABLED(PAGEGC_TEST_WITHOUT_FLUSH))
		return 0;
	inc_tlb_flush_pending(mm);
	unmap_mapping_pages(heap->inode->i_mapping, SPARE_PGOFF, 1, true);
	dec_tlb_flush_pending(mm);
	atomic64_inc(&heap->flushes);
	return atomic64_read(&mm->context.tlb_gen) == generation ? -EIO : 0;
}

int heap_create(const struct pagegc_range *whole, const struct pagegc_range *mapped,
		bool write_protect)
{
	pgoff_t first = PFN_DOWN(mapped->start), end = PFN_DOWN(mapped->start + mapped->size);
	struct heap *heap =
		heap_new(current->mm, PFN_DOWN(whole->start), PFN_DOWN(whole->start + whole->size),
			 write_protect, atomic64_inc_return(&last_family));
	struct file *file;
	int error;

	if (IS_ERR(heap))
		return PTR_ERR(heap);
	heap->exempt = account_is_exempt();
	error = account_charge(heap, end - first);
	if (error) {
		heap_put(heap);
		return error;
	}
	exit_watch(heap);
	heap->mapped_first = first;
	heap->mapped_end = end;
	file = open_file(heap);
	heap_put(heap);
	if (IS_ERR(file))
		return PTR_ERR(file);

	/* In this order, or the spare page could land in the range. */
	error = map_pages(file, PFN_PHYS(first), PFN_PHYS(end), PROT_READ | PROT_WRITE);
	if (!error) {
		error = map_spare(heap, file);
		if (error)
			vm_munmap(PFN_PHYS(first), PFN_PHYS(end - first));
	}
	fput(file);
	return error;
}

/* Moves the inherited areas to `file` one by one, each with its protection. */
static int remap_inherited(struct heap *heap, struct file *file)
{
	unsigned long start, end = PFN_PHYS(heap->first), prot;
	struct vm_area_struct *vma;
	struct heap *owner;
	bool inherited;
	int error = 0;

	while (!error && end < PFN_PHYS(heap->end)) {
		if (mmap_read_lock_killable(heap->mm))
			return -EINTR;
		vma = find_vma_intersection(heap->mm, end, PFN_PHYS(heap->end));
		if (!vma) {
			mmap_read_unlock(heap->mm);
			break;
		}
		owner = mapping_heap(vma);
		inherited = owner == heap && mapping_is_inherited(heap, vma);
		start = vma->vm_start;
		end = vma->vm_end;
		prot = (vma->vm_flags & VM_READ ? PROT_READ : 0) |
		       (vma->vm_flags & VM_WRITE ? PROT_WRITE : 0) |
		       (vma->vm_flags & VM_EXEC ? PROT_EXEC : 0);
		mmap_read_unlock(heap->mm);

		error = inherited ? map_pages(file, start, end, prot) : PTR_ERR_OR_ZERO(owner);
		cond_resched();
	}
	return error;
}

/* 0 if the spare page is mapped. A child has none until it has adopted all of its heap. */
static int check_spare(struct heap *heap)
{
	bool has_spare;

	if (mmap_read_lock_killable(heap->mm))
		return -EINTR;
	has_spare = heap_has_spare(heap);
	mmap_read_unlock(heap->mm);
	return has_spare ? 0 : -ESTALE;
}

/* Takes heap->lock and opens a file to map, or does neither. */
static struct file *begin_mapping(struct heap *heap)
{
	struct file *file = open_file(heap);

	if (IS_ERR(file) || !mutex_lock_killable(&heap->lock))
		return file;
	fput(file);
	return ERR_PTR(-EINTR);
}

static void end_mapping(struct heap *heap, struct file *file)
{
	exit_watch(heap);
	mutex_unlock(&heap->lock);
	fput(file);
}

/*
 * Fork leaves a child's areas on the parent's file, and gives no way to change that. Pages are
 * unmapped by file, so the child must move to its own before it may release any.
 */
int heap_adopt(struct heap *heap)
{
	struct file *file = begin_mapping(heap);
	int error;

	if (IS_ERR(file))
		return PTR_ERR(file);
	WRITE_ONCE(heap->adopter, current);
	error = remap_inherited(heap, file);
	WRITE_ONCE(heap->adopter, NULL);
	if (!error && check_spare(heap))
		error = fatal_signal_pending(current) ? -EINTR : map_spare(heap, file);
	end_mapping(heap, file);
	return error;
}

static int map_in_view(struct heap *heap, struct file *file, unsigned long start,
		       unsigned long size)
{
	unsigned long result =
		vm_mmap(file, start + heap->view.distance, size, PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_FIXED_NOREPLACE, start);

	return IS_ERR_VALUE(result) ? (int)result : 0;
}

static int map_view(struct heap *heap, struct file *file, unsigned long view, u64 *notice)
{
	unsigned long start = PFN_PHYS(heap->mapped_first);
	unsigned long size = PFN_PHYS(heap->mapped_end) - start, result;
	int error;

	/* mapping_mmap knows the view by its distance. */
	WRITE_ONCE(heap->view.distance, view - PFN_PHYS(heap->first));
	error = map_in_view(heap, file, start, size);
	if (error) {
		WRITE_ONCE(heap->view.distance, 0);
		return error;
	}
	result = vm_mmap(file, 0, PAGE_SIZE, PROT_READ, MAP_SHARED, PFN_PHYS(NOTICE_PGOFF));
	if (IS_ERR_VALUE(result)) {
		if (!vm_munmap(start + heap->view.distance, size))
			WRITE_ONCE(heap->view.distance, 0);
		return (int)result;
	}
	*notice = result;
	return 0;
}

int heap_add_view(struct heap *heap, unsigned long start, u64 *notice)
{
	struct file *file = begin_mapping(heap);
	int error;

	if (IS_ERR(file))
		return PTR_ERR(file);
	error = heap->view.distance || heap->huge_first != ULONG_MAX ? -EBUSY : check_spare(heap);
	if (!error)
		error = waiters_open(&heap->waiters) ?: map_view(heap, file, start, notice);
	end_mapping(heap, file);
	return error;
}

static int map_in_both(struct heap *heap, struct file *file, const struct pagegc_range *range)
{
	int error = heap->view.distance ? map_in_view(heap, file, range->start, range->size) : 0;

	if (error)
		return error;
	error = map_pages(file, range->start, range->start + range->size, PROT_READ | PROT_WRITE);
	if (error && heap->view.distance)
		vm_munmap(range->start + heap->view.distance, range->size);
	return error;
}

static int map_more(struct heap *heap, struct file *file, const struct pagegc_range *range)
{
	pgoff_t first = PFN_DOWN(range->start), end = PFN_DOWN(range->start + range->size);
	int error;

	if (first != heap->mapped_end && end != heap->mapped_first)
		return -EINVAL;
	error = account_charge(heap, end - first);
	if (error)
		return error;
	WRITE_ONCE(heap->extender, current);
	error = map_in_both(heap, file, range);
	WRITE_ONCE(heap->extender, NULL);
	if (error) {
		account_refund(heap, end - first);
		return error;
	}
	WRITE_ONCE(heap->mapped_first, min(heap->mapped_first, first));
	WRITE_ONCE(heap->mapped_end, max(heap->mapped_end, end));
	return 0;
}

/* Nothing is mapped past the range yet, so this holds even if the range cannot be mapped. */
static int allow_huge_pages(struct heap *heap, const struct pagegc_range *range)
{
	if (heap->write_protect || heap->view.distance || !IS_ALIGNED(range->start, PMD_SIZE) ||
	    PFN_DOWN(range->start) != heap->mapped_end)
		return -EINVAL;
	WRITE_ONCE(heap->huge_first, min(heap->huge_first, heap->mapped_end));
	return 0;
}

int heap_extend(struct heap *heap, const struct pagegc_range *range, bool huge)
{
	struct file *file = begin_mapping(heap);
	int error;

	if (IS_ERR(file))
		return PTR_ERR(file);
	error = check_spare(heap) ?: huge ? allow_huge_pages(heap, range) : 0;
	if (!error)
		error = map_more(heap, file, range);
	end_mapping(heap, file);
	return error;
}
