/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The part of tracer.bpf.c that finds files which may hold probes.
 *
 * Only the tracer gives verdicts, after it has looked at a file. Until then every mapping of the
 * file is reported, so a process that exits before the tracer looks hides it from no other. A
 * verdict that is evicted costs one more look.
 */
#pragma once
#include "state.bpf.h"

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__type(key, struct file_key);
	__type(value, __u32);
} verdicts SEC(".maps");

static __always_inline enum verdict verdict_on(struct vm_area_struct *area, struct file_key *key)
{
	struct file *file = area->vm_file;
	struct inode *inode;
	__u32 *verdict;

	if (!(area->vm_flags & VM_EXEC) || !file)
		return VERDICT_NO_PROBES;
	inode = BPF_CORE_READ(file, f_inode);
	*key = (struct file_key){ BPF_CORE_READ(inode, i_ino), BPF_CORE_READ(inode, i_size),
				  BPF_CORE_READ(inode, i_sb, s_dev),
				  BPF_CORE_READ(inode, i_generation) };
	verdict = bpf_map_lookup_elem(&verdicts, key);
	return verdict ? *verdict : VERDICT_NONE;
}

SEC("iter/task_vma")
int list_code(struct bpf_iter__task_vma *context)
{
	struct vm_area_struct *area = context->vma;
	struct task_struct *task = context->task, *copy = task;
	struct mapping mapping = {};

	if (!task || !area || verdict_on(area, &mapping.file) == VERDICT_NO_PROBES)
		return 0;
	/* The verifier would not let a pointer pass for a number. */
	bpf_probe_read_kernel(&mapping.task, sizeof(mapping.task), &copy);

	struct task_struct *leader = BPF_CORE_READ(task, group_leader);

	/* The first thread, while it lives: some kinds of link accept no other. */
	if (BPF_CORE_READ(leader, mm))
		mapping.task = (__u64)leader;
	mapping.pid = visible_id((__u64)leader);
	mapping.tid = visible_id(mapping.task);
	mapping.start = area->vm_start;
	mapping.end = area->vm_end;
	bpf_seq_write(context->meta->seq, &mapping, sizeof(mapping));
	return 0;
}

/* For --all alone. Every mapping of a file passes here, whether exec or dlopen made it. */
SEC("fentry/uprobe_mmap")
int BPF_PROG(on_mapping, struct vm_area_struct *area)
{
	struct span news = { .type = RECORD_NEW_FILE };
	struct file_key file;

	if (verdict_on(area, &file) != VERDICT_NONE)
		return 0;
	news.end = bpf_ktime_get_ns();
	identify(&news, RUNTIME_PAGEGC);
	if (news.pid && bpf_ringbuf_output(&ring, &news, sizeof(news), BPF_RB_FORCE_WAKEUP))
		count(COUNTER_NEW_FILES_LOST, 1);
	return 0;
}
