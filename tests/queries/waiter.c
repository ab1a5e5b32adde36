// SPDX-License-Identifier: MIT
/*
 * Makes each kind of wait on its only thread, while `pagegc collect` is run on it again and again.
 * A wait is repeated until some of those have fallen into it. One that began anew at each would
 * never end.
 */
#include <pagegc.h>

#include <err.h>
#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

enum { MS = 40, US = MS * 1000, SIZE = 1 << 20, HALF = SIZE / 2 };

#define LIMIT (&(struct timespec){ .tv_nsec = US * 1000L })

static unsigned char data[SIZE], received[SIZE];
static volatile sig_atomic_t alarms;
static int ends[2];

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static uint64_t collections(void)
{
	struct pgc_stats stats;

	pgc_get_stats(&stats);
	return stats.full_collections;
}

/* Of two collections, the second was asked for during the wait. */
#define CHECK_WAIT(seconds, before, condition, after)           \
	for (bool was_asked = false; !was_asked;) {             \
		double began = now();                           \
                                                                \
		before;                                         \
                                                                \
		uint64_t count = collections();                 \
                                                                \
		errno = 0;                                      \
		if (!(condition))                               \
			err(1, "failed: %s", #condition);       \
		was_asked = collections() >= count + 2;         \
		if (now() - began < (seconds))                  \
			errx(1, "ended early: %s", #condition); \
		after;                                          \
	}

#define TIMES_OUT(condition) CHECK_WAIT(MS / 1e3, , condition, )
/* The program's own signal must still interrupt. */
#define ENDS_BY_ALARM(call) \
	CHECK_WAIT(MS / 1e3, set_alarm(), (call) == -1 && errno == EINTR && alarms, ualarm(0, 0))
#define SENDS_ALL(call) CHECK_WAIT(0, start_peer(receive_all), (call) == SIZE, await_peer())

static void on_alarm(int number)
{
	(void)number;
	alarms++;
}

/* It repeats, as it may come just before a wait. */
static void set_alarm(void)
{
	alarms = 0;
	ualarm(US, US);
}

static void *nap(void *unused)
{
	(void)unused;
	return (void *)(long)usleep(US);
}

static void time_limits(void)
{
	int events = epoll_create1(0), word = 0;
	struct epoll_event event;
	struct timespec time;
	sigset_t set;

	sigemptyset(&set);
	TIMES_OUT(poll(NULL, 0, MS) == 0 && !errno);
	TIMES_OUT(ppoll(NULL, 0, LIMIT, &set) == 0);
	TIMES_OUT(select(0, NULL, NULL, NULL, &(struct timeval){ .tv_usec = US }) == 0);
	TIMES_OUT(pselect(0, NULL, NULL, NULL, LIMIT, &set) == 0);
	TIMES_OUT(epoll_wait(events, &event, 1, MS) == 0);
	TIMES_OUT(epoll_pwait(events, &event, 1, MS, &set) == 0);
	TIMES_OUT(nanosleep(LIMIT, NULL) == 0);
	CHECK_WAIT(MS / 1e3, time = *LIMIT, nanosleep(&time, &time) == 0, );
	TIMES_OUT(clock_nanosleep(CLOCK_MONOTONIC, 0, LIMIT, NULL) == 0);
	TIMES_OUT(thrd_sleep(LIMIT, NULL) == 0);
	TIMES_OUT(usleep(US) == 0);
	CHECK_WAIT(1, , sleep(1) == 0, );
	TIMES_OUT(sigtimedwait(&set, NULL, LIMIT) == -1 && errno == EAGAIN);
	TIMES_OUT(syscall(SYS_futex, &word, FUTEX_WAIT, 0, LIMIT) == -1 && errno == ETIMEDOUT);
	TIMES_OUT(syscall(SYS_epoll_wait, events, &event, 1, MS) == 0);
	TIMES_OUT(pgc_blocking(nap, NULL) == NULL);
}

static void endless_waits(void)
{
	sigset_t none;
	sem_t semaphore;

	sigemptyset(&none);
	sem_init(&semaphore, 0, 0);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
	ENDS_BY_ALARM(pause());
	ENDS_BY_ALARM(sigsuspend(&none));
	ENDS_BY_ALARM(poll(NULL, 0, -1));
	ENDS_BY_ALARM(sem_timedwait(&semaphore, &(struct timespec){ .tv_sec = time(NULL) + 999 }));
}

static bool receive_all(int end)
{
	usleep(US);
	return recv(end, received, SIZE, MSG_WAITALL) == SIZE && !memcmp(received, data, SIZE) &&
	       read(end, received, 1) == 0;
}

static bool send_in_halves(int end)
{
	return write(end, data, HALF) == HALF && !usleep(US) &&
	       write(end, data + HALF, HALF) == HALF;
}

static void start_peer(bool (*job)(int end))
{
	memset(received, 0, SIZE);
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
		err(1, "socketpair");
	if (fork() == 0) {
		close(ends[0]);
		_exit(!job(ends[1]));
	}
	close(ends[1]);
}

static void await_peer(void)
{
	int status;

	close(ends[0]);
	if (wait(&status) < 0 || status)
		errx(1, "the peer has got other bytes");
}

static void transfers(void)
{
	struct iovec vector[] = {
		{ data, 100 }, { data + 100, HALF - 100 }, { NULL, 0 }, { data + HALF, HALF }
	};
	struct msghdr message = { .msg_iov = vector, .msg_iovlen = 4 };
	int file = memfd_create("data", 0);

	for (size_t i = 0; i < SIZE; i++)
		data[i] = i % 251;
	if (write(file, data, SIZE) != SIZE)
		err(1, "write");
	SENDS_ALL(write(ends[0], data, SIZE));
	SENDS_ALL(send(ends[0], data, SIZE, 0));
	SENDS_ALL(writev(ends[0], vector, 4));
	SENDS_ALL(sendmsg(ends[0], &message, 0));
	SENDS_ALL(sendfile(ends[0], file, &(off_t){ 0 }, SIZE));
	CHECK_WAIT(0, start_peer(send_in_halves),
		   recv(ends[0], received, SIZE, MSG_WAITALL) == SIZE &&
			   !memcmp(received, data, SIZE),
		   await_peer());
}

int main(void)
{
	if (pgc_init(NULL) != 0)
		errx(1, "%s", pgc_error());
	puts("0");
	fflush(stdout);
	time_limits();
	endless_waits();
	transfers();
	return 0;
}
