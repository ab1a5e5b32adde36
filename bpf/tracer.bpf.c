// SPDX-License-Identifier: GPL-2.0
/* The BPF program: handlers of probes, each named PROVIDER_PROBE, and hooks in the kernel. */
#include "files.bpf.h"
#include "hotspot.bpf.h"
#include "pagegc.bpf.h"

char LICENSE[] SEC("license") = "GPL";

/* Only threads that have passed one of our probes have storage. */
SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *previous, struct task_struct *next)
{
	struct thread *thread = bpf_task_storage_get(&threads, previous, 0, 0);

	if (thread) {
		note_switch(thread, previous, true);
		thread->delay_when_left = cpu_wait_of(previous);
	}
	thread = bpf_task_storage_get(&threads, next, 0, 0);
	if (thread)
		note_switch(thread, next, false);
	requests_note_switch(previous, next);
	return 0;
}

static void retire(enum runtime runtime, int exit_code)
{
	struct process_key key = current_key(runtime);
	struct process *process = bpf_map_lookup_elem(&processes, &key);
	struct span exit = { .type = RECORD_EXIT };

	/*
	 * Two threads that exit together can both find that none is left. The slower one sees 0
	 * here, or the id of the next process to get the entry.
	 */
	if (!process || __sync_val_compare_and_swap(&process->tgid, key.tgid, 0) != key.tgid)
		return;
	if (process->stage == STAGE_PAUSED) {
		close_pause(process);
		process->pause.unfinished = 1;
		process->pause.fatal_signal = exit_code & 0x7f;
	}
	if (process->stage == STAGE_RESUMED)
		send_pause(process);
	exit.begin = exit.end = bpf_ktime_get_ns();
	identify(&exit, runtime);
	send(&exit, sizeof(exit));
	bpf_map_delete_elem(&processes, &key);
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
	requests_abandon(task);
	if (task->signal->live.counter)
		return 0;
	retire(RUNTIME_PAGEGC, task->signal->group_exit_code);
	retire(RUNTIME_HOTSPOT, task->signal->group_exit_code);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
	requests_abandon(task);
	bpf_task_storage_delete(&threads, task);
	bpf_task_storage_delete(&ledgers, task);
	retire(RUNTIME_PAGEGC, 0);
	retire(RUNTIME_HOTSPOT, 0);
	return 0;
}
