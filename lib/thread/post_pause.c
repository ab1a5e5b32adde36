// SPDX-License-Identifier: MIT
#include "thread/post_pause.h"
#include "thread/service.h"

static bool is_wanted;
static void (*task)(void);

static void run_task(struct service *self)
{
	task();
	service_rest(self);
}

static struct service service cache_aligned = { "pagegc-errand", run_task,
						.idle_ns = 2 * NS_PER_SECOND };

void post_pause_expect(void)
{
	WRITE_ONCE(is_wanted, true);
}

void post_pause_start_thread(void)
{
	if (READ_ONCE(is_wanted))
		service_start(&service);
}

bool post_pause_claim(void)
{
	WRITE_ONCE(is_wanted, false);
	return service_reserve(&service);
}

void post_pause_dispatch(void (*job)(void))
{
	task = job;
	service_wake(&service);
}

void post_pause_dismiss(void)
{
	service_rest(&service);
}

void post_pause_await(void)
{
	service_await(&service);
}
