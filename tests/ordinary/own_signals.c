// SPDX-License-Identifier: MIT
// build: gcc -O2
// on: default moving drop-in
/* The program's signals and cancellation end its waits, though they come in a pause. */
#include "beside.h"

#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROUNDS = 8, LENGTH = 2000 };

static __thread sigjmp_buf way_out;
static __thread volatile bool has_way_out;
static __thread volatile int right_handlers;

/* Were the thread taken to be waiting still, the list would be freed under it. */
static bool list_survives(void)
{
	void **list = NULL;
	long count = 0;

	for (unsigned long goal = count_pauses() + 2; count_pauses() < goal || count < LENGTH;) {
		void **link = new_pointers(2);

		if (count == LENGTH)
			continue;
		link[0] = list;
		link[1] = (void *)(2 * ++count + 1);
		list = link;
	}
	for (; list && list[1] == (void *)(2 * count + 1); list = list[0])
		count--;
	return !list && !count;
}

static void on_signal(int number)
{
	(void)number;
	right_handlers += list_survives();
	if (has_way_out)
		siglongjmp(way_out, 1);
}

struct target {
	pthread_t thread;
	pid_t id;
	int signal; /* 0 cancels it */
	int wake; /* a pipe to write to afterwards, or 0 */
	volatile int *handled;
};

/* Asleep in a call other than futex, in which it would be waiting for a lock or a pause. */
static bool is_in_wait(const struct target *target)
{
	char path[64], text[16] = "";

	snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", target->id);

	int file = open(path, O_RDONLY);

	if (read(file, text, sizeof(text) - 1) < 0)
		skip("a thread's system call cannot be seen");
	close(file);
	return text[0] >= '0' && text[0] <= '9' && strncmp(text, "202 ", 4) != 0;
}

static void *disturb(void *argument)
{
	const struct target *target = argument;
	int handled = *target->handled;

	while (!is_in_wait(target))
		usleep(100);
	if (!target->signal)
		pthread_cancel(target->thread);
	else
		pthread_kill(target->thread, target->signal);
	while (target->wake && *target->handled == handled)
		usleep(100);
	return target->wake && write(target->wake, "", 1) != 1 ? argument : NULL;
}

static bool under_signal(int number, int wake, bool (*wait)(int), int file)
{
	struct target target = { pthread_self(), gettid(), number, wake, &right_handlers };
	bool is_right = true;

	for (int round = 0; round < ROUNDS; round++) {
		pthread_t thread;

		pthread_create(&thread, NULL, disturb, &target);
		is_right &= wait(file);
		pthread_join(thread, NULL);
	}
	return is_right && right_handlers == ROUNDS;
}

static int empty_pipe(int *other_end)
{
	int ends[2];

	if (pipe(ends))
		abort();
	if (other_end)
		*other_end = ends[1];
	return ends[0];
}

static int locked_file(void)
{
	int file = memfd_create("lock", 0);
	char path[64];

	flock(file, LOCK_EX);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	return open(path, O_RDONLY);
}

#define INTERRUPTED(name, opening, call)                             \
	static bool by_##name(__attribute__((unused)) int file)      \
	{                                                            \
		return (call) < 0 && errno == EINTR;                 \
	}                                                            \
	static bool in_##name(void)                                  \
	{                                                            \
		return under_signal(SIGUSR1, 0, by_##name, opening); \
	}

INTERRUPTED(pause, 0, pause())
INTERRUPTED(nanosleep, 0, nanosleep(&(struct timespec){ .tv_sec = 1000 }, NULL))
INTERRUPTED(poll, 0, poll(NULL, 0, -1))
INTERRUPTED(sigsuspend, 0, sigsuspend(&(sigset_t){ { 0 } }))
INTERRUPTED(read, empty_pipe(NULL), read(file, &(char){ 0 }, 1))
INTERRUPTED(getc, empty_pipe(NULL), getc(fdopen(file, "r")))
INTERRUPTED(flock, locked_file(), flock(file, LOCK_EX))

static bool reads_a_byte(int file)
{
	return read(file, &(char){ 0 }, 1) == 1;
}

static bool in_a_read_that_restarts(void)
{
	int wake, file = empty_pipe(&wake);

	return under_signal(SIGUSR2, wake, reads_a_byte, file);
}

static bool jumps_out(int file)
{
	has_way_out = true;
	if (sigsetjmp(way_out, true))
		return list_survives();
	return reads_a_byte(file) && false;
}

static bool in_a_read_that_is_left_by_a_jump(void)
{
	return under_signal(SIGUSR2, 0, jumps_out, empty_pipe(NULL));
}

static void clean_up(void *is_right)
{
	*(bool *)is_right = list_survives();
}

static void *wait_to_be_cancelled(void *is_right)
{
	static struct target target;
	pthread_t thread;

	target = (struct target){ .thread = pthread_self(),
				  .id = gettid(),
				  .handled = &right_handlers };
	pthread_create(&thread, NULL, disturb, &target);
	pthread_detach(thread);
	pthread_cleanup_push(clean_up, is_right);
	pause();
	pthread_cleanup_pop(false);
	return NULL;
}

static bool in_a_wait_that_is_cancelled(void)
{
	for (int round = 0; round < ROUNDS; round++) {
		bool is_right = false;
		pthread_t thread;

		pthread_create(&thread, NULL, wait_to_be_cancelled, &is_right);
		pthread_join(thread, NULL);
		if (!is_right)
			return false;
	}
	return true;
}

int main(void)
{
	static const struct side_case cases[] = {
		NAMED(in_pause),
		NAMED(in_nanosleep),
		NAMED(in_poll),
		NAMED(in_sigsuspend),
		NAMED(in_read),
		NAMED(in_getc),
		NAMED(in_flock),
		NAMED(in_a_read_that_restarts),
		NAMED(in_a_read_that_is_left_by_a_jump),
		NAMED(in_a_wait_that_is_cancelled),
	};

	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	start();
	sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_RESTART },
		  NULL);
	return run_beside_collections(cases, COUNT(cases));
}
