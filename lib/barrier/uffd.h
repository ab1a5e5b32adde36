/* SPDX-License-Identifier: MIT */
/* Between the files of the uffd back end. */
#pragma once
#include "barrier/backend.h"
#include "os/spinlock.h"

#include <pthread.h>

enum { FAULTS, PAGEMAP }; /* in barrier->files */

struct scan_run {
	uint64_t start, end, categories;
};

/* The chunks in which a missing page stops whoever touches it. */
struct armed_chunks {
	struct spinlock lock; /* releases may run beside the read barrier's calls */
	uint64_t *bits;
	size_t runs;
};

struct waiter {
	uintptr_t page;
	uint64_t since_ns;
	pid_t thread;
};

/* A child starts again from zeroes. */
struct keeper {
	uint32_t state;
	pthread_t thread;
	struct range *to_copy; /* what it is asked to copy back; NULL asks it to retire */
	int result;

	struct spinlock filling; /* no page becomes absent while a hole is being filled */
	bool is_dozing; /* it waits with no timeout, and nobody else reads faults */
	uint64_t last_read_ns; /* by the thread that serves */
	size_t waiter_limit; /* the entries above were never used */
	struct waiter waiters[1024];
};

struct uffd {
	struct scan_run runs[512];
	bool runs_are_taken;

	/* The read barrier's. */
	struct armed_chunks armed;
	struct keeper keeper;
	struct range doorbell; /* a page whose faults wake the keeper */
	uint64_t *written; /* by page number; valid for the revoked ones */
	struct iovec batch[UIO_MAXIOV];
};

static inline struct uffd *uffd_of(const pgc_barrier *barrier)
{
	return barrier->state;
}

/* uffd.c. Calls that return int return 0, or -1 through fail(), unless noted. */
int uffd_recover(pgc_barrier *barrier);
int uffd_register(int faults, struct range range, uint64_t modes);
int uffd_unregister(int faults, struct range range);
/* Lists some runs, and shrinks the range to what is left. Returns how many, or -1 with errno. */
int uffd_next_written(int pagemap, struct range *range, bool rearm, struct scan_run *runs,
		      size_t most);
/* Sets the bits of the written pages, and counts its system calls. */
int uffd_scan(pgc_barrier *barrier, struct range range, uint64_t *pages, bool rearm,
	      uint64_t *calls);

/* uffd_reads.c */
extern const struct pgc_read_backend uffd_read_backend;
/* Shrinks the range to what is left to do. Returns 0 or an error number. */
int uffd_copy_back(pgc_barrier *barrier, int faults, struct range *range);

/* uffd_chunks.c */
void chunks_forget(pgc_barrier *barrier);
/* Arms the chunks of an ascending list of pages. Returns for how many pages it could. */
size_t chunks_arm(pgc_barrier *barrier, const uintptr_t *pages, size_t count);
/* Arms what it can of the range, and splits the huge pages there, if a keeper listens. */
void chunks_prepare(pgc_barrier *barrier, struct range range);
int uffd_release(pgc_barrier *barrier, struct range range);

/* uffd_keeper.c. Starting, which is the hook `start_thread`, and closing use malloc. */
int keeper_start(pgc_barrier *barrier);
/* Gives the descriptor to a keeper that has been started. Returns whether one is listening. */
bool keeper_connect(pgc_barrier *barrier);
/* Returns what uffd_copy_back does with the keeper's descriptor, or 0 if no keeper listens. */
int keeper_ask(pgc_barrier *barrier, struct range *to_copy);
/* It unregisters the range, and closes its descriptor. */
void keeper_retire(pgc_barrier *barrier);
/* After keeper_retire: ends the thread. */
void keeper_close(pgc_barrier *barrier);
uintptr_t uffd_awaited(pgc_barrier *barrier);
/* After pages have ceased to be absent: counts the waits that have ended. */
void keeper_settle(pgc_barrier *barrier, struct range range);
