// SPDX-License-Identifier: MIT
/* What only a fiber refers to lives and stays put, whether it runs, is parked, or is in between. */
#include "support/chain.h"
#include "support/fiber.h"
#include "support/marks.h"
#include "support/refusal.h"
#include "support/steps.h"

#include "os/os.h"
#include "thread/mutator.h"
#include "roots/roots.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define opaque(value) __asm__ volatile("" : "+r"(value))

/* The chain is in a register, or wherever the callees put that aside. */
static no_inline void hold_across(void (*call)(struct fiber *), struct fiber *fiber, uint64_t seed)
{
	struct chain *chain = new_chain(seed);

	scrub_stack();
	call(fiber);
	check_chain(chain, seed);
}

static void hold_and_yield(struct fiber *fiber)
{
	hold_across(fiber_yield, fiber, fiber->number);
}

static void collect(struct fiber *fiber)
{
	(void)fiber;
	collect_and_overwrite();
}

static void hold_and_collect(struct fiber *fiber)
{
	hold_across(collect, fiber, fiber->number);
}

static void finish(struct fiber *fiber)
{
	fiber_resume(fiber);
	CHECK(fiber->has_ended);
	fiber_free(fiber);
}

/* Across this, no word points near the chain. */
static no_inline void hide_and_yield(struct fiber *fiber)
{
	uintptr_t index = 0x12345678901, base = (uintptr_t)new_chain(fiber->number) - 8 * index;

	opaque(base);
	opaque(index);
	scrub_stack();
	fiber_yield(fiber);
	opaque(base);
	opaque(index);
	check_chain((struct chain *)(base + 8 * index), fiber->number);
}

/* Too many values to try every pair of, if the frames are not known. */
static no_inline void litter(void)
{
	uintptr_t values[10000];

	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		values[i] = i;
	PGC_KEEP_ALIVE(values);
}

static void litter_and_hide(struct fiber *fiber)
{
	litter();
	hide_and_yield(fiber);
}

static void only_a_parked_fiber_refers(void)
{
	void (*const bodies[])(struct fiber *) = { hold_and_yield, hide_and_yield,
						   litter_and_hide };

	for (size_t i = 0; i < ARRAY_SIZE(bodies); i++) {
		struct fiber *fibers[SWITCHINGS];

		for (enum switching switching = 0; switching < SWITCHINGS; switching++)
			fiber_resume(fibers[switching] =
					     fiber_new(switching, bodies[i], switching));
		collect_and_overwrite();
		for (enum switching switching = 0; switching < SWITCHINGS; switching++)
			finish(fibers[switching]);
	}
}

/* The array is never written, so what an earlier fiber left there stays. */
static void hide_below_a_gap(struct fiber *fiber)
{
	char gap[16 * KIB];

	__asm__ volatile("" : : "r"(gap) : "memory");
	hide_and_yield(fiber);
	__asm__ volatile("" : : "r"(gap) : "memory");
}

static void yield_below_a_gap(struct fiber *fiber)
{
	char gap[4 * KIB];

	__asm__ volatile("" : : "r"(gap) : "memory");
	fiber_yield(fiber);
	CHECK(!"resumed");
}

static void a_stack_is_reused_after_a_switch_that_never_returned(void)
{
	void (*const bodies[])(struct fiber *) = { hide_and_yield, hide_below_a_gap };

	for (size_t i = 0; i < ARRAY_SIZE(bodies); i++) {
		struct fiber *dropped = fiber_new(BY_SWAPCONTEXT, yield_below_a_gap, 0);
		struct fiber *heir = fiber_new(BY_SWAPCONTEXT, bodies[i], i);

		fiber_resume(dropped);
		CHECK(pgc_stack_remove(dropped->memory) == 0);
		fiber_use_stack(heir, dropped->memory + FIBER_GUARD_SIZE);
		fiber_resume(heir);
		collect_and_overwrite();
		finish(heir);
	}
}

static void *collect_on_fibers(void *unused)
{
	for (enum switching switching = 0; switching < SWITCHINGS; switching++) {
		struct fiber *parked = fiber_new(switching, hold_and_yield, 1);

		fiber_resume(parked);
		hold_across(finish, fiber_new(switching, hold_and_collect, 2), 3);
		finish(parked);
	}
	return unused;
}

static void *with_small_stack(void *(*start)(void *))
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 * KIB);
	CHECK(pthread_create(&thread, &attributes, start, NULL) == 0);
	return join(thread);
}

static void a_collection_starts_on_a_fiber(void)
{
	collect_on_fibers(NULL);
	with_small_stack(collect_on_fibers);
}

static void *collect_on_local_arrays(void *unused)
{
	for (enum switching switching = 0; switching < SWITCHINGS; switching++) {
		_Alignas(16) char stack[FIBER_STACK_SIZE];
		struct fiber *fiber = fiber_new(switching, hold_and_collect, 1);

		fiber_use_stack(fiber, stack);
		hold_across(finish, fiber, 2);
		CHECK(pgc_stack_remove(stack) == 0);
	}
	return unused;
}

static void a_stack_is_a_local_array(void)
{
	with_small_stack(collect_on_local_arrays);
}

static void collect_in_each_way(struct fiber *fiber)
{
	(void)fiber;
	for (int i = 0; i < 1000; i++)
		new_chain(i);
	pgc_collect_young();
	pgc_collect_concurrently();
	pgc_collect();
}

static void a_collection_needs_little_stack(void)
{
	struct fiber *fiber = fiber_new(BY_SWAPCONTEXT_PARKING, collect_in_each_way, 0);

	CHECK(mprotect(fiber->memory, FIBER_GUARD_SIZE + FIBER_STACK_SIZE - 32 * KIB, PROT_NONE) ==
	      0);
	finish(fiber);
}

static void check_unparked(void *checked)
{
	*(bool *)checked = !this_mutator.parked;
}

static void *exit_while_parked(void *checked)
{
	pthread_cleanup_push(check_unparked, checked);
	pgc_stack_park(NULL, pthread_exit, NULL);
	pthread_cleanup_pop(false);
	return NULL;
}

static void unwinding_ends_the_parking(void)
{
	bool is_unparked = false;

	join(spawn(exit_while_parked, &is_unparked));
	CHECK(is_unparked);
}

static void hold_for_ever(struct fiber *fiber)
{
	for (;;)
		hold_across(fiber_yield, fiber, fiber->number++);
}

static struct fiber *pool[2 * SWITCHINGS];

/* The fibers wander between threads, and some come and go. */
static void switch_about(unsigned int index)
{
	for (size_t i = 0; i < ARRAY_SIZE(pool); i++) {
		struct fiber *fiber = __atomic_exchange_n(&pool[i], NULL, __ATOMIC_ACQUIRE);

		if (!fiber)
			continue;
		hold_across(fiber_resume, fiber, index);
		if (fiber->number % 64 == 0) {
			fiber_free(fiber);
			fiber = fiber_new(i % SWITCHINGS, hold_for_ever, 1);
		}
		store_release(pool[i], fiber);
	}
}

static void fibers_move_between_threads_among_collections(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(pool); i++)
		pool[i] = fiber_new(i % SWITCHINGS, hold_for_ever, 1);
	collect_during(switch_about, 2, 16);
}

static void collect_in_handler(int number)
{
	(void)number;
	collect_and_overwrite();
}

static void raise_signal(struct fiber *fiber)
{
	(void)fiber;
	CHECK(raise(SIGUSR1) == 0);
}

static void hold_and_raise(struct fiber *fiber)
{
	hold_across(raise_signal, fiber, 1);
}

static void a_handler_on_another_stack_interrupts_a_fiber(void)
{
	struct sigaction action = { .sa_handler = collect_in_handler, .sa_flags = SA_ONSTACK };

	CHECK(sigaltstack(&(stack_t){ malloc(256 * KIB), 0, 256 * KIB }, NULL) == 0);
	CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
	hold_across(finish, fiber_new(SWITCHINGS - 1, hold_and_raise, 0), 2);
}

/* Below a frame that scrub_stack does not reach. */
static no_inline void leave_dead_mark(void)
{
	void *volatile dead[12000];

	put_mark(&dead[0], 1);
}

static no_inline void hold_mark_across(void (*call)(struct fiber *), struct fiber *fiber,
				       unsigned int number)
{
	void *held = mark(number);

	opaque(held);
	scrub_stack();
	call(fiber);
	opaque(held);
}

static void leave_marks(struct fiber *fiber)
{
	litter();
	leave_dead_mark();
	hold_mark_across(fiber_yield, fiber, 0);
}

static void ignore(struct root_visitor *visitor, struct range range)
{
	(void)visitor;
	(void)range;
}

static bool may_move;

static void ask_whether_objects_may_move(void)
{
	may_move = roots_scan(&(struct root_visitor){ { TIB, TIB + GIB }, .visit = ignore });
}

static void parking_spares_dead_frames_and_lets_objects_move(void)
{
	marks_init();
	for (enum switching switching = 0; switching < SWITCHINGS; switching++) {
		struct fiber *fiber = fiber_new(switching, leave_marks, 0);
		bool parks = switching % 2;

		fiber_resume(fiber);
		CHECK(is_found(0) && is_found(1) == !parks);
		while_stopped(ask_whether_objects_may_move);
		CHECK(may_move == (parks || switching == BY_SWAPCONTEXT));
		fiber_free(fiber);
		CHECK(!is_found(0) && !is_found(1));
	}
}

#ifdef __x86_64__
enum { TRAP_FLAG = 0x100 };

static unsigned int steps;

/* Scans as if the stop signal had come in place of the trap, whose stack is then no root. */
static void scan_step(void *ucontext)
{
	struct context context;

	context_from_signal(&context, ucontext);
	this_mutator.context = &context;
	this_mutator.lowest_root = context.sp - context_abi.red_zone;
	CHECK((scan_for_marks() & 3) == 3);
	steps++;
}

static void on_step(int number, siginfo_t *info, void *ucontext)
{
	(void)number;
	(void)info;
	world_exclusive(scan_step, ucontext);
}

static no_inline void set_stepping(bool on)
{
	__builtin_ia32_writeeflags_u64(on ? __builtin_ia32_readeflags_u64() | TRAP_FLAG :
					    __builtin_ia32_readeflags_u64() & ~TRAP_FLAG);
}

static void yield_for_ever(struct fiber *fiber)
{
	for (;;)
		fiber_yield(fiber);
}

static void hold_mark_for_ever(struct fiber *fiber)
{
	hold_mark_across(yield_for_ever, fiber, 0);
}

static void resume_by_steps(struct fiber *fiber)
{
	set_stepping(true);
	fiber_resume(fiber);
	set_stepping(false);
}

static void *step_through_switches(void *unused)
{
	CHECK(sigaltstack(&(stack_t){ malloc(128 * KIB), 0, 128 * KIB }, NULL) == 0);
	for (enum switching switching = 0; switching < SWITCHINGS; switching++) {
		struct fiber *fiber = fiber_new(switching, hold_mark_for_ever, 0);

		steps = 0;
		fiber_resume(fiber);
		hold_mark_across(resume_by_steps, fiber, 1);
		CHECK(steps > 50);
		fiber_free(fiber);
	}
	return unused;
}

static void step_on_a_thread(void)
{
	struct sigaction action = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO | SA_ONSTACK };

	marks_init();
	CHECK(sigaction(SIGTRAP, &action, NULL) == 0);
	with_small_stack(step_through_switches);
}

static void a_stop_at_each_instruction_of_a_switch(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success(NULL, step_on_a_thread);
}
#endif

static void count_call(void *calls)
{
	++*(int *)calls;
}

static void *park_in_region(void *calls)
{
	CHECK_FAILS(pgc_stack_park(NULL, count_call, calls) == -1, EPERM, "pgc_blocking");
	return NULL;
}

static void park_the_wrong_stack(struct fiber *fiber)
{
	CHECK_FAILS(pgc_stack_park(NULL, count_call, &fiber->number) == -1, EINVAL, "own stack");
}

static void bad_input_changes_nothing(void)
{
	const size_t page = OS_PAGE_SIZE;
	char *memory = os_map(4 * page);
	struct fiber *fiber = fiber_new(BY_SWAPCONTEXT, hold_and_yield, 7);
	int calls = 0;

	fiber_resume(fiber);
	CHECK(mprotect(memory + page, page, PROT_NONE) == 0 &&
	      munmap(memory + 3 * page, page) == 0);
	CHECK_FAILS(!pgc_stack_add(memory, 4 * page), EINVAL, "not all mapped");
	CHECK_FAILS(!pgc_stack_add(NULL, page), EINVAL, "not all mapped");
	CHECK_FAILS(!pgc_stack_add(memory, SIZE_MAX), EINVAL, "not all mapped");
	CHECK_FAILS(!pgc_stack_add(memory, 0), EINVAL, "size 0");
	CHECK_FAILS(!pgc_stack_add(memory, 2 * page), EINVAL, "guard page");
	CHECK_FAILS(!pgc_stack_add(pgc_new_fixed_bytes(page), page), EINVAL, "in the heap");
	CHECK_FAILS(!pgc_stack_add(fiber->memory + 8 * page, page), EEXIST, "overlap");
	CHECK_FAILS(pgc_stack_remove(memory) == -1, ENOENT, "no fiber's stack");
	CHECK_FAILS(pgc_stack_remove(fiber->memory + 8 * page) == -1, ENOENT, "no fiber's stack");
	CHECK_FAILS(pgc_stack_park(NULL, NULL, NULL) == -1, EINVAL, "function");
	CHECK_FAILS(pgc_stack_park(fiber->own.stack, count_call, &calls) == -1, EINVAL, "not on");
	pgc_blocking(park_in_region, &calls);
	finish(fiber_new(BY_SWAPCONTEXT, park_the_wrong_stack, 0));
	CHECK(calls == 0 && pgc_stack_park(NULL, count_call, &calls) == 0 && calls == 1);
	collect_and_overwrite();
	finish(fiber);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		HEAP_TEST(only_a_parked_fiber_refers),
		HEAP_TEST(a_stack_is_reused_after_a_switch_that_never_returned),
		HEAP_TEST(a_collection_starts_on_a_fiber),
		HEAP_TEST(a_stack_is_a_local_array),
		HEAP_TEST(a_collection_needs_little_stack),
		CHILD_TEST(unwinding_ends_the_parking),
		HEAP_TEST(fibers_move_between_threads_among_collections),
		HEAP_TEST(a_handler_on_another_stack_interrupts_a_fiber),
		CHILD_TEST(parking_spares_dead_frames_and_lets_objects_move),
#ifdef __x86_64__
		cmocka_unit_test(a_stop_at_each_instruction_of_a_switch),
#endif
		HEAP_TEST(bad_input_changes_nothing),
	};

	return run_suite(tests);
}
