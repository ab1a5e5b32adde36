// SPDX-License-Identifier: MIT
/* Built with -fexceptions: cancellation, pthread_exit and C++ exceptions all end a region. */
#include <pagegc.h>

#include "thread/handover.h"
#include "thread/stop.h"

#include <errno.h>

struct region {
	struct context context;
	void *volatile argument;
	uint64_t stops;
	size_t room; /* what the thread's buffer had left */
};

static void leave_region(void *data)
{
	const struct region *region = data;
	volatile struct pgc_buffer *buffer = &pgc_thread_buffer;
	int saved_errno = errno;

	stop_unpark();
	this_mutator.blocking = false;
	this_mutator.context = NULL;
	buffer->busy = 1;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (region->room && stop_count() == region->stops)
		buffer->end = buffer->top + region->room;
	buffer->busy = 0;
	handover_release_deferred();
	errno = saved_errno;
}

/* An allocation inside the region then takes the slow path, which refuses it. */
static void hide_buffer(struct region *region)
{
	volatile struct pgc_buffer *buffer = &pgc_thread_buffer;

	region->stops = stop_count();
	__atomic_signal_fence(__ATOMIC_SEQ_CST);

	uintptr_t top = buffer->top, end = buffer->end;

	region->room = end > top ? end - top : 0;
	buffer->end = 0;
}

void *pgc_blocking(void *(*function)(void *), void *argument)
{
	if (!function) {
		fail(EINVAL, "pgc_blocking needs a function to run");
		return NULL;
	}
	if (this_mutator.blocking || READ_ONCE(this_mutator.state) == MUTATOR_DETACHED)
		return function(argument);

	struct region region = { .argument = argument };
	void *result;

	hide_buffer(&region);
	context_capture(&region.context);
	this_mutator.blocking = true;
	stop_park(&region.context);
	pthread_cleanup_push(leave_region, &region);
	result = function(argument);
	pthread_cleanup_pop(true);
	return result;
}
