/* SPDX-License-Identifier: MIT */
/* The BPF program, seen from user space. Functions that return -1 have said why on stderr. */
#pragma once
#include "common.h"

#include <sys/types.h>

/* The record is valid until the handler returns. */
typedef void record_handler(const struct span *record);

int program_check_machine(void);
/* `ring_size` is a power of two, of a page at least. */
int program_load(size_t ring_size, bool report_new_files, record_handler *handler);
struct bpf_program *program_named(const char *name);
/* Every page fault on the machine pays for this, so call it only once there are requests. */
int program_watch_faults(void);

/* Wakes a poll when the ring is filling or tells of a new file. Other records wait to be read. */
int program_ring_fd(void);
/* Handles the records that were sent before the call, and few more. */
void program_read(void);

uint64_t program_counter(enum counter counter);
/* Visits the pauses that are under way; their end is the present. */
void program_for_each_open_pause(void (*visit)(const struct pause *pause));

enum verdict program_verdict(const struct file_key *file);
void program_set_verdict(const struct file_key *file, enum verdict verdict);
/* Visits the code of one process or of EVERY_PROCESS, but for files known to have no probes. */
int program_for_each_mapping(pid_t pid, void (*visit)(const struct mapping *mapping));
