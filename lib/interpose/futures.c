// SPDX-License-Identifier: MIT
/*
 * What libstdc++ passes between threads in malloc memory: the function and arguments of a
 * std::thread or of std::async, and the value of a future. Their classes are templates, but each
 * has a base whose functions are in the library.
 */
#include "os/cxx.h"
#include "os/peek.h"
#include "roots/holds.h"
#include "thread/world.h"

/* The first argument of std::async's thread is its shared state, which follows two counts. */
enum { FIRST_ARGUMENT_WORD = 1, SHARED_COUNTS_SIZE = 16, RESULT_WORD = 6 };

WEAK_EXPORT void start_thread(void *thread, uintptr_t **state,
			      void (*dependency)(void)) __asm__(CXX_START_THREAD_NAME);
WEAK_EXPORT void destroy_thread_state(void *state) __asm__(CXX_DESTROY_THREAD_STATE_NAME);
WEAK_EXPORT void construct_result(void *result) __asm__(CXX_CONSTRUCT_RESULT_NAME);
WEAK_EXPORT void destroy_result(void *result) __asm__(CXX_DESTROY_RESULT_NAME);

static void hold_block(uintptr_t start)
{
	/* The program's operator new may be the collector's. */
	if (!may_point_into_heap(start))
		hold_add(&(struct hold){ .key = start, .memory = os_cxx_block(start) }, NULL, 0);
}

/* The state outlives its thread, and destroys the function just before the result. */
static void hold_if_async_state(uintptr_t state)
{
	if (may_point_into_heap(state))
		return;

	uintptr_t result = os_peek_word(state + RESULT_WORD * sizeof(result));

	ranges_lock();

	struct hold *hold = hold_find(result);

	/* Some other argument may look like such a state. */
	if (hold && !hold->unowned.start)
		hold->unowned = os_cxx_block_warily(state - SHARED_COUNTS_SIZE);
	ranges_unlock();
}

/* roots/new_blocks.c covers the time until both holds are there. */
void start_thread(void *thread, uintptr_t **state, void (*dependency)(void))
{
	uintptr_t first_argument = (*state)[FIRST_ARGUMENT_WORD];

	hold_value((uintptr_t)*state, *state);
	hold_block((uintptr_t)*state);
	hold_if_async_state(first_argument);
	CXX(start_thread, CXX_START_THREAD)(thread, state, dependency);
}

void destroy_thread_state(void *state)
{
	hold_remove((uintptr_t)state);
	CXX(destroy_thread_state, CXX_DESTROY_THREAD_STATE)(state);
}

void construct_result(void *result)
{
	CXX(construct_result, CXX_CONSTRUCT_RESULT)(result);
	hold_block((uintptr_t)result);
}

void destroy_result(void *result)
{
	hold_remove((uintptr_t)result);
	CXX(destroy_result, CXX_DESTROY_RESULT)(result);
}
