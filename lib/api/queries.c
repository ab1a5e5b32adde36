// SPDX-License-Identifier: MIT
#include "api/queries.h"

#include "os/descriptor.h"
#include "os/os.h"
#include "thread/doorbell.h"
#include "thread/mutator.h"
#include "thread/service.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

_Static_assert(sizeof(struct query) <= PIPE_BUF, "a query is written in one piece");

static query_server *const servers[] = {
	[QUERY_COLLECT] = serve_collect, [QUERY_SAMPLING] = serve_sampling,
	[QUERY_PROFILE] = serve_profile, [QUERY_HISTOGRAM] = serve_histogram,
	[QUERY_PATHS] = serve_paths,	 [QUERY_DUMP] = serve_dump,
};

/* Far from the numbers that the program is given, and would be again if it closed ours. */
enum { HIGH_DESCRIPTOR = 512 };

/* After our ends of the pipes. Without a writer, the question's pipe would seem hung up. */
enum { QUESTION_WRITER = PIPE_COUNT, LABEL, FILE_COUNT };

static struct conversation {
	struct service thread;
	uint64_t token; /* stays after the end, since rings for it may be on their way */
	struct descriptor files[FILE_COUNT];
} conversations[MAX_QUERIES];

static __thread struct conversation *own;

static bool keep(unsigned int file, int number)
{
	int high = fcntl(number, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);

	if (high >= 0)
		close(number);
	return descriptor_adopt(&own->files[file], high >= 0 ? high : number);
}

/* The command opens the other end for itself. */
static bool open_pipe(enum query_pipe pipe)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) != 0)
		return false;
	if (pipe == PIPE_QUESTION)
		return keep(pipe, ends[0]) + keep(QUESTION_WRITER, ends[1]) == 2;
	close(ends[0]);
	return keep(pipe, ends[1]);
}

static bool open_files(void)
{
	const struct descriptor *files = own->files;
	char label[80];

	for (enum query_pipe pipe = 0; pipe < PIPE_COUNT; pipe++)
		if (!open_pipe(pipe))
			return false;
	snprintf(label, sizeof(label), QUERY_LABEL_PREFIX QUERY_LABEL_PIPES, own->token,
		 files[PIPE_QUESTION].number, files[PIPE_OUTPUT].number, files[PIPE_STATUS].number);
	return keep(LABEL, memfd_create(label, MFD_CLOEXEC));
}

static void close_files(struct conversation *conversation)
{
	for (size_t i = 0; i < FILE_COUNT; i++)
		descriptor_close(&conversation->files[i]);
}

/* Returns whether one of the events, or an error, came in time. */
static bool await_event(int file, short events, uint64_t ns)
{
	for (uint64_t began = os_now_ns(), left = ns; left;
	     left = left_of(ns, os_now_ns() - began)) {
		struct timespec time = { left / NS_PER_SECOND, left % NS_PER_SECOND };

		if (ppoll(&(struct pollfd){ .fd = file, .events = events }, 1, &time, NULL) > 0)
			return true;
	}
	return false;
}

bool query_wait(int output, uint64_t ns)
{
	return !await_event(output, 0, ns) && descriptor_is_ours(&own->files[PIPE_OUTPUT]);
}

static bool receive(struct query *query)
{
	const struct descriptor *question = &own->files[PIPE_QUESTION];

	if (!await_event(question->number, POLLIN, QUERY_PATIENCE_NS) ||
	    !descriptor_is_ours(question) ||
	    read(question->number, query, sizeof(*query)) != sizeof(*query))
		return false;
	query->text[sizeof(query->text) - 1] = '\0';
	return true;
}

static bool report(const void *data, size_t size)
{
	const struct descriptor *status = &own->files[PIPE_STATUS];

	return descriptor_is_ours(status) && write(status->number, data, size) == (ssize_t)size;
}

static int serve(const struct query *query)
{
	if (query->kind >= ARRAY_SIZE(servers))
		return fail(ENOSYS, "its library is too old for this command");
	return servers[query->kind](query, own->files[PIPE_OUTPUT].number);
}

static void reply(const struct query *query)
{
	struct query_status status = { .has_failed = world_attach() != 0 };

	/* Attaching waits for the heap lock, and the command may have given up meanwhile. */
	if (report("", 1)) {
		status.has_failed = status.has_failed || serve(query) != 0;
		if (status.has_failed)
			snprintf(status.reason, sizeof(status.reason), "%s", last_failure());
		report(&status, sizeof(status));
	}
	mutator_detach();
}

static void converse(struct service *thread)
{
	struct query query;

	own = (struct conversation *)thread;
	if (open_files() && receive(&query))
		reply(&query);
	close_files(own);
	service_rest(thread);
}

static void answer(uint64_t token)
{
	struct conversation *unused = NULL;

	for (struct conversation *it = conversations; it < conversations + MAX_QUERIES; it++) {
		if (it->token == token)
			return;
		if (!service_is_busy(&it->thread))
			unused = it;
	}
	if (!unused)
		return;
	unused->thread.name = "pagegc-query";
	unused->thread.run = converse;
	/* A collection runs the callbacks of a program that uses libgc. */
	unused->thread.stack = OS_FULL_STACK;
	unused->token = token;
	if (!service_wake(&unused->thread))
		unused->token = 0;
}

void queries_start(void)
{
	doorbell_install(answer);
}

/* The command would wait for these ends to close. A server that forks keeps its own. */
void queries_fork_child(void)
{
	for (struct conversation *it = conversations; it < conversations + MAX_QUERIES; it++)
		if (it != own)
			close_files(it);
}
