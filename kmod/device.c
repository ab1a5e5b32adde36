// SPDX-License-Identifier: GPL-2.0
/* /dev/pagegc. Each call is checked in full here, before anything is done. */
#include <linux/miscdevice.h>
#include <linux/mmu_notifier.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "heap.h"

static bool range_within(const struct pagegc_range *range, u64 low, u64 high)
{
	return range->size && PAGE_ALIGNED(range->start | range->size) && range->start >= low &&
	       range->start < high && range->size <= high - range->start;
}

/* The argument of PAGEGC_IOC_CREATE is the start of the other's. */
static long ioctl_create(unsigned int command, const void __user *argument)
{
	struct pagegc_reserve call;

	if (copy_from_user(&call, argument, min_t(size_t, _IOC_SIZE(command), sizeof(call))))
		return -EFAULT;
	if (command == PAGEGC_IOC_CREATE)
		call.mapped = call.range;
	if (call.flags & ~(u64)PAGEGC_CREATE_WRITE_PROTECT ||
	    !range_within(&call.range, PFN_PHYS(SPARE_PGOFF + 1), TASK_SIZE_MAX) ||
	    !range_within(&call.mapped, call.range.start, call.range.start + call.range.size))
		return -EINVAL;
	return heap_create(&call.range, &call.mapped, call.flags & PAGEGC_CREATE_WRITE_PROTECT);
}

static bool range_in_heap(struct heap *heap, const struct pagegc_range *range, u64 low)
{
	return range_within(range, max(low, PFN_PHYS(heap->first)), PFN_PHYS(heap->end));
}

/* Every call on a heap begins with the same two fields. */
union call {
	struct {
		u64 heap, flags;
	};
	struct pagegc_harvest harvest;
	struct pagegc_pages pages;
	struct pagegc_status status;
	struct pagegc_view view;
	struct pagegc_revoke revoke;
};

/* The result is for kvfree. */
static void *copy_array(u64 pointer, u64 count, u64 max_count, size_t size)
{
	void *array;

	if (!count || count > max_count)
		return ERR_PTR(-EINVAL);
	array = kvmalloc_array(count, size, GFP_KERNEL_ACCOUNT);
	if (!array)
		return ERR_PTR(-ENOMEM);
	if (!copy_from_user(array, u64_to_user_ptr(pointer), count * size))
		return array;
	kvfree(array);
	return ERR_PTR(-EFAULT);
}

static long harvest_ranges(struct heap *heap, const struct pagegc_harvest *call,
			   const struct pagegc_range *ranges)
{
	u64 __user *bitmap = u64_to_user_ptr(call->bitmap);
	u64 end = 0, words;
	size_t i;

	for (i = 0; i < call->range_count; i++) {
		if (!range_in_heap(heap, &ranges[i], end))
			return -EINVAL;
		end = ranges[i].start + ranges[i].size;
	}
	words = BITS_TO_U64(PFN_DOWN(end) - heap->first);
	if (call->bitmap_words < words || !IS_ALIGNED(call->bitmap, sizeof(*bitmap)))
		return -EINVAL;
	if (!access_ok(bitmap, words * sizeof(*bitmap)))
		return -EFAULT;
	return harvest(heap, ranges, call->range_count, bitmap, call->flags & PAGEGC_HARVEST_PEEK);
}

static long ioctl_harvest(struct heap *heap, union call *call)
{
	struct pagegc_range *ranges = copy_array(call->harvest.ranges, call->harvest.range_count,
						 PAGEGC_MAX_RANGES, sizeof(*ranges));
	long error;

	if (IS_ERR(ranges))
		return PTR_ERR(ranges);
	error = harvest_ranges(heap, &call->harvest, ranges);
	kvfree(ranges);
	return error;
}

static long visit_pages(struct heap *heap, const struct pagegc_range *range, piece_visitor *visit)
{
	long error;

	if (!range_in_heap(heap, range, 0))
		return -EINVAL;
	if (mmap_read_lock_killable(heap->mm))
		return -EINTR;
	error = mapping_visit(heap, range, visit, heap);
	mmap_read_unlock(heap->mm);
	return error;
}

static long ioctl_release(struct heap *heap, union call *call)
{
	return visit_pages(heap, &call->pages.range, pages_release);
}

static long ioctl_unprotect(struct heap *heap, union call *call)
{
	return visit_pages(heap, &call->pages.range, pages_unprotect);
}

static long ioctl_adopt(struct heap *heap, union call *call)
{
	return heap_adopt(heap);
}

static long ioctl_status(struct heap *heap, union call *call)
{
	struct pagegc_status *status = &call->status;

	status->flags = heap->write_protect ? PAGEGC_CREATE_WRITE_PROTECT : 0;
	status->range.start = PFN_PHYS(heap->first);
	status->range.size = PFN_PHYS(heap->end - heap->first);
	status->spare = READ_ONCE(heap->spare);
	status->counters = (struct pagegc_counters){
		.pages = atomic64_read(&heap->pages),
		.missing_faults = atomic64_read(&heap->missing_faults),
		.write_faults = atomic64_read(&heap->write_faults),
		.pages_copied = atomic64_read(&heap->pages_copied),
		.pages_harvested = atomic64_read(&heap->pages_harvested),
		.entries_walked = atomic64_read(&heap->entries_walked),
		.flushes = atomic64_read(&heap->flushes),
	};
	return 0;
}

static long ioctl_view(struct heap *heap, union call *call)
{
	struct pagegc_range view = { call->view.start, PFN_PHYS(heap->end - heap->first) };

	BUILD_BUG_ON(PAGEGC_VIEW_ALIGNMENT != PMD_SIZE);
	if (!IS_ALIGNED(view.start - PFN_PHYS(heap->first), PAGEGC_VIEW_ALIGNMENT) ||
	    !(range_within(&view, PAGE_SIZE, PFN_PHYS(heap->first)) ||
	      range_within(&view, PFN_PHYS(heap->end), TASK_SIZE_MAX)))
		return -EINVAL;
	return heap_add_view(heap, view.start, &call->view.notice);
}

static long ioctl_prepare(struct heap *heap, union call *call)
{
	return visit_pages(heap, &call->pages.range, revoke_prepare);
}

static long revoke_pages(struct heap *heap, const u64 *addresses, size_t count)
{
	long result;
	size_t i;

	for (i = 0; i < count; i++) {
		struct pagegc_range page = { addresses[i], PAGE_SIZE };

		if (!range_in_heap(heap, &page, i ? addresses[i - 1] + PAGE_SIZE : 0))
			return -EINVAL;
	}
	if (mmap_read_lock_killable(heap->mm))
		return -EINTR;
	result = revoke(heap, addresses, count);
	mmap_read_unlock(heap->mm);
	return result;
}

static long ioctl_revoke(struct heap *heap, union call *call)
{
	u64 *addresses = copy_array(call->revoke.pages, call->revoke.page_count, PAGEGC_MAX_REVOKED,
				    sizeof(*addresses));
	long result;

	if (IS_ERR(addresses))
		return PTR_ERR(addresses);
	result = revoke_pages(heap, addresses, call->revoke.page_count);
	kvfree(addresses);
	return result;
}

static long ioctl_serve(struct heap *heap, union call *call)
{
	waiters_serve(heap);
	return 0;
}

static long ioctl_restore(struct heap *heap, union call *call)
{
	return visit_pages(heap, &call->pages.range, revoke_restore);
}

static long ioctl_extend(struct heap *heap, union call *call)
{
	if (!range_in_heap(heap, &call->pages.range, 0))
		return -EINVAL;
	return heap_extend(heap, &call->pages.range, call->flags & PAGEGC_EXTEND_HUGE);
}

static const struct heap_call {
	unsigned int command;
	long (*run)(struct heap *heap, union call *call);
	u64 known_flags;
} heap_calls[] = {
	{ PAGEGC_IOC_HARVEST, ioctl_harvest, PAGEGC_HARVEST_PEEK },
	{ PAGEGC_IOC_RELEASE, ioctl_release },
	{ PAGEGC_IOC_UNPROTECT, ioctl_unprotect },
	{ PAGEGC_IOC_ADOPT, ioctl_adopt },
	{ PAGEGC_IOC_STATUS, ioctl_status },
	{ PAGEGC_IOC_VIEW, ioctl_view },
	{ PAGEGC_IOC_PREPARE, ioctl_prepare },
	{ PAGEGC_IOC_REVOKE, ioctl_revoke },
	{ PAGEGC_IOC_SERVE, ioctl_serve },
	{ PAGEGC_IOC_RESTORE, ioctl_restore },
	{ PAGEGC_IOC_EXTEND, ioctl_extend, PAGEGC_EXTEND_HUGE },
};

static long ioctl_on_heap(const struct heap_call *kind, void __user *argument)
{
	size_t size = min_t(size_t, _IOC_SIZE(kind->command), sizeof(union call));
	struct heap *heap;
	union call call;
	long result;

	if (copy_from_user(&call, argument, size))
		return -EFAULT;
	if (call.flags & ~kind->known_flags)
		return -EINVAL;
	heap = heap_find(call.heap);
	if (IS_ERR(heap))
		return PTR_ERR(heap);
	result = kind->run(heap, &call);
	heap_put(heap);
	if (!result && _IOC_DIR(kind->command) & _IOC_READ && copy_to_user(argument, &call, size))
		return -EFAULT;
	return result;
}

static long device_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	void __user *pointer = (void __user *)argument;
	size_t i;

	if (command == PAGEGC_IOC_VERSION)
		return argument ? -EINVAL : PAGEGC_ABI_VERSION;
	if (command == PAGEGC_IOC_ALLOWANCE)
		return put_user(account_allowance(), (u64 __user *)pointer);
	if (command == PAGEGC_IOC_CREATE || command == PAGEGC_IOC_RESERVE)
		return ioctl_create(command, pointer);
	for (i = 0; i < ARRAY_SIZE(heap_calls); i++) {
		if (heap_calls[i].command == command)
			return ioctl_on_heap(&heap_calls[i], pointer);
	}
	return -ENOTTY;
}

static const struct file_operations device_operations = {
	.owner = THIS_MODULE,
	.open = nonseekable_open,
	.unlocked_ioctl = device_ioctl,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "pagegc",
	.fops = &device_operations,
	.mode = 0600,
};

static int __init pagegc_init(void)
{
	int error = pages_init();

	if (error)
		return error;
	error = misc_register(&device);
	if (error)
		pages_exit();
	return error;
}

static void __exit pagegc_exit(void)
{
	misc_deregister(&device);
	mmu_notifier_synchronize();
	pages_exit();
}

module_init(pagegc_init);
module_exit(pagegc_exit);
MODULE_DESCRIPTION("Memory whose page tables serve a garbage collector as barriers");
MODULE_LICENSE("GPL");
