// SPDX-License-Identifier: MIT
/* A handler of the program's may have interrupted malloc, so no ring is answered on top of one. */
#include "support/child.h"
#include "support/steps.h"

#include "event/query.h"
#include "os/signals.h"
#include "thread/doorbell.h"
#include "thread/stop_signal.h"

#include <pagegc.h>

#include <setjmp.h>

static volatile int answers, handler_calls;
static sigjmp_buf way_out;

static void count_answer(uint64_t token)
{
	answers += token == 1;
}

static void ring(void)
{
	siginfo_t info = { .si_signo = stop_signal(), .si_code = SI_TIMER };

	info.si_timerid = DOORBELL_MARK;
	info.si_ptr = (void *)1;
	CHECK(!os_system_call(SYS_rt_tgsigqueueinfo, getpid(), gettid(), stop_signal(), (long)&info,
			      0, 0));
}

static void count_call(int number)
{
	(void)number;
	handler_calls++;
}

static void ring_and_return(int number)
{
	ring();
	count_call(number);
}

static void ring_and_jump(int number)
{
	ring_and_return(number);
	siglongjmp(way_out, 1);
}

static void start(int number, sighandler_t handler, int flags)
{
	CHECK(pgc_init("") == 0);
	doorbell_install(count_answer);
	sigaction(number, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags }, NULL);
}

static void check_that_only_the_next_is_answered(void)
{
	CHECK(handler_calls == 1 && answers == 0);
	ring();
	CHECK(answers == 1);
}

static void ring_in(sighandler_t handler, int flags)
{
	start(SIGUSR1, handler, flags);
	if (!sigsetjmp(way_out, true))
		raise(SIGUSR1);
	check_that_only_the_next_is_answered();
}

static void in_a_handler(void)
{
	ring_in(ring_and_return, 0);
}

static void in_a_handler_that_jumps(void)
{
	ring_in(ring_and_jump, 0);
}

static void in_an_iso_c_handler(void)
{
	ring_in(ring_and_return, SA_NODEFER | SA_RESETHAND);
}

static void in_an_iso_c_handler_that_jumps(void)
{
	ring_in(ring_and_jump, SA_NODEFER | SA_RESETHAND);
}

/* The kernel delivers the lower number first. */
static void ring_along_with(int number)
{
	start(number, count_call, 0);

	uint64_t mask = os_mask_signals(SIG_BLOCK, UINT64_MAX);

	raise(number);
	ring();
	os_mask_signals(SIG_SETMASK, mask);
	check_that_only_the_next_is_answered();
}

static void along_with_another_signal(void)
{
	ring_along_with(SIGUSR1);
}

static void along_with_a_shared_signal(void)
{
	ring_along_with(SIGPWR);
}

int main(void)
{
	const struct CMUnitTest cases[] = {
		CHILD_TEST(in_a_handler),
		CHILD_TEST(in_a_handler_that_jumps),
		CHILD_TEST(in_an_iso_c_handler),
		CHILD_TEST(in_an_iso_c_handler_that_jumps),
		CHILD_TEST(along_with_another_signal),
		CHILD_TEST(along_with_a_shared_signal),
	};

	return run_suite(cases);
}
