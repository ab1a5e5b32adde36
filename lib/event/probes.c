// SPDX-License-Identifier: MIT
#include "event/probes.h"

#include "bpf/pagegc_probes.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Registers only: tracers do not understand every way of addressing memory. */
#define STAP_SDT_ARG_CONSTRAINT r
#include <sys/sdt.h>

static const char *collector_name;
static uint64_t pause_count;

/* A probe reads only pages that are present, and nothing else may have touched a name yet. */
static const char *resident(const char *name)
{
	for (const volatile char *letter = name; letter && *letter; letter++)
		continue;
	return name;
}

static void announce(void)
{
	int saved_errno = errno;

	/* A signal can cut the tracer's hold short. */
	while (syscall(SYS_getpid, PAGEGC_ANNOUNCEMENT) < 0 && errno == EINTR)
		continue;
	errno = saved_errno;
}

void probes_start(const char *collector)
{
	collector_name = collector;
	announce();
}

void probes_fork_child(void)
{
	pause_count = 0;
	announce();
}

void probe_pause_begin(const char *name, const char *cause)
{
	uint64_t number = pause_count++;

	STAP_PROBE4(PAGEGC_PROVIDER, pause_begin, number, resident(name), resident(cause),
		    resident(collector_name));
}

void probe_world_stopped(pid_t last_thread, size_t used)
{
	STAP_PROBE2(PAGEGC_PROVIDER, world_stopped, last_thread, used);
}

void probe_phase_begin(const char *name)
{
	STAP_PROBE1(PAGEGC_PROVIDER, phase_begin, resident(name));
}

void probe_phase_end(void)
{
	STAP_PROBE(PAGEGC_PROVIDER, phase_end);
}

void probe_worker_begin(void)
{
	STAP_PROBE(PAGEGC_PROVIDER, worker_begin);
}

void probe_worker_end(void)
{
	STAP_PROBE(PAGEGC_PROVIDER, worker_end);
}

void probe_resuming(size_t used, size_t capacity)
{
	STAP_PROBE2(PAGEGC_PROVIDER, resuming, used, capacity);
}

void probe_pause_end(void)
{
	STAP_PROBE(PAGEGC_PROVIDER, pause_end);
}

void probe_cycle_begin(const char *name)
{
	STAP_PROBE1(PAGEGC_PROVIDER, cycle_begin, resident(name));
}

void probe_cycle_end(void)
{
	STAP_PROBE(PAGEGC_PROVIDER, cycle_end);
}

void probe_concurrent_begin(const char *name)
{
	STAP_PROBE1(PAGEGC_PROVIDER, concurrent_begin, resident(name));
}

void probe_concurrent_end(void)
{
	STAP_PROBE(PAGEGC_PROVIDER, concurrent_end);
}

void probe_stall_begin(void)
{
	STAP_PROBE(PAGEGC_PROVIDER, stall_begin);
}

void probe_stall_end(void)
{
	STAP_PROBE(PAGEGC_PROVIDER, stall_end);
}

void probe_barrier_wait_begin(const void *address)
{
	STAP_PROBE1(PAGEGC_PROVIDER, barrier_wait_begin, address);
}

void probe_barrier_wait_end(void)
{
	STAP_PROBE(PAGEGC_PROVIDER, barrier_wait_end);
}
