/* SPDX-License-Identifier: MIT */
/*
 * What the collector asks of a barrier beyond <pagegc/barrier.h>. Apart from opening and closing,
 * every call of both headers may be made in a pause.
 */
#pragma once
#include <pagegc/barrier.h>

/* The steps of pthread_atfork. The child reads every tracked card as dirty once. */
void barrier_fork_prepare(pgc_barrier *barrier);
void barrier_fork_parent(pgc_barrier *barrier);
void barrier_fork_child(pgc_barrier *barrier);
