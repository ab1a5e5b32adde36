/* SPDX-License-Identifier: GPL-2.0 */
/* The part of tracer.bpf.c that handles the probes of pagegc_probes.h. */
#pragma once
#include "requests.bpf.h"

enum { MAX_THREADS_SEARCHED = 8192 };

static void on_pause_begin(__u64 number, char *name, char *cause, char *collector)
{
	struct process *process = open_pause(RUNTIME_PAGEGC);

	if (!process)
		return;
	read_name(process->pause.span.name, name);
	read_name(process->pause.cause, cause);
	read_name(process->pause.collector, collector);
	/* Nobody misses the pauses from before the tracer ran. */
	if (number > process->next_number &&
	    (process->next_number || process->pause.span.born > settings.started))
		count(COUNTER_MISSED, number - process->next_number);
	process->next_number = number + 1;
}

static void on_world_stopped(int last_thread, __u64 used)
{
	struct process *process = process_at(RUNTIME_PAGEGC, STAGE_PAUSED);

	if (!process)
		return;
	process->pause.stopped = bpf_ktime_get_ns();
	process->pause.used_before = used;
	process->last_thread = last_thread;
}

static void on_phase_begin(char *name)
{
	struct process *process = process_at(RUNTIME_PAGEGC, STAGE_PAUSED);
	__u64 index, depth;
	struct phase *phase;

	if (!process)
		return;
	index = process->pause.phase_count;
	depth = process->depth++;
	if (depth < MAX_NESTING)
		process->open_phases[depth] = index;
	if (depth >= MAX_NESTING || index >= MAX_PHASES) {
		process->pause.phases_omitted++;
		return;
	}
	phase = &process->pause.phases[index];
	phase->begin = bpf_ktime_get_ns();
	phase->end = 0;
	phase->depth = depth;
	read_name(phase->name, name);
	process->pause.phase_count++;
}

static void on_phase_end(void)
{
	struct process *process = process_at(RUNTIME_PAGEGC, STAGE_PAUSED);
	__u64 index, depth;

	if (!process || !process->depth)
		return;
	depth = --process->depth;
	barrier_var(depth);
	if (depth >= MAX_NESTING)
		return;
	index = process->open_phases[depth];
	if (index < MAX_PHASES)
		process->pause.phases[index].end = bpf_ktime_get_ns();
}

static void on_worker_begin(void)
{
	struct process *process = process_at(RUNTIME_PAGEGC, STAGE_PAUSED);

	if (process)
		start_share(process, true);
}

static void on_worker_end(void)
{
	struct process *process = process_at(RUNTIME_PAGEGC, STAGE_PAUSED);

	if (process)
		end_share(process, bpf_ktime_get_ns());
}

static void on_resuming(__u64 used, __u64 capacity)
{
	struct process *process = process_at(RUNTIME_PAGEGC, STAGE_PAUSED);

	if (!process)
		return;
	close_pause(process);
	process->pause.used_after = used;
	process->pause.capacity = capacity;
}

struct search {
	struct list_head *head, *node;
	struct task_struct *found;
	int id;
};

static long try_next_thread(__u32 index __attribute__((unused)), struct search *search)
{
	struct list_head *node = search->node;
	struct task_struct *task;
	struct upid *id;
	struct pid *pid;

	search->node = node = BPF_CORE_READ(node, next);
	if (!node || node == search->head)
		return 1;
	task = (void *)node - bpf_core_field_offset(struct task_struct, thread_node);
	pid = BPF_CORE_READ(task, thread_pid);
	id = id_at_level(pid, BPF_CORE_READ(pid, level));
	if (BPF_CORE_READ(id, nr) != search->id)
		return 0;
	search->found = task;
	return 1;
}

/* A thread of this process, by its id in the process's own namespace. */
static __always_inline struct task_struct *find_thread(int id)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct list_head *head = (void *)BPF_CORE_READ(task, signal) +
				 bpf_core_field_offset(struct signal_struct, thread_head);
	struct search search = { head, head, NULL, id };

	if (id)
		bpf_loop(MAX_THREADS_SEARCHED, try_next_thread, &search, 0);
	return search.found;
}

/* Now, since the thread may be gone when the tracer reads the record, and the pause is over. */
static void name_last_thread(struct process *process)
{
	struct task_struct *task = find_thread(process->last_thread);

	process->pause.last_tid = task ? visible_id((__u64)task) : process->last_thread;
	if (task)
		BPF_CORE_READ_STR_INTO(&process->pause.last_comm, task, comm);
}

static void on_pause_end(void)
{
	struct process *process = process_at(RUNTIME_PAGEGC, STAGE_RESUMED);

	if (!process)
		return;
	name_last_thread(process);
	send_pause(process);
}

static __always_inline struct open_span *find_span(struct process *process, enum record_type type)
{
	return type == RECORD_CYCLE ? &process->cycle : &process->concurrent_phase;
}

static __always_inline void on_span_begin(enum record_type type, const char *name)
{
	struct process *process = find_or_add_process(RUNTIME_PAGEGC);

	if (!process)
		return;
	begin_span(process, find_span(process, type));
	read_name(find_span(process, type)->name, name);
}

static __always_inline void on_span_end(enum record_type type)
{
	struct process *process = find_process(RUNTIME_PAGEGC);

	if (process)
		end_span(process, find_span(process, type), RUNTIME_PAGEGC, type);
}

static __always_inline void on_stall_begin(void)
{
	struct process *process = begin_stall(RUNTIME_PAGEGC);

	if (process)
		requests_note_stall_begin(process);
}

/* The start of a wait that was no stall is left for the next one to overwrite. */
static __always_inline void on_stall_end(bool was_none)
{
	struct process *process = was_none ? NULL : end_stall(RUNTIME_PAGEGC);

	if (process)
		requests_note_stall_end(process);
}

static __always_inline void on_heap_range(__u64 start, __u64 end)
{
	struct process *process = find_or_add_process(RUNTIME_PAGEGC);

	if (!process)
		return;
	process->heap_start = start;
	process->heap_end = end;
}

static __always_inline void on_barrier_waited(int thread, __u64 ns)
{
	struct span span = { .type = RECORD_BARRIER_WAIT, .end = bpf_ktime_get_ns() };
	struct task_struct *task = find_thread(thread);

	/* Its length is the process's word. It may have begun before the tracer came. */
	if (ns > span.end - settings.started || !find_or_add_process(RUNTIME_PAGEGC))
		return;
	span.begin = span.end - ns;
	identify(&span, RUNTIME_PAGEGC);
	if (thread)
		span.tid = task ? visible_id((__u64)task) : thread;
	send(&span, sizeof(span));
}

SEC("usdt")
int BPF_USDT(pagegc_event, long which, __u64 first, __u64 second, __u64 third, __u64 fourth)
{
	switch (which) {
	case PAGEGC_PAUSE_BEGIN:
		on_pause_begin(first, (char *)second, (char *)third, (char *)fourth);
		break;
	case PAGEGC_WORLD_STOPPED:
		on_world_stopped(first, second);
		break;
	case PAGEGC_PHASE_BEGIN:
		on_phase_begin((char *)first);
		break;
	case PAGEGC_PHASE_END:
		on_phase_end();
		break;
	case PAGEGC_WORKER_BEGIN:
		on_worker_begin();
		break;
	case PAGEGC_WORKER_END:
		on_worker_end();
		break;
	case PAGEGC_RESUMING:
		on_resuming(first, second);
		break;
	case PAGEGC_PAUSE_END:
		on_pause_end();
		break;
	case PAGEGC_CYCLE_BEGIN:
		on_span_begin(RECORD_CYCLE, (char *)first);
		break;
	case PAGEGC_CYCLE_END:
		on_span_end(RECORD_CYCLE);
		break;
	case PAGEGC_CONCURRENT_BEGIN:
		on_span_begin(RECORD_CONCURRENT_PHASE, (char *)first);
		break;
	case PAGEGC_CONCURRENT_END:
		on_span_end(RECORD_CONCURRENT_PHASE);
		break;
	case PAGEGC_STALL_BEGIN:
		on_stall_begin();
		break;
	case PAGEGC_STALL_END:
		on_stall_end(first);
		break;
	case PAGEGC_BARRIER_WAITED:
		on_barrier_waited(second, third);
		break;
	case PAGEGC_HEAP_RANGE:
		on_heap_range(first, second);
		break;
	case PAGEGC_FAULT_SERVED:
		requests_note_fault_served(first);
		break;
	}
	return 0;
}
