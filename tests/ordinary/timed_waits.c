// SPDX-License-Identifier: MIT
// build: gcc -O2
// build: gcc -O2 -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64
// on: default moving drop-in
/* Each wait lasts until its timeout. One that began anew after each pause would never end. */
#include "beside.h"

#include <aio.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <threads.h>
#include <unistd.h>

enum { MS = 200 };

static const struct timespec span = { .tv_nsec = MS * 1000000L };
/* Unknown to the compiler, so that it calls the fortified forms. */
static volatile size_t one = 1;

static struct timespec deadline(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	time.tv_nsec += span.tv_nsec;
	return (struct timespec){ time.tv_sec + time.tv_nsec / 1000000000,
				  time.tv_nsec % 1000000000 };
}

static int with_timeouts(int socket)
{
	struct timeval time = { .tv_usec = MS * 1000L };

	setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof(time));
	setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof(time));
	return socket;
}

/* Nothing comes from it, and nothing more goes into it. */
static int stuck_socket(void)
{
	static const char filler[4096];
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
		abort();
	while (send(ends[0], filler, sizeof(filler), MSG_DONTWAIT) > 0)
		;
	return with_timeouts(ends[0]);
}

static int listener(void)
{
	int listening = socket(AF_UNIX, SOCK_STREAM, 0);

	/* With no name, the kernel makes one up. */
	if (bind(listening, &(struct sockaddr){ .sa_family = AF_UNIX }, sizeof(sa_family_t)) ||
	    listen(listening, 0))
		abort();
	return with_timeouts(listening);
}

static int connect_to_full_queue(void)
{
	struct sockaddr_un name;
	socklen_t size = sizeof(name);

	getsockname(listener(), &name, &size);
	while (connect(with_timeouts(socket(AF_UNIX, SOCK_STREAM, 0)), &name, size) == 0)
		;
	return -1;
}

static sem_t *empty_semaphore(void)
{
	sem_t *semaphore = new_bytes(sizeof(*semaphore));

	sem_init(semaphore, 0, 0);
	return semaphore;
}

static int take_from_empty_set(void)
{
	int set = semget(IPC_PRIVATE, 1, 0600);
	int result = semtimedop(set, &(struct sembuf){ .sem_op = -1 }, 1, &span), error = errno;

	semctl(set, 0, IPC_RMID);
	errno = error;
	return result;
}

static int await_read_of_empty_pipe(void)
{
	static char byte;
	static struct aiocb request = { .aio_buf = &byte, .aio_nbytes = 1 };
	int ends[2];

	if (pipe(ends))
		abort();
	request.aio_fildes = ends[0];
	request.aio_sigevent.sigev_notify = SIGEV_NONE;
	aio_read(&request);
	return aio_suspend((const struct aiocb *[]){ &request }, 1, &span);
}

/* Its peer, a listener's queue, takes no more. Closing it waits a second for the rest to go. */
static int lingering_socket(void)
{
	static const char filler[4096];
	struct sockaddr_in name = { .sin_family = AF_INET,
				    .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listening = socket(AF_INET, SOCK_STREAM, 0), file = socket(AF_INET, SOCK_STREAM, 0);

	if (bind(listening, &name, sizeof(name)) || listen(listening, 1) ||
	    getsockname(listening, &name, &(socklen_t){ sizeof(name) }) ||
	    connect(file, &name, sizeof(name)))
		abort();
	while (send(file, filler, sizeof(filler), MSG_DONTWAIT) > 0)
		;
	setsockopt(file, SOL_SOCKET, SO_LINGER, &(struct linger){ true, 1 }, sizeof(struct linger));
	return file;
}

static sigset_t no_signals, all_signals;

#define FAILS_WITH(error, call) ((call) < 0 && errno == (error))

/* clang-format off */
#define WAITS(X)											\
	X(sleep, sleep(1) == 0)										\
	X(usleep, usleep(MS * 1000) == 0)								\
	X(nanosleep, nanosleep(&span, NULL) == 0)							\
	X(clock_nanosleep, clock_nanosleep(CLOCK_MONOTONIC, 0, &span, NULL) == 0)			\
	X(thrd_sleep, thrd_sleep(&span, NULL) == 0)							\
	X(poll, poll(files, one, MS) == 0)								\
	X(ppoll, ppoll(files, one, &span, &all_signals) == 0)						\
	X(select, select(0, NULL, NULL, NULL, &(struct timeval){ .tv_usec = MS * 1000L }) == 0)		\
	X(pselect, pselect(0, NULL, NULL, NULL, &span, &no_signals) == 0)				\
	X(epoll_wait, epoll_wait(epoll_create1(0), &event, 1, MS) == 0)					\
	X(epoll_pwait, epoll_pwait(epoll_create1(0), &event, 1, MS, &all_signals) == 0)			\
	X(epoll_pwait2, epoll_pwait2(epoll_create1(0), &event, 1, &span, NULL) == 0)			\
	X(sigtimedwait, FAILS_WITH(EAGAIN, sigtimedwait(&no_signals, NULL, &span)))			\
	X(sem_timedwait, (until = deadline(CLOCK_REALTIME),						\
			  FAILS_WITH(ETIMEDOUT, sem_timedwait(empty_semaphore(), &until))))		\
	X(sem_clockwait, FAILS_WITH(ETIMEDOUT, sem_clockwait(empty_semaphore(), CLOCK_MONOTONIC, &until))) \
	X(semtimedop, FAILS_WITH(EAGAIN, take_from_empty_set()))					\
	X(aio_suspend, FAILS_WITH(EAGAIN, await_read_of_empty_pipe()))					\
	X(read, FAILS_WITH(EAGAIN, read(stuck_socket(), bytes, one)))					\
	X(recv, FAILS_WITH(EAGAIN, recv(stuck_socket(), bytes, one, 0)))				\
	X(recvfrom, FAILS_WITH(EAGAIN, recvfrom(stuck_socket(), bytes, one, 0, NULL, NULL)))		\
	X(write, FAILS_WITH(EAGAIN, write(stuck_socket(), bytes, one)))					\
	X(send, FAILS_WITH(EAGAIN, send(stuck_socket(), bytes, one, 0)))				\
	X(accept, FAILS_WITH(EAGAIN, accept(listener(), NULL, NULL)))					\
	X(connect, FAILS_WITH(EAGAIN, connect_to_full_queue()))						\
	X(fgets, !fgets(bytes, sizeof(bytes), fdopen(stuck_socket(), "r")) && errno == EAGAIN)		\
	X(dprintf, FAILS_WITH(EAGAIN, dprintf(stuck_socket(), "%d", MS)))				\
	X(close, close(lingering_socket()) == 0)							\
	X(fclose, fclose(fdopen(lingering_socket(), "w")) == 0)						\
	X(futex, FAILS_WITH(ETIMEDOUT, syscall(SYS_futex, bytes, FUTEX_WAIT_PRIVATE, 0, &span)))	\
	X(raw_poll, syscall(SYS_poll, NULL, 0, MS) == 0)
/* clang-format on */

#define DEFINE(name, condition)                                                            \
	static bool in_##name(void)                                                        \
	{                                                                                  \
		__attribute__((unused)) struct timespec until = deadline(CLOCK_MONOTONIC); \
		__attribute__((unused)) struct pollfd files[] = { { .fd = -1 } };          \
		__attribute__((unused)) struct epoll_event event;                          \
		__attribute__((unused, aligned(4))) char bytes[8] = { 0 };                 \
                                                                                           \
		return condition;                                                          \
	}
#define LIST(name, condition) NAMED(in_##name),

WAITS(DEFINE)

/* A socket's timeout is counted in the kernel's ticks, and may lose one. */
static bool ends_in_time(const struct side_case *it)
{
	double started = seconds();

	return it->run() && seconds() - started >= (MS - 10) / 1e3;
}

int main(void)
{
	static const struct side_case cases[] = { WAITS(LIST) };

	sigfillset(&all_signals);
	start();
	judge_case = ends_in_time;
	return run_beside_collections(cases, COUNT(cases));
}
