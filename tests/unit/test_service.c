// SPDX-License-Identifier: MIT
/* The threads that are there only while they are wanted. */
#include "support/child.h"
#include "support/steps.h"

#include "os/os.h"
#include "thread/service.h"
#include "thread/world.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

static unsigned int runs;
static pid_t runner;

static void count_run(struct service *self)
{
	runs++;
	runner = gettid();
	service_rest(self);
}

static void run_once(struct service *service)
{
	unsigned int before = runs;

	CHECK(service_wake(service));
	service_await(service);
	CHECK(runs == before + 1 && runner != gettid());
}

static void an_idle_thread_ends_and_another_starts(void)
{
	static struct service service = { "brief", count_run, .idle_ns = NS_PER_MS };

	run_once(&service);
	while (tgkill(getpid(), runner, 0) == 0)
		sleep_ms(1);
	run_once(&service);
}

static void no_wake_is_lost_as_the_thread_ends(void)
{
	static struct service service = { "briefest", .run = count_run };

	for (int i = 0; i < 2000; i++)
		run_once(&service);
}

static void a_reserved_thread_stays(void)
{
	static struct service service = { "reserved", count_run, .idle_ns = 20 * NS_PER_MS };

	service_prepare(&service);
	CHECK(!service_reserve(&service));
	do {
		service.is_expected = true;
		service_prepare(&service);
	} while (!service_reserve(&service));
	sleep_ms(100);
	refuse_system_call(SYS_clone3);
	refuse_system_call(SYS_clone);
	CHECK(runs == 0);
	run_once(&service);
}

static void count_run_here(void)
{
	runs++;
}

static void the_waker_works_if_no_thread_can_be_had(void)
{
	static struct service service = { "refused", .run_without_thread = count_run_here };

	refuse_system_call(SYS_clone3);
	refuse_system_call(SYS_clone);
	CHECK(!service_wake(&service) && !service_wake(&service) && runs == 2);
}

static void run_until_told(struct service *self)
{
	await_step(1);
	count_run(self);
}

static void a_child_starts_its_own_thread(void)
{
	static struct service service = { "forked", .run = run_until_told };

	CHECK(world_init() == 0 && service_wake(&service));

	pid_t child = fork();

	CHECK(service_is_busy(&service) == (child != 0));
	reach_step(1);
	if (!child) {
		run_once(&service);
		_exit(0);
	}
	await_child(child);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CHILD_TEST(an_idle_thread_ends_and_another_starts),
		CHILD_TEST(no_wake_is_lost_as_the_thread_ends),
		CHILD_TEST(a_reserved_thread_stays),
		CHILD_TEST(the_waker_works_if_no_thread_can_be_had),
		CHILD_TEST(a_child_starts_its_own_thread),
	};

	return run_suite(tests);
}
