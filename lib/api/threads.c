// SPDX-License-Identifier: MIT
/* Starting and attaching threads. */
#include <pagegc.h>

#include "os/sanitizer.h"
#include "roots/handover.h"
#include "thread/mutator.h"

#include <stdlib.h>
#include <string.h>

struct passage {
	void *(*start)(void *);
	void *argument;
};

static void *arrive(void *data)
{
	/* It is already, unless the library is not interposed. */
	if (pgc_thread_attach() != 0)
		fatal("%s", last_failure());

	struct passage passage = *(struct passage *)data;

	pgc_roots_remove(data);
	free(data);
	return passage.start(passage.argument);
}

/* The sanitizer must see each thread start, and keeps its argument where no root is. */
static int create_under_sanitizer(pthread_t *thread, const pthread_attr_t *attributes,
				  void *(*start)(void *), void *argument)
{
	struct passage *passage = calloc(1, sizeof(*passage));
	int error = EAGAIN;

	if (passage && pgc_roots_add(passage, sizeof(*passage)) == 0) {
		*passage = (struct passage){ start, argument };
		error = pthread_create(thread, attributes, arrive, passage);
		if (error)
			pgc_roots_remove(passage);
	}
	if (error)
		free(passage);
	return error;
}

int pgc_thread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
		      void *argument)
{
	if (!thread || !start) {
		fail(EINVAL, "pgc_thread_create needs a place for the id, and a function to run");
		return EINVAL;
	}

	int error =
		sanitizer_checks_addresses() ?
			create_under_sanitizer(thread, attributes, start, argument) :
			handover_create_thread(thread, attributes,
					       (struct thread_body){ .start = start }, argument);

	if (error)
		fail(error, "cannot create a thread: %s", strerror(error));
	return error;
}

int pgc_thread_attach(void)
{
	return this_mutator.blocking ? 0 : world_attach();
}

int pgc_thread_detach(void)
{
	return mutator_detach();
}
