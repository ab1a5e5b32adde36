/* SPDX-License-Identifier: MIT */
/*
 * How the pagegc command asks a running process, which keeps no thread or descriptor for that.
 *
 * 1. The process maps an empty file whose name gives QUERY_VERSION and the stop signal: its
 *    doorbell. The command finds that in /proc/PID/maps, and sends no signal without it.
 * 2. The command rings: it sends the signal to a thread, marked with DOORBELL_MARK and a random
 *    token, until the process answers.
 * 3. The process starts a thread, which makes three pipes, and an empty file whose name gives the
 *    token and their descriptors. The command opens the pipes through /proc/PID/fd.
 * 4. The command writes a struct query. The process writes a byte to the status pipe when it
 *    begins, then its output, and then a struct query_status.
 *
 * A ring tells and grants nothing. Step 3 is the check of access, and the kernel makes it: as for a
 * debugger, a process that has changed its credentials is open to root alone. Nothing here has a
 * name in a file system or a network, so namespaces make no difference.
 */
#pragma once
#include "base/base.h"

#include <inttypes.h>

/* Any change to this protocol, or to what a query writes, needs a new one. */
enum { QUERY_VERSION = 1 };

#define DOORBELL_PREFIX "pagegc-doorbell-"
#define DOORBELL_NAME DOORBELL_PREFIX "%d-%d"
/* In si_timerid. No timer's id is negative. */
enum { DOORBELL_MARK = -0x706763 };

#define QUERY_LABEL_PREFIX "pagegc-query-%" PRIx64
#define QUERY_LABEL_PIPES "-%d-%d-%d"
enum query_pipe { PIPE_QUESTION, PIPE_OUTPUT, PIPE_STATUS, PIPE_COUNT };

/* How long either side waits for the other to take its next step. */
#define QUERY_PATIENCE_NS (4 * NS_PER_SECOND)
enum { MAX_QUERIES = 4 };

enum query_kind {
	QUERY_COLLECT,
	QUERY_SAMPLING, /* numbers: an action and an interval; output: the former interval */
	QUERY_PROFILE, /* numbers: a time to wait and an interval; output: see inspect/profile.h */
	QUERY_HISTOGRAM, /* see inspect/rows.h */
	QUERY_PATHS, /* to the type in `text`; see inspect/chains.h */
	QUERY_DUMP, /* the output is the HPROF file */
};

/* An interval has 64 bits. 0 stands for the one in use, or the default; in the output, for off. */
enum sampling_action { SAMPLING_ASK, SAMPLING_START, SAMPLING_STOP };

struct query {
	enum query_kind kind;
	uint64_t numbers[4];
	char text[2048]; /* the whole is within PIPE_BUF, and so arrives in one piece */
};

struct query_status {
	uint32_t has_failed;
	char reason[384];
};

/* The output of QUERY_COLLECT. */
struct collect_reply {
	uint64_t used_before, used_after, ns;
};
