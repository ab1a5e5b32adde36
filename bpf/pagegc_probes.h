/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The library's USDT probes: all that the library and the tracer know of each other.
 *
 * The library fires those of a pause in this order, from one thread, one pause at a time:
 * pause_begin, world_stopped, phases (which may nest), resuming, pause_end. A process is in one
 * cycle and one concurrent phase at most. Shares of work and stalls each begin and end on
 * one thread. Names end in NUL and are resident, since a probe cannot fault them in. A probe keeps
 * its number and arguments for good; new ones may be added after them.
 *
 * A program fires request_begin and request_end itself, from <pagegc/request.h>.
 *
 * The tracer takes names as untrusted text, and expects a process to vanish between any two probes.
 */
#pragma once
#include <linux/types.h>

#define PAGEGC_PROVIDER pagegc

/*
 * Each is a probe of its own, named in lower case. Each also fires the probe `event`, with its
 * number here and then four arguments, padded with 0. The tracer attaches to that one alone: it
 * then sees all of a pause or none, and the kernel takes a tenth of a second to remove each probe.
 */
enum pagegc_probe {
	PAGEGC_PAUSE_BEGIN, /* number (from 0 in each process), name, cause, collector */
	PAGEGC_WORLD_STOPPED, /* id of the thread that stopped last or 0, bytes in use */
	PAGEGC_PHASE_BEGIN, /* name */
	PAGEGC_PHASE_END,
	PAGEGC_WORKER_BEGIN,
	PAGEGC_WORKER_END,
	PAGEGC_RESUMING, /* bytes in use, capacity */
	PAGEGC_PAUSE_END,
	PAGEGC_CYCLE_BEGIN, /* name */
	PAGEGC_CYCLE_END,
	PAGEGC_CONCURRENT_BEGIN, /* name */
	PAGEGC_CONCURRENT_END,
	PAGEGC_STALL_BEGIN,
	PAGEGC_STALL_END, /* 1 if the wait has turned out to be no stall */
	/* A thread that waits in the kernel can fire nothing: the one that ends its wait does. */
	PAGEGC_BARRIER_WAITED, /* address, id of the thread or 0, nanoseconds */
	PAGEGC_HEAP_RANGE, /* start, end */
	PAGEGC_FAULT_SERVED, /* address; by a signal handler, on the thread that faulted */
};

/*
 * Both sides measure stalls by a clock that stands still in pauses. It is one word, so that it can
 * be read while a pause begins or ends: twice the time paused so far, or in a pause twice the time
 * that it shows, plus 1. It starts as 0.
 */
static inline __u64 unpaused_time(__u64 clock, __u64 now)
{
	return clock & 1 ? clock >> 1 : now - (clock >> 1);
}

static inline __u64 unpaused_stop(__u64 clock, __u64 now)
{
	return unpaused_time(clock, now) << 1 | 1;
}

static inline __u64 unpaused_resume(__u64 clock, __u64 now)
{
	return (now - unpaused_time(clock, now)) << 1;
}

/*
 * Before its first pause, cycle or stall, and again after a fork, a process calls getpid with this
 * as a first argument, which the kernel ignores. A tracer that started the process holds it in that
 * call until the probes are attached.
 */
#define PAGEGC_ANNOUNCEMENT 0x70676321
