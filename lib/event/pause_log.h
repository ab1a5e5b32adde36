/* SPDX-License-Identifier: MIT */
/* What is recorded while the world is stopped, and its lines in the log. */
#pragma once
#include "event/event.h"

#include <sys/resource.h>

/* Further phases of one pause are left out of the log. */
enum { MAX_PHASES = 64 };

struct phase_record {
	const char *name;
	unsigned int depth;
	uint64_t begin_ns, end_ns;
};

struct pause_record {
	uint64_t id;
	enum pause_kind kind;
	const char *name, *cause;
	uint64_t begin_ns, stopped_ns, end_ns;
	pid_t last_thread;
	struct heap_usage before, after;
	struct rusage cpu_before, cpu_after;

	size_t phase_count;
	unsigned int open_phases;
	struct phase_record phases[MAX_PHASES];

	unsigned int workers;

	bool has_ages;
	unsigned int threshold, max_threshold;
	size_t desired_survivor_size, bytes_by_age[AGE_COUNT];
};

/* Workers add to it atomically. */
struct worker_shares {
	uint64_t count, total_ns, longest_ns;
};

/* Prints a pause's name and cause. */
#define TITLE_FORMAT "%s%s%s%s"
#define TITLE(pause) \
	(pause)->name, (pause)->cause ? " (" : "", (pause)->cause ?: "", (pause)->cause ? ")" : ""

/* If the log is on: queues as many lines as log-detail asks for. */
void pause_log(const struct pause_record *pause, const struct worker_shares *shares,
	       unsigned int available_workers);
/* The process's CPU time over that stretch of time. */
void log_cpu(uint64_t id, struct range ns, const struct rusage *before, const struct rusage *after);
