/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the BPF program keeps for each process and thread. A pause is put together in the kernel and
 * sent as one record, so it arrives whole or is counted as lost.
 *
 * A process's entry is made by its first probe and deleted when it exits or execs; a thread's goes
 * with the thread. One thread at a time leads a pause and writes its record. Workers only add to it
 * atomically. One that ends its share after the world has resumed adds nothing.
 */
#pragma once
#include "kernel_types.h"
#include "pagegc_probes.h"
#include "records.h"

#include <linux/bpf.h>
#include <linux/ptrace.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* An attachment takes a slot for each probe, or more if the compiler has copied the probe. */
#define BPF_USDT_MAX_SPEC_CNT (8 * MAX_ATTACHMENTS)
#define BPF_USDT_MAX_IP_CNT 1
#include <bpf/usdt.bpf.h>

enum { MAX_PROCESSES = 2048, MAX_NAMESPACE_LEVELS = 33, CLOCK_TRIES = 3 };

struct thread {
	__u64 pause; /* when the pause that it works for, or last worked for, began */
	__u64 shares; /* above 0 while it works; the leader of a pause may be a worker too */
	__u64 switched, runtime_then, is_away; /* its last switch */
	__u64 delay_when_left;
	__u64 off_cpu;
	struct kernel_costs at_start;
	struct open_span stall;
};

const volatile struct settings settings SEC(".rodata.settings");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, COUNTER_COUNT);
	__type(key, __u32);
	__type(value, __u64);
} counters SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_PROCESSES);
	__type(key, struct process_key);
	__type(value, struct process);
} processes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} threads SEC(".maps");

/* Too large for the stack. */
static const struct process blank_process;

#define read_name(array, name) bpf_probe_read_user_str(array, sizeof(array), name)

static void count(__u32 counter, __u64 amount)
{
	__u64 *value = bpf_map_lookup_elem(&counters, &counter);

	if (value)
		__sync_fetch_and_add(value, amount);
}

/* The tracer polls: waking it for each record would take a CPU from the traced process. */
static void send(void *record, __u64 size)
{
	bool filling = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > settings.ring_size / 4;

	if (bpf_ringbuf_output(&ring, record, size,
			       filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		count(COUNTER_RING_FULL, 1);
}

static __always_inline struct upid *id_at_level(struct pid *pid, __u64 level)
{
	return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
	       level * bpf_core_type_size(struct upid);
}

/* A task's id in the tracer's namespace, or 0. Global, so that the verifier checks it once. */
__noinline int visible_id(__u64 task)
{
	struct pid *pid = BPF_CORE_READ((struct task_struct *)task, thread_pid);
	__u32 deepest = BPF_CORE_READ(pid, level);

	for (__u32 level = 0; level < MAX_NAMESPACE_LEVELS && level <= deepest; level++) {
		struct upid *id = id_at_level(pid, level);

		if (BPF_CORE_READ(id, ns, ns.inum) == settings.pid_namespace)
			return BPF_CORE_READ(id, nr);
		/* Or clang 19 merges the two bounds into one that Linux 6.1 cannot verify. */
		barrier_var(deepest);
	}
	return 0;
}

static void identify(struct span *span, enum runtime runtime)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);

	span->runtime = runtime;
	span->pid = visible_id((__u64)leader);
	span->tid = visible_id((__u64)task);
	span->born = BPF_CORE_READ(leader, start_time);
	BPF_CORE_READ_STR_INTO(&span->comm, leader, comm);
}

static __always_inline struct process_key current_key(enum runtime runtime)
{
	return (struct process_key){ bpf_get_current_pid_tgid() >> 32, runtime };
}

static struct process *find_or_add_process(enum runtime runtime)
{
	struct process_key key = current_key(runtime);
	struct process *process = bpf_map_lookup_elem(&processes, &key);

	if (process)
		return process;
	bpf_map_update_elem(&processes, &key, &blank_process, BPF_NOEXIST);
	process = bpf_map_lookup_elem(&processes, &key);
	if (process)
		process->tgid = key.tgid;
	else
		count(COUNTER_NO_PROCESS_ENTRY, 1);
	return process;
}

static __always_inline struct process *find_process(enum runtime runtime)
{
	struct process_key key = current_key(runtime);

	return bpf_map_lookup_elem(&processes, &key);
}

/* NULL at any other stage, as in a pause that began before the tracer came. */
static struct process *process_at(enum runtime runtime, enum stage stage)
{
	struct process *process = find_process(runtime);

	return process && process->stage == stage ? process : NULL;
}

static struct thread *current_thread(void)
{
	struct thread *thread = bpf_task_storage_get(&threads, bpf_get_current_task_btf(), 0,
						     BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (!thread)
		count(COUNTER_NO_THREAD_ENTRY, 1);
	return thread;
}

static __always_inline __u64 cpu_wait_of(struct task_struct *task)
{
	return bpf_core_field_exists(task->sched_info) ? task->sched_info.run_delay : 0;
}

/*
 * The tracepoint misses a few switches on some kernels. Across such a gap, the time away is what
 * the scheduler's count of CPU time leaves over; that count lags by up to a tick while the thread
 * runs.
 */
static __always_inline void note_switch(struct thread *thread, struct task_struct *task,
					bool leaves)
{
	__u64 now = bpf_ktime_get_ns(), runtime = task->se.sum_exec_runtime;
	__u64 elapsed = now - thread->switched, ran = runtime - thread->runtime_then;

	if (thread->switched && (thread->is_away || !leaves) && elapsed > ran)
		thread->off_cpu += elapsed - ran;
	thread->switched = now;
	thread->runtime_then = runtime;
	thread->is_away = leaves;
}

static __always_inline struct kernel_costs costs_so_far(struct thread *thread)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (thread->is_away)
		note_switch(thread, task, false);
	return (struct kernel_costs){ thread->off_cpu, cpu_wait_of(task), task->min_flt,
				      task->maj_flt };
}

static __always_inline __u64 least(__u64 a, __u64 b)
{
	return a < b ? a : b;
}

static __always_inline __u64 left_of(__u64 whole, __u64 part)
{
	return whole - least(whole, part);
}

struct instant {
	__u64 time, unpaused;
};

/* It tries again if a pause has begun or ended meanwhile. */
static __always_inline struct instant read_clocks(struct process *process)
{
	volatile __u64 *shared = &process->unpaused_clock;
	__u64 clock, now;

	for (int tries = 0; tries < CLOCK_TRIES; tries++) {
		clock = *shared;
		now = bpf_ktime_get_ns();
		if (clock == *shared)
			break;
	}
	return (struct instant){ now, unpaused_time(clock, now) };
}

static __always_inline void begin_span(struct process *process, struct open_span *open)
{
	struct instant now = read_clocks(process);

	open->begin = now.time;
	open->unpaused_begin = now.unpaused;
}

static __always_inline void end_span(struct process *process, struct open_span *open,
				     enum runtime runtime, enum record_type type)
{
	struct instant now = read_clocks(process);
	struct span span = { .type = type, .begin = open->begin, .end = now.time };

	/* It may have begun before the tracer came. */
	if (!open->begin)
		return;
	span.paused = left_of(span.end - span.begin, left_of(now.unpaused, open->unpaused_begin));
	__builtin_memcpy(span.name, open->name, NAME_SIZE);
	*open = (struct open_span){};
	identify(&span, runtime);
	send(&span, sizeof(span));
}

/* These two return the process, or NULL if the kernel has no room for its figures. */
static __always_inline struct process *begin_stall(enum runtime runtime)
{
	struct process *process = find_or_add_process(runtime);
	struct thread *thread = process ? current_thread() : NULL;

	if (process && thread)
		begin_span(process, &thread->stall);
	return process;
}

static __always_inline struct process *end_stall(enum runtime runtime)
{
	struct process *process = find_process(runtime);
	struct thread *thread = process ? current_thread() : NULL;

	if (process && thread)
		end_span(process, &thread->stall, runtime, RECORD_STALL);
	return process;
}

static void start_share(struct process *process, bool as_worker)
{
	struct thread *thread = current_thread();
	__u64 begin = process->pause.span.begin;

	if (!thread || (thread->pause == begin && thread->shares++))
		return;
	thread->at_start = costs_so_far(thread);
	if (thread->pause != begin)
		__sync_fetch_and_add(&process->pause.threads, 1);

	/* A worker's longest wait is often the one from its wake-up to its first instruction. */
	if (as_worker && thread->switched > begin) {
		__u64 wait = least(thread->at_start.cpu_wait - thread->delay_when_left,
				   thread->switched - begin);

		thread->at_start.cpu_wait -= wait;
		thread->at_start.off_cpu -= wait;
	}
	thread->pause = begin;
	thread->shares = 1;
}

static void end_share(struct process *process, __u64 end)
{
	struct thread *thread = current_thread();
	struct kernel_costs *sum = &process->pause.costs, now;
	__u64 off_cpu, cpu_wait;

	if (!thread || thread->pause != process->pause.span.begin || !thread->shares ||
	    --thread->shares)
		return;
	now = costs_so_far(thread);
	thread->delay_when_left = now.cpu_wait;
	/* The scheduler has a clock of its own, by which a part can exceed its whole. */
	off_cpu = least(now.off_cpu - thread->at_start.off_cpu, end - thread->pause);
	cpu_wait = least(now.cpu_wait - thread->at_start.cpu_wait, off_cpu);
	__sync_fetch_and_add(&sum->off_cpu, off_cpu);
	__sync_fetch_and_add(&sum->cpu_wait, cpu_wait);
	__sync_fetch_and_add(&sum->minor_faults, now.minor_faults - thread->at_start.minor_faults);
	__sync_fetch_and_add(&sum->major_faults, now.major_faults - thread->at_start.major_faults);
}

static struct process *open_pause(enum runtime runtime)
{
	__u64 now = bpf_ktime_get_ns();
	struct process *process = find_or_add_process(runtime);

	if (!process)
		return NULL;
	/* The probes were detached in the last pause. */
	if (process->stage != STAGE_RUNNING)
		count(COUNTER_END_UNSEEN, 1);
	__builtin_memset(&process->pause, 0, __builtin_offsetof(struct pause, phases));
	process->pause.span.begin = now;
	process->unpaused_clock = unpaused_stop(process->unpaused_clock, now);
	process->stage = STAGE_PAUSED;
	process->depth = process->last_thread = process->pools_stage = 0;
	identify(&process->pause.span, runtime);
	start_share(process, false);
	return process;
}

static void close_pause(struct process *process)
{
	process->pause.span.end = bpf_ktime_get_ns();
	process->unpaused_clock = unpaused_resume(process->unpaused_clock, process->pause.span.end);
	process->stage = STAGE_RESUMED;
	end_share(process, process->pause.span.end);
}

static void send_pause(struct process *process)
{
	__u64 phases = process->pause.phase_count;

	if (phases > MAX_PHASES)
		phases = MAX_PHASES;
	process->stage = STAGE_RUNNING;
	send(&process->pause,
	     __builtin_offsetof(struct pause, phases) + phases * sizeof(struct phase));
}
