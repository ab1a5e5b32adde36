/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The part of tracer.bpf.c that says what delayed a request.
 *
 * A thread with an open request keeps a ledger of running totals, and a request is the difference
 * between two readings. No instant counts twice. Pauses come first, since the ledger's clock stands
 * still in them. Waits for a CPU are entered as they pass. A stall or a barrier fault is known for
 * one only at its end: it then claims all the time since its start, in place of what was entered.
 *
 * Only a thread's own handlers and its switches touch its ledger, so never two CPUs at once. But a
 * handler can be preempted, or fault: whatever finds the ledger busy leaves it alone.
 */
#pragma once
#include "state.bpf.h"

#include <linux/bpf_perf_event.h>

enum { MAX_OPEN_REQUESTS = 8 };
/* In the error code of an x86 page fault: a write, to a page that is present. */
enum { WRITE_PROTECTION = 1 | 2 };

struct totals {
	__u64 unpaused; /* when they were last brought up to date; 0 if they are void */
	__u64 stall, barrier, cpu_wait;
	__u64 barrier_faults;
};

struct open_request {
	__u64 begin;
	struct totals before;
	char name[NAME_SIZE];
};

struct ledger {
	__u64 is_busy;
	struct totals totals, before_stall, before_fault;
	__u64 run_delay; /* the scheduler's sum of waits, as far as it has been entered */
	__u64 switched_in; /* by the unpaused clock, since the last entry; or 0 */
	__u64 fault_address, fault_code, sleeps_before_fault;
	/* A ring, so that begins which never get their end push out only each other. */
	__u64 open, next;
	struct open_request requests[MAX_OPEN_REQUESTS];
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct ledger);
} ledgers SEC(".maps");

static __always_inline struct process *process_of(struct task_struct *task)
{
	struct process_key key = { task->tgid, RUNTIME_PAGEGC };

	return bpf_map_lookup_elem(&processes, &key);
}

/* NULL unless the task is in a request, and its ledger is free. */
static __always_inline struct ledger *ledger_of(struct task_struct *task)
{
	struct ledger *ledger = bpf_task_storage_get(&ledgers, task, 0, 0);

	return ledger && ledger->open && !ledger->is_busy ? ledger : NULL;
}

/* Brings the calling thread's ledger up to date, and keeps it busy. Returns the time. */
static __u64 open_ledger(struct ledger *ledger, struct process *process)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct totals *totals = &ledger->totals;
	struct instant now;
	__u64 run_delay, back;

	ledger->is_busy = true;
	for (int tries = 0; tries < CLOCK_TRIES; tries++) {
		barrier();
		run_delay = cpu_wait_of(task);
		back = ledger->switched_in;
		now = read_clocks(process);
		barrier();
		if (run_delay == cpu_wait_of(task))
			break;
	}
	/* Each switch away makes an entry, so there is one wait at most, which ended at `back`. */
	totals->cpu_wait +=
		least(run_delay - ledger->run_delay,
		      left_of(least(back ?: now.unpaused, now.unpaused), totals->unpaused));
	totals->unpaused += left_of(now.unpaused, totals->unpaused);
	ledger->run_delay = run_delay;
	ledger->switched_in = 0;
	return now.time;
}

static __always_inline void close_ledger(struct ledger *ledger)
{
	barrier();
	ledger->is_busy = false;
}

/* Takes back what was entered since `before`, and returns the time that has passed. */
static __always_inline __u64 rewind_to(struct totals *totals, const struct totals *before)
{
	__u64 now = totals->unpaused;

	*totals = *before;
	totals->unpaused = now;
	return now - before->unpaused;
}

static __always_inline void requests_note_switch(struct task_struct *previous,
						 struct task_struct *next)
{
	struct ledger *ledger = ledger_of(previous);
	struct process *process = ledger ? process_of(previous) : NULL;

	if (ledger && process) {
		open_ledger(ledger, process);
		/* A fault that waits for the disk is not the barrier's. */
		if (BPF_CORE_READ_BITFIELD_PROBED(previous, in_iowait))
			ledger->fault_address = 0;
		close_ledger(ledger);
	}
	ledger = ledger_of(next);
	process = ledger ? process_of(next) : NULL;
	if (ledger && process)
		ledger->switched_in = read_clocks(process).unpaused;
}

static __always_inline void requests_note_stall_begin(struct process *process)
{
	struct ledger *ledger = ledger_of(bpf_get_current_task_btf());

	if (!ledger)
		return;
	open_ledger(ledger, process);
	ledger->before_stall = ledger->totals;
	close_ledger(ledger);
}

static __always_inline void requests_note_stall_end(struct process *process)
{
	struct ledger *ledger = ledger_of(bpf_get_current_task_btf());

	if (!ledger || !ledger->before_stall.unpaused)
		return;
	open_ledger(ledger, process);

	__u64 length = rewind_to(&ledger->totals, &ledger->before_stall);

	ledger->totals.stall += length;
	ledger->before_stall.unpaused = 0;
	close_ledger(ledger);
}

static __always_inline void begin_fault(__u64 address, __u64 code)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct ledger *ledger = ledger_of(task);
	struct process *process = ledger ? process_of(task) : NULL;

	if (!ledger || !process || address < process->heap_start || address >= process->heap_end)
		return;
	open_ledger(ledger, process);
	ledger->before_fault = ledger->totals;
	ledger->fault_address = process->stage == STAGE_PAUSED ? 0 : address;
	ledger->fault_code = code;
	ledger->sleeps_before_fault = task->nvcsw;
	close_ledger(ledger);
}

static __always_inline void claim_fault(struct ledger *ledger)
{
	struct process *process = process_of(bpf_get_current_task_btf());

	if (!process)
		return;
	open_ledger(ledger, process);

	__u64 length = rewind_to(&ledger->totals, &ledger->before_fault);

	ledger->totals.barrier += length;
	ledger->totals.barrier_faults++;
	ledger->fault_address = 0;
	close_ledger(ledger);
}

static __always_inline struct ledger *ledger_in_fault(__u64 address)
{
	struct ledger *ledger = ledger_of(bpf_get_current_task_btf());

	return ledger && address && ledger->fault_address == address ? ledger : NULL;
}

static __always_inline void requests_note_fault_served(__u64 address)
{
	struct ledger *ledger = ledger_in_fault(address);

	if (ledger)
		claim_fault(ledger);
}

SEC("tp_btf/page_fault_user")
int BPF_PROG(on_user_fault, __u64 address, void *registers, __u64 code)
{
	begin_fault(address, code);
	return 0;
}

/* As when a system call writes to an object. */
SEC("tp_btf/page_fault_kernel")
int BPF_PROG(on_kernel_fault, __u64 address, void *registers, __u64 code)
{
	begin_fault(address, code);
	return 0;
}

/*
 * The kernel counts a fault when it has served it. The write barrier's are writes to protected
 * pages, and the read barrier's are those that have slept.
 */
SEC("perf_event")
int on_fault_counted(struct bpf_perf_event_data *event)
{
	struct ledger *ledger = ledger_in_fault(event->addr);

	if (ledger && ((ledger->fault_code & WRITE_PROTECTION) == WRITE_PROTECTION ||
		       ledger->sleeps_before_fault != bpf_get_current_task_btf()->nvcsw))
		claim_fault(ledger);
	return 0;
}

/* A claim from before a mark would take back what the mark has read. */
static __always_inline __u64 open_ledger_for_mark(struct ledger *ledger, struct process *process)
{
	ledger->before_stall.unpaused = ledger->fault_address = 0;
	return open_ledger(ledger, process);
}

SEC("usdt")
int BPF_USDT(pagegc_request_begin, char *name)
{
	struct process *process = find_or_add_process(RUNTIME_PAGEGC);
	struct ledger *ledger = bpf_task_storage_get(&ledgers, bpf_get_current_task_btf(), 0,
						     BPF_LOCAL_STORAGE_GET_F_CREATE);
	struct open_request *request;

	if (!ledger)
		count(COUNTER_NO_THREAD_ENTRY, 1);
	if (!ledger || !process)
		return 0;
	request = &ledger->requests[ledger->next++ % MAX_OPEN_REQUESTS];
	request->begin = open_ledger_for_mark(ledger, process);
	request->before = ledger->totals;
	read_name(request->name, name);
	if (ledger->open < MAX_OPEN_REQUESTS)
		ledger->open++;
	else
		count(COUNTER_UNENDED_REQUESTS, 1);
	close_ledger(ledger);
	return 0;
}

SEC("usdt")
int BPF_USDT(pagegc_request_end)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct request request = { .span.type = RECORD_REQUEST };
	struct process *process = process_of(task);
	struct ledger *ledger = ledger_of(task);
	struct open_request *open;
	struct totals *totals;

	if (!ledger || !process) {
		count(COUNTER_UNBEGUN_REQUESTS, 1);
		return 0;
	}
	request.span.end = open_ledger_for_mark(ledger, process);
	totals = &ledger->totals;
	open = &ledger->requests[--ledger->next % MAX_OPEN_REQUESTS];
	ledger->open--;
	request.span.begin = open->begin;
	request.delays[DELAY_PAUSE] = request.span.paused =
		left_of(request.span.end - open->begin, totals->unpaused - open->before.unpaused);
	request.delays[DELAY_STALL] = totals->stall - open->before.stall;
	request.delays[DELAY_BARRIER] = totals->barrier - open->before.barrier;
	request.delays[DELAY_CPU_WAIT] = totals->cpu_wait - open->before.cpu_wait;
	request.barrier_faults = totals->barrier_faults - open->before.barrier_faults;
	__builtin_memcpy(request.span.name, open->name, NAME_SIZE);
	close_ledger(ledger);
	identify(&request.span, RUNTIME_PAGEGC);
	send(&request, sizeof(request));
	return 0;
}

/* The task exits or execs. */
static __always_inline void requests_abandon(struct task_struct *task)
{
	struct ledger *ledger = ledger_of(task);

	if (!ledger)
		return;
	count(COUNTER_UNENDED_REQUESTS, ledger->open);
	ledger->open = 0;
}
