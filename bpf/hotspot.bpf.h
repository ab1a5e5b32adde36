/* SPDX-License-Identifier: GPL-2.0 */
/* The part of tracer.bpf.c that turns HotSpot's safepoints into pauses, and finds its stalls. */
#pragma once
#include "state.bpf.h"

enum pools_stage { POOLS_NONE, POOLS_BEFORE, POOLS_AFTER, POOLS_BEFORE_AGAIN };

SEC("usdt")
int BPF_USDT(hs_private_safepoint__begin)
{
	open_pause(RUNTIME_HOTSPOT);
	return 0;
}

/* It also fires outside safepoints, and for operations nested in the one that names the pause. */
SEC("usdt")
int BPF_USDT(hotspot_vmops__begin, char *name)
{
	struct process *process = process_at(RUNTIME_HOTSPOT, STAGE_PAUSED);

	if (!process || process->pause.stopped)
		return 0;
	process->pause.stopped = bpf_ktime_get_ns();
	read_name(process->pause.span.name, name);
	return 0;
}

/* HotSpot also reports its CodeHeaps, Metaspace and Compressed Class Space. */
static bool is_heap_pool(const char *pool)
{
	char start[4] = {};

	bpf_probe_read_user(start, sizeof(start), pool);
	return bpf_strncmp(start, 4, "Code") && bpf_strncmp(start, 4, "Meta") &&
	       bpf_strncmp(start, 4, "Comp");
}

/* Each collection reports every pool before and after, and a safepoint can hold several. */
SEC("usdt")
int BPF_USDT(hotspot_mem__pool__gc__begin, char *manager, long manager_length, char *pool,
	     long pool_length, __u64 initial, __u64 used)
{
	struct process *process = process_at(RUNTIME_HOTSPOT, STAGE_PAUSED);

	if (!process || !is_heap_pool(pool))
		return 0;
	process->pools_stage =
		process->pools_stage <= POOLS_BEFORE ? POOLS_BEFORE : POOLS_BEFORE_AGAIN;
	if (process->pools_stage == POOLS_BEFORE)
		process->pause.used_before += used;
	read_name(process->pause.cause, manager);
	return 0;
}

SEC("usdt")
int BPF_USDT(hotspot_mem__pool__gc__end, char *manager, long manager_length, char *pool,
	     long pool_length, __u64 initial, __u64 used, __u64 committed)
{
	struct process *process = process_at(RUNTIME_HOTSPOT, STAGE_PAUSED);

	if (!process || process->pools_stage == POOLS_NONE || !is_heap_pool(pool))
		return 0;
	if (process->pools_stage != POOLS_AFTER)
		process->pause.used_after = process->pause.capacity = 0;
	process->pools_stage = POOLS_AFTER;
	process->pause.used_after += used;
	process->pause.capacity += committed;
	return 0;
}

SEC("usdt")
int BPF_USDT(hs_private_safepoint__end)
{
	struct process *process = process_at(RUNTIME_HOTSPOT, STAGE_PAUSED);

	if (!process)
		return 0;
	close_pause(process);
	send_pause(process);
	return 0;
}

/* ZGC has no probe for its allocation stalls, but one function that lasts as long as each. */
SEC("uprobe")
int on_zgc_stall_begin(void *registers)
{
	begin_stall(RUNTIME_HOTSPOT);
	return 0;
}

SEC("uretprobe")
int on_zgc_stall_end(void *registers)
{
	end_stall(RUNTIME_HOTSPOT);
	return 0;
}
