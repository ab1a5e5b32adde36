// SPDX-License-Identifier: MIT
/* Built with -fexceptions: cancellation, pthread_exit and C++ exceptions all end a region. */
#include <pagegc.h>

#include "api/init.h"
#include "roots/handover.h"
#include "thread/cursors.h"
#include "thread/stop.h"

struct blocking_region {
	struct context context;
	void *volatile argument;
};

static void leave_region(void *unused)
{
	KEEP_ERRNO;

	(void)unused;
	stop_unpark();
	this_mutator.blocking = false;
	handover_release_deferred();
}

void *pgc_blocking(void *(*function)(void *), void *argument)
{
	if (!function)
		return fail_null(EINVAL, "pgc_blocking needs a function to run");
	if (this_mutator.blocking || READ_ONCE(this_mutator.state) == MUTATOR_DETACHED)
		return function(argument);

	struct blocking_region region = { .argument = argument };
	void *result;

	/* An allocation inside the region then takes the slow path, which refuses it. */
	cursors_hide();
	context_capture(&region.context);
	this_mutator.blocking = true;
	stop_park(&region.context, NULL);
	pthread_cleanup_push(leave_region, &region);
	result = function(argument);
	pthread_cleanup_pop(true);
	return result;
}
