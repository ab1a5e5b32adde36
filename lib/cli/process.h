/* SPDX-License-Identifier: MIT */
/* Another process, as /proc shows it. A failure ends the command with a message. */
#pragma once
#include "base/base.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/types.h>

struct process {
	pid_t id;
	int directory; /* in /proc; it stays with the process even if the id is used again */
};

/* `word` is as the user typed it. */
struct process process_open(const char *word);
struct process process_open_id(pid_t id);

/* These two give NULL with errno if they cannot. */
FILE *open_stream_at(int directory, const char *path);
DIR *open_listing_at(int directory, const char *path);
/* The next entry whose name is a number, or -1. */
int next_number(DIR *listing);

/* From a thread's file "status". The sets of signals are as in os/signals.h. */
struct thread_status {
	char state; /* as ps shows it */
	pid_t process;
	bool has_memory; /* a thread that is ending has none, nor descriptors */
	uint64_t pending, blocked, caught;
};

/* Returns false if the thread has ended. */
bool process_read_thread(const struct process *process, pid_t thread, struct thread_status *status);

/*
 * Opens the directory of a thread that lives: the main one may have ended, and then shows no
 * mappings or descriptors. Returns -1 if the process has ended. `status` may be NULL.
 */
int process_open_thread(const struct process *process, struct thread_status *status);

/*
 * Looks among a thread's descriptors for a memfd whose name begins so, and returns its number; or
 * -1 with errno, which is ENOENT if there is none. `rest` gets the rest of the name.
 */
enum { MEMFD_NAME_SIZE = 128 };
int find_memfd(int thread_directory, const char *prefix, char rest[MEMFD_NAME_SIZE]);
/* Opens the file of that descriptor anew, without waiting. -1 with errno if it cannot. */
int reopen_descriptor(int thread_directory, int number, int access);
