// SPDX-License-Identifier: GPL-2.0
/* /dev/pagegc. Each call is checked in full here, before anything is done. */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "heap.h"

static bool range_within(const struct pagegc_range *range, u64 low, u64 high)
{
	return range->size && PAGE_ALIGNED(range->start | range->size) && range->start >= low &&
	       range->start < high && range->size <= high - range->start;
}

static long ioctl_create(const void __user *argument)
{
	struct pagegc_create call;

	if (copy_from_user(&call, argument, sizeof(call)))
		return -EFAULT;
	if (call.flags & ~(u64)PAGEGC_CREATE_WRITE_PROTECT ||
	    !range_within(&call.range, PFN_PHYS(SPARE_PGOFF + 1), TASK_SIZE_MAX))
		return -EINVAL;
	return heap_create(PFN_DOWN(call.range.start), PFN_DOWN(call.range.start + call.range.size),
			   call.flags & PAGEGC_CREATE_WRITE_PROTECT);
}

static long harvest_ranges(struct heap *heap, const struct pagegc_harvest *call,
			   struct pagegc_range *ranges)
{
	u64 __user *bitmap = u64_to_user_ptr(call->bitmap);
	u64 end = PFN_PHYS(heap->first), words;
	size_t i;

	if (copy_from_user(ranges, u64_to_user_ptr(call->ranges),
			   call->range_count * sizeof(*ranges)))
		return -EFAULT;
	for (i = 0; i < call->range_count; i++) {
		if (!range_within(&ranges[i], end, PFN_PHYS(heap->end)))
			return -EINVAL;
		end = ranges[i].start + ranges[i].size;
	}
	words = BITS_TO_U64(PFN_DOWN(end) - heap->first);
	if (call->bitmap_words < words)
		return -EINVAL;
	if (!access_ok(bitmap, words * sizeof(*bitmap)))
		return -EFAULT;
	return harvest(heap, ranges, call->range_count, bitmap, call->flags & PAGEGC_HARVEST_PEEK);
}

static long ioctl_harvest(const void __user *argument)
{
	struct pagegc_harvest call;
	struct pagegc_range *ranges;
	struct heap *heap;
	long error;

	if (copy_from_user(&call, argument, sizeof(call)))
		return -EFAULT;
	if (call.flags & ~(u64)PAGEGC_HARVEST_PEEK || !call.range_count ||
	    call.range_count > PAGEGC_MAX_RANGES || !IS_ALIGNED(call.bitmap, sizeof(u64)))
		return -EINVAL;
	heap = heap_find(call.heap);
	if (IS_ERR(heap))
		return PTR_ERR(heap);
	ranges = kvmalloc_array(call.range_count, sizeof(*ranges), GFP_KERNEL_ACCOUNT);
	error = ranges ? harvest_ranges(heap, &call, ranges) : -ENOMEM;
	kvfree(ranges);
	heap_put(heap);
	return error;
}

static long ioctl_on_pages(const void __user *argument, piece_visitor *visit)
{
	struct pagegc_pages call;
	struct heap *heap;
	long error = -EINVAL;

	if (copy_from_user(&call, argument, sizeof(call)))
		return -EFAULT;
	if (call.flags)
		return -EINVAL;
	heap = heap_find(call.heap);
	if (IS_ERR(heap))
		return PTR_ERR(heap);
	if (range_within(&call.range, PFN_PHYS(heap->first), PFN_PHYS(heap->end)))
		error = mmap_read_lock_killable(heap->mm);
	if (!error) {
		error = mapping_visit(heap, &call.range, visit, heap);
		mmap_read_unlock(heap->mm);
	}
	heap_put(heap);
	return error;
}

static long ioctl_adopt(const void __user *argument)
{
	struct pagegc_adopt call;
	struct heap *heap;
	long error;

	if (copy_from_user(&call, argument, sizeof(call)))
		return -EFAULT;
	if (call.flags)
		return -EINVAL;
	heap = heap_find(call.heap);
	if (IS_ERR(heap))
		return PTR_ERR(heap);
	error = heap_adopt(heap);
	heap_put(heap);
	return error;
}

static long ioctl_status(void __user *argument)
{
	struct pagegc_status call;
	struct heap *heap;

	if (copy_from_user(&call, argument, sizeof(call)))
		return -EFAULT;
	if (call.flags)
		return -EINVAL;
	heap = heap_find(call.heap);
	if (IS_ERR(heap))
		return PTR_ERR(heap);
	call.flags = heap->write_protect ? PAGEGC_CREATE_WRITE_PROTECT : 0;
	call.range.start = PFN_PHYS(heap->first);
	call.range.size = PFN_PHYS(heap->end - heap->first);
	call.spare = READ_ONCE(heap->spare);
	call.counters = (struct pagegc_counters){
		.pages = atomic64_read(&heap->pages),
		.missing_faults = atomic64_read(&heap->missing_faults),
		.write_faults = atomic64_read(&heap->write_faults),
		.pages_copied = atomic64_read(&heap->pages_copied),
		.pages_harvested = atomic64_read(&heap->pages_harvested),
		.entries_walked = atomic64_read(&heap->entries_walked),
		.flushes = atomic64_read(&heap->flushes),
	};
	heap_put(heap);
	return copy_to_user(argument, &call, sizeof(call)) ? -EFAULT : 0;
}

static long device_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	void __user *pointer = (void __user *)argument;

	switch (command) {
	case PAGEGC_IOC_VERSION:
		return argument ? -EINVAL : PAGEGC_ABI_VERSION;
	case PAGEGC_IOC_CREATE:
		return ioctl_create(pointer);
	case PAGEGC_IOC_HARVEST:
		return ioctl_harvest(pointer);
	case PAGEGC_IOC_RELEASE:
		return ioctl_on_pages(pointer, pages_release);
	case PAGEGC_IOC_UNPROTECT:
		return ioctl_on_pages(pointer, pages_unprotect);
	case PAGEGC_IOC_ADOPT:
		return ioctl_adopt(pointer);
	case PAGEGC_IOC_STATUS:
		return ioctl_status(pointer);
	default:
		return -ENOTTY;
	}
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
	pages_exit();
}

module_init(pagegc_init);
module_exit(pagegc_exit);
MODULE_DESCRIPTION("Memory whose dirty bits serve a garbage collector as cards");
MODULE_LICENSE("GPL");
