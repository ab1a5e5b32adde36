// SPDX-License-Identifier: GPL-2.0
/*
 * A heap cannot be swapped, so it counts against RLIMIT_MEMLOCK, in mm->pinned_vm as RDMA's buffers
 * do. It counts when it is mapped and not when it is touched: a call can fail, and a fault cannot.
 */
#include <linux/capability.h>
#include <linux/sched/signal.h>

#include "heap.h"

bool account_is_exempt(void)
{
	return ns_capable_noaudit(&init_user_ns, CAP_IPC_LOCK);
}

static u64 limit_in_pages(void)
{
	return PFN_DOWN(rlimit(RLIMIT_MEMLOCK));
}

u64 account_allowance(void)
{
	u64 limit = limit_in_pages(), pinned = atomic64_read(&current->mm->pinned_vm);

	if (account_is_exempt() || rlimit(RLIMIT_MEMLOCK) == RLIM_INFINITY)
		return PAGEGC_UNLIMITED;
	return PFN_PHYS(limit - min(limit, pinned));
}

int account_charge(struct heap *heap, unsigned long pages)
{
	u64 pinned = atomic64_add_return(pages, &heap->mm->pinned_vm);

	if (heap->exempt || pinned <= limit_in_pages())
		return 0;
	account_refund(heap, pages);
	return -ENOMEM;
}

void account_refund(struct heap *heap, unsigned long pages)
{
	atomic64_sub(pages, &heap->mm->pinned_vm);
}

/* Fork cannot be failed, and the child has no more than its parent was allowed. */
void account_inherit(struct heap *child, const struct heap *parent)
{
	child->exempt = parent->exempt;
	atomic64_add(child->mapped_end - child->mapped_first, &child->mm->pinned_vm);
}
