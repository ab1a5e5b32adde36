// SPDX-License-Identifier: MIT
// build: gcc -O2 -DBEFORE=32
// build: gcc -O2 -DBEFORE=NSIG
// build: gcc -O2
// on: default drop-in
/* The program handles every signal, those below BEFORE from before the start. Each gets its own. */
#include "beside.h"

#include <signal.h>
#include <unistd.h>

#ifndef BEFORE
#define BEFORE 0
#endif

static volatile int counts[NSIG];
static bool is_done;

static void count(int number)
{
	counts[number]++;
}

static bool can_be_handled(int number)
{
	return number != SIGKILL && number != SIGSTOP && (number < 32 || number >= SIGRTMIN);
}

static bool handles_each(void)
{
	bool is_right = true;

	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;

		if (!can_be_handled(number))
			continue;
		if (number >= BEFORE)
			is_right &= signal(number, count) != SIG_ERR;
		is_right &= sigaction(number, NULL, &action) == 0 && action.sa_handler == count;
		raise(number);
	}
	for (unsigned long goal = count_pauses() + 20; count_pauses() < goal;)
		;
	for (int number = 1; number < NSIG; number++)
		is_right &= counts[number] == can_be_handled(number);
	__atomic_store_n(&is_done, true, __ATOMIC_RELAXED);
	return is_right;
}

static bool runs_with_all_blocked(void)
{
	while (!__atomic_load_n(&is_done, __ATOMIC_RELAXED))
		;
	return true;
}

static bool prepare(const struct side_case *it)
{
	sigset_t all;

	sigfillset(&all);
	if (it->run == runs_with_all_blocked)
		pthread_sigmask(SIG_SETMASK, &all, NULL);
	return it->run();
}

int main(void)
{
	static const struct side_case cases[] = { NAMED(runs_with_all_blocked),
						  NAMED(handles_each) };

	for (int number = 1; number < BEFORE; number++)
		signal(number, count);
	start();
	judge_case = prepare;
	return run_beside_collections(cases, COUNT(cases));
}
