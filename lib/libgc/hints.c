// SPDX-License-Identifier: MIT
/* Every call that has no effect here. A setting is kept, so that it can be read back. */
#include "libgc/abi.h"

#include <signal.h>

struct time_limit {
	unsigned long ms, ns;
};

EXPORT int GC_dont_expand, GC_dont_precollect, GC_use_entire_heap, GC_full_freq = 19;
EXPORT GC_word GC_max_retries;
unsigned long GC_time_limit = UNLIMITED_MS;

static unsigned long time_limit_ns;
static GC_word bytes_per_finalizer = 10000;
static size_t least_allocation = 1;
static int rate = 10, prior_attempts = 1, allows_manual_cards;
/* Threads are woken through a futex, but programs keep this signal unblocked. */
static int restart_signal = SIGXCPU;

SETTING(int, dont_expand, GC_dont_expand)
SETTING(int, dont_precollect, GC_dont_precollect)
SETTING(int, full_freq, GC_full_freq)
SETTING(GC_word, max_retries, GC_max_retries)
SETTING(unsigned long, time_limit, GC_time_limit)
SETTING(GC_word, allocd_bytes_per_finalizer, bytes_per_finalizer)
SETTING(size_t, min_bytes_allocd, least_allocation)
SETTING(int, rate, rate)
SETTING(int, max_prior_attempts, prior_attempts)
SETTING(int, manual_vdb_allowed, allows_manual_cards)
SETTING(int, thr_restart_signal, restart_signal)

EXPORT void GC_set_time_limit_tv(struct time_limit limit)
{
	GC_time_limit = limit.ms;
	time_limit_ns = limit.ns;
}

EXPORT struct time_limit GC_get_time_limit_tv(void)
{
	return (struct time_limit){ GC_time_limit, time_limit_ns };
}

EXPORT void *GC_clear_stack(void *result)
{
	return result;
}

static void do_nothing(void)
{
}

/* The barrier sees every store. */
ALIAS(GC_change_stubborn, do_nothing);
ALIAS(GC_end_stubborn_change, do_nothing);
ALIAS(GC_debug_change_stubborn, do_nothing);

/* Every fork is handled. */
ALIAS(GC_set_handle_fork, do_nothing);
ALIAS(GC_atfork_prepare, do_nothing);
ALIAS(GC_atfork_parent, do_nothing);
ALIAS(GC_atfork_child, do_nothing);

ALIAS(GC_deinit, do_nothing);
ALIAS(GC_noop1, do_nothing);
ALIAS(GC_incr_bytes_allocd, do_nothing);
ALIAS(GC_incr_bytes_freed, do_nothing);
ALIAS(GC_push_finalizer_structures, do_nothing);
ALIAS(GC_print_free_list, do_nothing);
