// SPDX-License-Identifier: MIT
#include "api/snapshot.h"
#include "api/init.h"
#include "cycle/pauses.h"
#include "os/copy.h"
#include "os/system_call.h"
#include "thread/background.h"
#include "thread/world.h"
#include "trace/binding.h"

#include <pthread.h>
#include <sys/mman.h>

/* Longer than inspect/output.c waits for a reader. */
#define COPY_PATIENCE_NS (90 * NS_PER_SECOND)

struct snapshot {
	const char *cause;
	int (*job)(int fd, void *argument);
	void *argument;
	struct os_copy copy;
	int result;
};

/* What pause_begin does to the heap is done only here, so the program's heap stays as it was. */
static int run_in_copy(void *argument)
{
	const struct snapshot *snapshot = argument;
	struct range memory = heap_range();

	/* A mark procedure may store, and no handler serves barrier=mprotect here. */
	os_system_call(SYS_mprotect, (long)memory.start, (long)range_size(memory),
		       PROT_READ | PROT_WRITE, 0, 0, 0);
	heap.is_paused = true;
	if (collector->algorithm->begin_pause)
		collector->algorithm->begin_pause();
	if (binding->begin_snapshot)
		binding->begin_snapshot();
	return snapshot->job(snapshot->copy.output, snapshot->argument);
}

/* With slices excluded no page is revoked, and a cycle's state is all in memory. */
static void fork_in_pause(void *argument)
{
	struct snapshot *snapshot = argument;

	background_exclude();

	struct heap_usage usage = measure_usage();

	/* It is no collection, so it counts among the pauses that are none. */
	event_pause_begin(PAUSE_OF_CONCURRENT_CYCLE, "Pause Snapshot", snapshot->cause);
	event_world_stopped(world_stop(), &usage);
	PHASE("Fork", snapshot->result = os_copy_start(&snapshot->copy));

	KEEP_ERRNO;

	event_resuming(&usage);
	world_resume();
	event_pause_end();
	background_admit();
}

int snapshot_run(const char *cause, int (*job)(int fd, void *argument), int fd, void *argument)
{
	struct snapshot snapshot = { cause,
				     job,
				     argument,
				     { run_in_copy, &snapshot, fd,
				       .patience_ns = COPY_PATIENCE_NS },
				     0 };
	int cancel_state;

	if (attach_to_heap(cause))
		return -1;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	world_exclusive(fork_in_pause, &snapshot);
	if (!snapshot.result)
		snapshot.result = os_copy_finish(&snapshot.copy);
	pthread_setcancelstate(cancel_state, NULL);
	return snapshot.result;
}
