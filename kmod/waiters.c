// SPDX-License-Identifier: GPL-2.0
/*
 * Threads that wait for revoked pages. A waiter joins the list in the hold of the chunk's lock in
 * which it found its page revoked, and pages are restored under that lock: no wake-up is lost. A
 * wait maps nothing. However it ends, the access is tried again, and tests the page again.
 */
#include <linux/completion.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/sched/signal.h>
#include <linux/timekeeping.h>

#include <asm/syscall.h>
#include <asm/unistd.h>

#include "heap.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

/* A module is not told when a thread exits, so waiters look this often. */
#define PATIENCE (HZ / 2)

struct waiter {
	struct list_head link;
	unsigned long address;
	pid_t thread;
	u64 started;
	struct completion restored;
};

void waiters_init(struct waiters *waiters)
{
	spin_lock_init(&waiters->lock);
	INIT_LIST_HEAD(&waiters->list);
	/* Until its first round, a heap has only such revoked pages as it inherited. */
	waiters->abandoned = true;
}

/* The caller holds heap->lock. */
int waiters_open(struct waiters *waiters)
{
	struct pagegc_notice *notice;

	if (waiters->notice)
		return 0;
	notice = (void *)get_zeroed_page(GFP_KERNEL_ACCOUNT);
	if (!notice)
		return -ENOMEM;
	spin_lock(&waiters->lock);
	waiters->process = get_task_pid(current, PIDTYPE_TGID);
	/* mapping_mmap reads it without the lock. */
	smp_store_release(&waiters->notice, notice);
	spin_unlock(&waiters->lock);
	return 0;
}

void waiters_destroy(struct waiters *waiters)
{
	put_pid(waiters->process);
	put_pid(waiters->server);
	free_page((unsigned long)waiters->notice);
}

/* False once the thread exits or calls exec. */
static bool works_on(struct heap *heap, struct task_struct *thread)
{
	return thread && !(READ_ONCE(thread->flags) & PF_EXITING) &&
	       READ_ONCE(thread->mm) == heap->mm;
}

/* Until a thread says that it serves, any thread of the process may yet do so. */
static bool collector_lives(struct heap *heap)
{
	struct waiters *waiters = &heap->waiters;
	struct task_struct *leader, *thread;
	bool lives = false;

	rcu_read_lock();
	leader = pid_task(waiters->process, PIDTYPE_TGID);
	if (waiters->server) {
		lives = works_on(heap, pid_task(waiters->server, PIDTYPE_PID));
	} else if (leader) {
		for_each_thread(leader, thread) {
			lives = works_on(heap, thread);
			if (lives)
				break;
		}
	}
	rcu_read_unlock();
	return lives;
}

static void set_server(struct waiters *waiters, struct pid *server)
{
	put_pid(waiters->server);
	waiters->server = server;
}

void waiters_serve(struct heap *heap)
{
	spin_lock(&heap->waiters.lock);
	set_server(&heap->waiters, get_task_pid(current, PIDTYPE_PID));
	heap->waiters.abandoned = false;
	spin_unlock(&heap->waiters.lock);
}

/* A server that left with every page restored has abandoned none. */
void waiters_begin_round(struct heap *heap)
{
	spin_lock(&heap->waiters.lock);
	if (!collector_lives(heap))
		set_server(&heap->waiters, NULL);
	heap->waiters.abandoned = false;
	spin_unlock(&heap->waiters.lock);
}

static bool find_abandoned(struct heap *heap)
{
	bool abandoned;

	spin_lock(&heap->waiters.lock);
	abandoned = heap->waiters.abandoned = !collector_lives(heap);
	spin_unlock(&heap->waiters.lock);
	return abandoned;
}

static void publish(struct waiters *waiters)
{
	struct waiter *oldest = list_first_entry_or_null(&waiters->list, struct waiter, link);

	if (!waiters->notice)
		return;
	WRITE_ONCE(waiters->notice->waits_begun, waiters->begun);
	/* Whoever sees a wait ended sees its record, and who sees it awaited sees it counted. */
	smp_store_release(&waiters->notice->waits_ended, waiters->ended);
	smp_store_release(&waiters->notice->awaited, oldest ? oldest->address : 0);
}

static bool join(struct waiters *waiters, struct waiter *waiter)
{
	bool joined;

	spin_lock(&waiters->lock);
	joined = !waiters->abandoned;
	if (joined) {
		list_add_tail(&waiter->link, &waiters->list);
		waiters->begun++;
		publish(waiters);
	}
	spin_unlock(&waiters->lock);
	return joined;
}

static void end_wait(struct waiters *waiters, struct waiter *waiter)
{
	struct pagegc_wait wait = { waiter->address, ktime_get_ns() - waiter->started,
				    waiter->thread };

	BUILD_BUG_ON(sizeof(*waiters->notice) > PAGE_SIZE);
	list_del_init(&waiter->link);
	if (waiters->notice)
		waiters->notice->recent[waiters->ended % PAGEGC_RECENT_WAITS] = wait;
	waiters->ended++;
}

/* The lock also keeps the waiter's stack in place until its waker is done with it. */
static void leave(struct waiters *waiters, struct waiter *waiter)
{
	spin_lock(&waiters->lock);
	if (!list_empty(&waiter->link)) {
		end_wait(waiters, waiter);
		publish(waiters);
	}
	spin_unlock(&waiters->lock);
}

void waiters_wake(struct waiters *waiters, struct piece piece)
{
	struct waiter *waiter, *next;

	spin_lock(&waiters->lock);
	list_for_each_entry_safe(waiter, next, &waiters->list, link) {
		if (waiter->address >= address_in(piece.chunk, piece.from) &&
		    waiter->address < address_in(piece.chunk, piece.to)) {
			end_wait(waiters, waiter);
			complete(&waiter->restored);
		}
	}
	publish(waiters);
	spin_unlock(&waiters->lock);
}

/*
 * User code can take any signal and touch the page again, which lets a debugger stop it. A system
 * call could only spin until its signal was handled, so it wakes for fatal ones alone.
 */
static long sleep_for(struct waiter *waiter, struct vm_fault *vmf, unsigned long timeout)
{
	if (vmf->flags & FAULT_FLAG_USER)
		return wait_for_completion_interruptible_timeout(&waiter->restored, timeout);
	return wait_for_completion_killable_timeout(&waiter->restored, timeout);
}

/* The collector needs mmap_lock, and would queue behind any writer that waited for our hold. */
static vm_fault_t wait_unlocked(struct heap *heap, struct waiter *waiter, struct vm_fault *vmf)
{
	release_fault_lock(vmf);
	while (!sleep_for(waiter, vmf, PATIENCE) && !find_abandoned(heap))
		;
	return VM_FAULT_RETRY;
}

/*
 * PI futexes and FUTEX_WAKE_OP fault their word in without letting us drop mmap_lock. But told that
 * all is well, they drop it, find the page still missing and come back. So they wait with the lock,
 * and go round whenever a writer wants it. Other such callers would come back with it still held.
 */
static bool in_futex_call(struct vm_fault *vmf)
{
	return !(vmf->flags & FAULT_FLAG_REMOTE) && !in_compat_syscall() &&
	       syscall_get_nr(current, current_pt_regs()) == __NR_futex;
}

static vm_fault_t wait_locked(struct heap *heap, struct waiter *waiter, struct vm_fault *vmf)
{
	while (!sleep_for(waiter, vmf, 1) && !mmap_lock_is_contended(heap->mm) &&
	       !find_abandoned(heap))
		;
	return fatal_signal_pending(current) ? VM_FAULT_SIGBUS : VM_FAULT_NOPAGE;
}

vm_fault_t waiters_wait(struct heap *heap, struct chunk *chunk, struct vm_fault *vmf)
{
	bool may_unlock = vmf->flags & FAULT_FLAG_ALLOW_RETRY;
	bool impatient = may_unlock && vmf->flags & FAULT_FLAG_RETRY_NOWAIT;
	struct waiter waiter = { .address = PFN_PHYS(vmf->pgoff),
				 .thread = current->mm == heap->mm ? task_pid_vnr(current) : 0,
				 .started = ktime_get_ns() };
	struct file *file;
	vm_fault_t result;
	bool joined;

	init_completion(&waiter.restored);
	joined = !impatient && (may_unlock || in_futex_call(vmf)) && join(&heap->waiters, &waiter);
	mutex_unlock(&chunk->lock);
	if (!joined)
		return impatient ? VM_FAULT_RETRY : VM_FAULT_SIGBUS;

	/* The area may go meanwhile. Its file keeps this code loaded until we have returned. */
	file = get_file(vmf->vma->vm_file);
	kref_get(&heap->references);
	result = may_unlock ? wait_unlocked(heap, &waiter, vmf) : wait_locked(heap, &waiter, vmf);
	leave(&heap->waiters, &waiter);
	trace_pagegc_read_trap(waiter.address, ktime_get_ns() - waiter.started);
	heap_put(heap);
	fput(file);
	return result;
}
