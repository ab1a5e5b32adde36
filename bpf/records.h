/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * What the BPF program and the tracer exchange. Times are nanoseconds of CLOCK_MONOTONIC, and ids
 * are those of the tracer's PID namespace (0 if it has none). Names end in NUL and are untrusted.
 */
#pragma once
#include <linux/types.h>

enum { COMM_SIZE = 16, NAME_SIZE = 48, MAX_PHASES = 32, MAX_NESTING = 4, MAX_ATTACHMENTS = 512 };

enum runtime { RUNTIME_PAGEGC, RUNTIME_HOTSPOT };

enum record_type {
	RECORD_PAUSE,
	RECORD_CYCLE,
	RECORD_CONCURRENT_PHASE,
	RECORD_STALL,
	RECORD_BARRIER_WAIT,
	RECORD_REQUEST,
	RECORD_EXIT, /* or exec */
	RECORD_NEW_FILE, /* the process has mapped code that has no verdict yet */
};

enum { SPAN_TYPES = RECORD_REQUEST + 1 };

/* The start of a pause's or a request's record, and the whole of any other. */
struct span {
	__u32 type, runtime;
	__u32 pid, tid;
	__u64 born; /* with the pid, it tells the process from every other */
	__u64 begin, end;
	__u64 paused; /* how much of it lay in pauses, unless it is one */
	char comm[COMM_SIZE];
	char name[NAME_SIZE];
};

struct phase {
	__u64 begin, end; /* `end` is 0 if the phase never ended */
	__u64 depth;
	char name[NAME_SIZE];
};

/* Sums over the threads that worked for a pause. */
struct kernel_costs {
	__u64 off_cpu, cpu_wait;
	__u64 minor_faults, major_faults;
};

/* Only the phases in use are sent. */
struct pause {
	struct span span;
	__u64 stopped; /* 0 if the world never stopped */
	__u64 used_before, used_after, capacity; /* the capacity is 0 if the heap is unknown */
	struct kernel_costs costs;
	__u32 last_tid, threads;
	__u32 phase_count, phases_omitted;
	__u32 unfinished, fatal_signal; /* the process ended in this pause, and how */
	char cause[NAME_SIZE];
	char collector[COMM_SIZE];
	char last_comm[COMM_SIZE];
	struct phase phases[MAX_PHASES];
};

/* An instant counts for the first of these that applies. */
enum delay { DELAY_PAUSE, DELAY_STALL, DELAY_BARRIER, DELAY_CPU_WAIT, DELAY_KINDS };

struct request {
	struct span span;
	__u64 delays[DELAY_KINDS];
	__u64 barrier_faults;
};

struct open_span {
	__u64 begin; /* 0 while there is none */
	__u64 unpaused_begin;
	char name[NAME_SIZE];
};

enum stage { STAGE_RUNNING, STAGE_PAUSED, STAGE_RESUMED };

struct process_key {
	__u32 tgid, runtime;
};

/* The tracer looks into the map `processes` for pauses that do not end. */
struct process {
	__u64 tgid; /* 0 once a thread has taken on the report of its exit */
	__u64 next_number;
	__u64 unpaused_clock; /* see pagegc_probes.h */
	__u64 heap_start, heap_end;
	__u32 stage;
	__u32 last_thread; /* in the process's own namespace */
	__u32 depth;
	__u32 open_phases[MAX_NESTING];
	__u32 pools_stage; /* HotSpot only */
	struct open_span cycle, concurrent_phase;
	struct pause pause;
};

/* The inode that uprobes see: one for all the containers whose overlays show it. */
struct file_key {
	__u64 inode, size;
	__u32 device, generation;
};

/* What the tracer has told the BPF program about a file. */
enum verdict { VERDICT_NONE, VERDICT_NO_PROBES, VERDICT_ATTACHED };

/* Code that a thread has mapped from a file. */
struct mapping {
	__u32 pid, tid;
	__u64 task; /* tells the thread from one that took over its id in an exec */
	__u64 start, end;
	struct file_key file;
};

enum counter {
	/* Lost events, by cause. */
	COUNTER_RING_FULL,
	COUNTER_NO_PROCESS_ENTRY,
	COUNTER_NO_THREAD_ENTRY,
	COUNTER_END_UNSEEN,

	COUNTER_MISSED, /* pauses that passed while no probe was attached */
	COUNTER_NEW_FILES_LOST,
	COUNTER_UNENDED_REQUESTS,
	COUNTER_UNBEGUN_REQUESTS,
	COUNTER_COUNT,
};

struct settings {
	__u64 pid_namespace;
	__u64 started;
	__u64 ring_size;
};
