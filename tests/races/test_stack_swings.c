// SPDX-License-Identifier: MIT
/* An interpreter whose depth swings, and whose frames end in every way. */
#include "support/deep_stack.h"

#include <signal.h>
#include <stdlib.h>

struct scope {
	struct scope *outer;
	struct chain *volatile value;
	volatile uint64_t seed;
};

static __thread struct {
	unsigned int random;
	long depth, target, steps;
	struct scope *scope;
	jmp_buf *catcher;
} machine;

static void evaluate(void);

static unsigned int draw(unsigned int limit)
{
	return rand_r(&machine.random) % limit;
}

static void on_signal(int number)
{
	(void)number;
	evaluate();
}

static void on_other_stack(int number)
{
	(void)number;
	pgc_collect_young();
}

static no_inline void assign(struct scope *scope)
{
	check_chain(scope->value, scope->seed);
	scope->seed = draw(1000000);
	scope->value = new_chain(scope->seed);
}

static no_inline void evaluate_and_catch(void)
{
	const typeof(machine) saved = machine;
	jmp_buf here;

	machine.catcher = &here;
	if (!sigsetjmp(here, true))
		evaluate();
	machine.catcher = saved.catcher;
	machine.depth = saved.depth;
	machine.scope = saved.scope;
}

static no_inline uintptr_t hidden_small_chain(uint64_t seed)
{
	return (uintptr_t)new_chain(seed) - 8 * INDEX;
}

static no_inline void evaluate_hiding(void)
{
	uintptr_t seed = draw(1000), base = hidden_small_chain(seed), index = INDEX;

	opaque(base);
	opaque(index);
	evaluate();
	opaque(base);
	opaque(index);
	check_chain((struct chain *)(base + 8 * index), seed);
}

static no_inline void evaluate_with_room(size_t size)
{
	volatile char room[size];

	room[0] = 0;
	evaluate();
	room[0]++;
}

static no_inline void turn(void)
{
	struct scope *scope = machine.scope;

	for (unsigned int up = draw(machine.depth); up; up--)
		scope = scope->outer;
	assign(scope);
	if (!draw(20))
		raise(SIGUSR2);
	collect_young();
	machine.target = --machine.steps <= 0 ? 0 :
			 draw(8)	      ? machine.depth + draw(400) - 200 :
						draw(8000);
	machine.target = machine.target < 1 && machine.steps > 0 ? 1000 : machine.target;
	if (machine.catcher && !draw(10))
		siglongjmp(*machine.catcher, 1);
}

static no_inline void evaluate(void)
{
	struct scope scope = { machine.scope, new_chain(1), 1 };

	machine.scope = &scope;
	for (machine.depth++; machine.depth <= machine.target;) {
		unsigned int choice = draw(1000);

		if (machine.depth == machine.target)
			turn();
		else if (choice < 2)
			raise(SIGUSR1);
		else if (choice < 5)
			evaluate_with_room(1 + draw(20000));
		else if (choice < 15)
			evaluate_and_catch();
		else if (choice < 300)
			evaluate_hiding();
		else
			evaluate();
	}
	check_chain(scope.value, scope.seed);
	machine.scope = scope.outer;
	machine.depth--;
}

static void *interpret(void *seed)
{
	stack_t other = { malloc(256 * KIB), 0, 256 * KIB };

	CHECK(sigaltstack(&other, NULL) == 0);
	machine =
		(typeof(machine)){ (uintptr_t)seed, .target = 2000, .steps = in_guest() ? 10 : 60 };
	evaluate();
	CHECK(sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL) == 0);
	free(other.ss_sp);
	return NULL;
}

static void interpret_on_two_threads(void)
{
	struct sigaction nested = { .sa_handler = on_signal, .sa_flags = SA_NODEFER };
	struct sigaction apart = { .sa_handler = on_other_stack, .sa_flags = SA_ONSTACK };

	CHECK(sigaction(SIGUSR1, &nested, NULL) == 0 && sigaction(SIGUSR2, &apart, NULL) == 0);

	pthread_t thread = spawn(interpret, (void *)1);

	interpret((void *)2);
	join(thread);
}

static void the_depth_swings(void **state)
{
	(void)state;
	run_both_ways(interpret_on_two_threads);
	expect_success("collector=sticky,verify=1", interpret_on_two_threads);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_depth_swings),
	};

	return run_suite(tests);
}
