/* SPDX-License-Identifier: MIT */
/*
 * The USDT probes, whose order and arguments bpf/pagegc_probes.h fixes. Each is a no-op instruction
 * until a tracer attaches. All may be called in a pause or a signal handler, and keep errno.
 */
#pragma once
#include "base/base.h"
#include "bpf/pagegc_probes.h"

/* Registers only: tracers do not understand every way of addressing memory. */
#define STAP_SDT_ARG_CONSTRAINT r
#define SDT_USE_VARIADIC
#include <sys/sdt.h>

/* Fires the probe `name`, and then `event`. The arguments are integers, and are evaluated twice. */
#define PROBE(name, which, ...)                                         \
	do {                                                            \
		STAP_PROBEV(PAGEGC_PROVIDER, name, ##__VA_ARGS__);      \
		probe_event(which, (const uint64_t[4]){ __VA_ARGS__ }); \
	} while (0)

void probe_event(enum pagegc_probe which, const uint64_t arguments[4]);
/* A name, or NULL, as an argument. A probe reads only pages that are present, so it touches it. */
uintptr_t probe_text(const char *name);

/*
 * Before any probe, and before a pause, cycle or stall starts its clock. The first call in a forked
 * child may wait for a tracer: a child that only execs is spared that.
 */
void probes_announce(void);
void probes_fork_child(void);
