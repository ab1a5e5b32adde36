/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The library's USDT probes: all that the library and the tracer know of each other.
 *
 * The library fires those of a pause in this order, from one thread, one pause at a time:
 * pause_begin, world_stopped, phases (which may nest), resuming, pause_end. A process is in one
 * cycle and one concurrent phase at most. Shares of work, stalls and waits each begin and end on
 * one thread. Names end in NUL and are resident, since a probe cannot fault them in. A probe keeps
 * its arguments for good; new ones may be added after them.
 *
 * The tracer takes names as untrusted text, and expects a process to vanish between any two probes.
 */
#pragma once

#define PAGEGC_PROVIDER pagegc

/* clang-format off */
#define PAGEGC_PROBES(probe) \
	probe(pause_begin)	/* number (from 0 in each process), name, cause, collector */ \
	probe(world_stopped)	/* id of the thread that stopped last or 0, bytes in use */ \
	probe(phase_begin)	/* name */ \
	probe(phase_end) \
	probe(worker_begin) \
	probe(worker_end) \
	probe(resuming)		/* bytes in use, capacity */ \
	probe(pause_end) \
	probe(cycle_begin)	/* name */ \
	probe(cycle_end) \
	probe(concurrent_begin)	/* name */ \
	probe(concurrent_end) \
	probe(stall_begin) \
	probe(stall_end) \
	probe(barrier_wait_begin) /* address */ \
	probe(barrier_wait_end)
/* clang-format on */

/*
 * Before its first probe, and again after a fork, a process calls getpid with this as a first
 * argument, which the kernel ignores. A tracer that started the process holds it in that call until
 * the probes are attached.
 */
#define PAGEGC_ANNOUNCEMENT 0x70676321
