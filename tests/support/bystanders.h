/* SPDX-License-Identifier: MIT */
/* What threads do in the suites that only count them, or watch them stop. */
#pragma once
#include "support/steps.h"

enum { END = 1000 };

static unsigned long progress;

static inline void *advance(void *unused)
{
	__atomic_add_fetch(&progress, 1, __ATOMIC_RELAXED);
	return unused;
}

static inline void *nothing(void *result)
{
	return result;
}

static inline void *wait_for_end(void *result)
{
	reach_step(1);
	await_step(END);
	return result;
}
