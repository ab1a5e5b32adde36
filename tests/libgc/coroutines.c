// SPDX-License-Identifier: MIT
/* GC_set_sp_corrector, which Debian 12's libgc is too old to have. */
#include "libgc/cases.h"

#include <sys/mman.h>
#include <ucontext.h>

#define STACK_SIZE (256 * KIB)

typedef void corrector(void **sp, void *thread);

static __thread ucontext_t resumer;
static __thread struct batch *resumers_batch;
static void *outside[2][BATCH];
static char *stacks[2];
static counter corrections, arrived, checked;

static void set_corrector(corrector *wanted)
{
	void (*set)(corrector *) = dlsym(RTLD_DEFAULT, "GC_set_sp_corrector");
	corrector *(*get)(void) = dlsym(RTLD_DEFAULT, "GC_get_sp_corrector");

	GC_INIT();
	CHECK(set && get && !get());
	set(wanted);
	CHECK(get() == wanted);
}

/* As in Nix: it pushes a fiber's roots itself, and has all of the thread's stack scanned. */
static void return_to_own_stack(void **sp, void *thread)
{
	pthread_attr_t attributes;
	void *start;
	size_t size;

	CHECK(pthread_getattr_np((pthread_t)thread, &attributes) == 0);
	CHECK(pthread_attr_getstack(&attributes, &start, &size) == 0);
	pthread_attr_destroy(&attributes);
	if ((size_t)((char *)*sp - (char *)start) < size)
		return;
	for (size_t i = 0; i < 2; i++)
		if ((size_t)((char *)*sp - stacks[i]) < STACK_SIZE) {
			GC_push_all(*sp, stacks[i] + STACK_SIZE);
			GC_push_all(outside[i], outside[i] + BATCH);
			corrections++;
		}
	*sp = start;
}

static void run_on(char *stack, void (*body)(int), int argument)
{
	void *on_stack[BATCH];
	ucontext_t coroutine;

	resumers_batch = new_batch(.slots = on_stack);
	CHECK(getcontext(&coroutine) == 0);
	coroutine.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_SIZE };
	coroutine.uc_link = &resumer;
	makecontext(&coroutine, (void (*)(void))body, 1, argument);
	CHECK(swapcontext(&resumer, &coroutine) == 0);
	GC_reachable_here(on_stack);
}

static void check_all_three(int index)
{
	void *on_stack[BATCH];
	struct batch *own = new_batch(.slots = on_stack);
	struct batch *pushed = new_batch(.slots = outside[index]);

	/* In turn: the corrector calls malloc, whose lock no stopped thread may have. */
	arrived++;
	wait_until_reaches(&arrived, 2);
	wait_until_reaches(&checked, index);
	expect_kept(own);
	expect_kept(pushed);
	expect_kept(resumers_batch);
	checked++;
	wait_until_reaches(&checked, 2);
	GC_reachable_here(on_stack);
}

static void *run_coroutine(void *index)
{
	run_on(stacks[(size_t)index], check_all_three, (int)(size_t)index);
	return NULL;
}

CASE(a_corrector_sees_threads_on_coroutines, .only_pagegc = true)
{
	pthread_t threads[2];

	set_corrector(return_to_own_stack);
	GC_exclude_static_roots(outside, outside + 2);
	for (size_t i = 0; i < 2; i++) {
		stacks[i] = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		CHECK(stacks[i] != MAP_FAILED);
		threads[i] = start_thread(run_coroutine, (void *)i);
		wait_until_reaches(&arrived, i + 1);
	}
	for (size_t i = 0; i < 2; i++)
		join_thread(threads[i]);
	CHECK(corrections >= 2 * 3);
}

static void *lowest;

static void go_deeper(void **sp, void *thread)
{
	CHECK(pthread_equal((pthread_t)thread, pthread_self()) && *sp > lowest);
	*sp = lowest;
}

/* Below what later calls overwrite. */
static no_inline struct batch *leave_on_stack(void)
{
	void *deep[64 * KIB];

	lowest = deep;
	return new_batch(.slots = deep);
}

CASE(a_corrector_may_lower_the_stack_pointer, .only_pagegc = true)
{
	GC_INIT();
	GC_disable();

	struct batch *batch = leave_on_stack();

	GC_enable();
	set_corrector(go_deeper);
	expect_kept(batch);
	lowest = (void **)lowest + BATCH;
	expect_dropped(batch);
}
