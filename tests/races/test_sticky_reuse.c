// SPDX-License-Identifier: MIT
/* Calls that take no lock, beside collections: they give cells back, and look cells up. */
#include "support/held_young.h"

#include "space/cells/cache.h"

#include <pagegc/references.h>

#include <signal.h>
#include <ucontext.h>

enum { BLOCK_SIZE = 200, TRAP_FLAG = 0x100 };

static void **blocks; /* old, and the only way to them */

static void fill_blocks(void)
{
	for (size_t i = 0; i < COUNT; i++)
		PGC_STORE(blocks[i], pgc_new_untyped(BLOCK_SIZE));
}

static void prepare_blocks(void)
{
	CHECK((blocks = pgc_new_pointers(COUNT)));
	start_afresh();
	run_apart(fill_blocks);
	run_apart(fill_pairs);
}

/* The marker reaches the even ones, and not the odd. */
static no_inline void hide_odd_blocks(void *volatile *hidden)
{
	for (size_t i = 1; i < COUNT; i += 2) {
		hidden[i] = blocks[i];
		PGC_STORE(blocks[i], NULL);
	}
}

/* Each pair goes to a new object in the memory of a block, which only the heap points to. */
static no_inline void reuse_blocks(void *volatile *hidden, struct link *volatile *held)
{
	/* The thread that has led a pause gets its cursors back with an allocation. */
	CHECK(pgc_new_untyped(1));
	for (size_t i = 0; i < COUNT; i++) {
		void *block = hidden[i] ?: blocks[i];
		struct link **home;

		pgc_recycle(block);
		CHECK((home = pgc_new_untyped(BLOCK_SIZE)) == block && !*home);
		PGC_STORE(*home, held[i]);
		PGC_STORE(blocks[i], home);
		hidden[i] = held[i] = NULL;
	}
}

static void check_blocks(void)
{
	for (size_t i = 0; i < COUNT; i++) {
		CHECK(cell_exists((uintptr_t)blocks[i]));
		check_alive(*(struct link **)blocks[i], i);
	}
}

static void reuse_between(void (*run_to)(enum step), enum step first, enum step last,
			  const uint64_t *const *unreached)
{
	struct link *volatile held[COUNT] = { NULL };
	void *volatile hidden[COUNT] = { NULL };

	run_to(first);
	take_pairs(held);
	hide_odd_blocks(hidden);
	run_to(last);
	check_unreached(held, *unreached);
	reuse_blocks(hidden, held);
}

static void closed_cells_are_used_again(void)
{
	for (enum step step = STEP_YOUNG_MARK; step <= STEP_YOUNG_REMARK; step++) {
		prepare_blocks();
		reuse_between(run_young_to, STEP_YOUNG_MARK, step,
			      (const uint64_t **)&cells.closed);
		end_young();
		run_apart(check_blocks);
		run_young();
		run_apart(check_blocks);
	}
}

static void white_cells_are_used_again(void)
{
	for (enum step step = STEP_MARK; step <= STEP_REMARK; step++)
		for (int young_kind = 0; young_kind < 3; young_kind++) {
			prepare_blocks();
			collect_all();
			reuse_between(run_cycle_to, STEP_MARK, step,
				      (const uint64_t **)&heap.white);
			tenures = young_kind == 2;
			if (young_kind)
				run_young();
			run_cycle_to(STEP_NONE);
			run_apart(check_blocks);
		}
}

static volatile long steps_left;
static volatile bool is_stepping, is_over;

/* As if the thread lost its CPU here, from the sweep of one cycle until the next has begun. */
static void on_trap(int number, siginfo_t *info, void *context)
{
	greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];

	(void)number;
	(void)info;
	*flags |= TRAP_FLAG;
	if (is_stepping && steps_left--)
		return;
	*flags &= ~TRAP_FLAG;
	/* An allocation comes after the look-ups, and no pause can come inside it. */
	is_over = !is_stepping || pgc_thread_buffer.busy || !heap_try_lock(false);
	if (is_over)
		return;
	heap_unlock();
	run_cycle_to(STEP_NONE);
	run_cycle_to(STEP_MARK_START);
}

static void stall_at_each_instruction(void *(*call)(void *object), void *object,
				      bool (*is_right)(void *result))
{
	sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = on_trap, .sa_flags = SA_SIGINFO },
		  NULL);
	/* The loader binds its calls. */
	CHECK(is_right(call(object)));
	for (long step = 0; !step || !is_over; step++) {
		run_cycle_to(STEP_SWEEP);
		steps_left = step;
		is_stepping = true;
		__asm__ volatile("int3" ::: "memory");

		void *result = call(object);

		is_stepping = false;
		CHECK(is_right(result));
	}
}

static void *read_reference(void *reference)
{
	return pgc_ref_get(reference);
}

static bool is_pairs(void *result)
{
	return result == pairs;
}

static void *grow(void *array)
{
	return pgc_realloc(array, 2 * COUNT * sizeof(void *));
}

static bool holds_pointers(void *result)
{
	return result && header_has_pointers(cell_header((uintptr_t)result));
}

static void a_live_cell_never_looks_dead(void)
{
	start_afresh();
	stall_at_each_instruction(read_reference, pgc_weak_new(pairs, NULL, NULL), is_pairs);
	stall_at_each_instruction(grow, pairs, holds_pointers);
}

static uintptr_t lost_block;

static void lose_a_block(void)
{
	lost_block = disguise((uintptr_t)blocks[COUNT / 2]);
	PGC_STORE(blocks[COUNT / 2], NULL);
}

static void give_back_a_dead_cell(void)
{
	prepare_blocks();
	run_apart(lose_a_block);
	run_young_to(STEP_YOUNG_SWEEP);
	/* An allocation would do this too, but also sweep. */
	cell_cache_show();
	CHECK(cell_bit(cells.used, disguise(lost_block)));
	pgc_recycle((void *)disguise(lost_block));
}

/* Not under stress, where nothing is used again. */
#define REUSING "concurrent-young=always,young-size=8m,marking-trigger=100,workers=2"

static void a_dead_cell_is_refused_before_its_sweep(void **unused)
{
	(void)unused;

	struct outcome outcome = run_child("collector=sticky," REUSING, give_back_a_dead_cell);

	assert_non_null(strstr(outcome.output, "which is no live object"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STICKY_TEST(closed_cells_are_used_again, REUSING),
		STICKY_TEST(closed_cells_are_used_again, REUSING ",verify=1"),
		STICKY_TEST(white_cells_are_used_again, REUSING),
		STICKY_TEST(white_cells_are_used_again, REUSING ",verify=1"),
		STICKY_TEST(a_live_cell_never_looks_dead, REUSING, .is_heavy = true),
		cmocka_unit_test(a_dead_cell_is_refused_before_its_sweep),
	};

	return run_suite(tests);
}
