// SPDX-License-Identifier: MIT
/* The calls that a signal can cut short, so that a thread is parked in them and needs none. */
#include "interpose/interpose.h"
#include "barrier/page_watch.h"
#include "heap/heap.h"
#include "os/system_call.h"

#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/ioctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

/* In the lists, a to g are the arguments. */
#define NONE NO_TRANSFER
#define BYTES INCOMING(BYTES, b, c)
#define VECTOR(direction) direction(VECTOR, b, (unsigned int)c)
#define REQUEST INCOMING(REQUEST, c, _IOC_DIR(b) & _IOC_READ ? _IOC_SIZE(b) : 0)

/* select, and the kernel's ppoll and pselect6, count their time limits down themselves. */
#define MS(limit) RESUME(MILLISECONDS, limit)
#define TIME(limit) RESUME(TIMESPEC, limit)
#define SLEEP(time, rest) ((time) == (rest) ? AGAIN : TIME(time))
#define CLOCK_SLEEP (b & TIMER_ABSTIME ? AGAIN : SLEEP(c, d))
#define FUTEX (((int)b & FUTEX_CMD_MASK) == FUTEX_WAIT ? TIME(d) : AGAIN)
/* No wrapper, which would expand BYTES and VECTOR. */
#define ALL RESUME
#define RECEIPT(flags) \
	(((flags) & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL ? RESUME(RECEIPT, b) : AGAIN)

/* clang-format off */
/* Functions of the C library that have a system call of the same name and arguments. */
#define SYSTEM_WAITS(X)										\
	X(nanosleep, NONE, SLEEP(a, b)) X(clock_nanosleep, NONE, CLOCK_SLEEP)			\
	X(pause, NONE, AGAIN) X(poll, NONE, MS(c)) X(select, NONE, AGAIN)			\
	X(epoll_wait, EPOLL_EVENTS(b, c), MS(d)) X(wait4, NONE, AGAIN) X(waitid, NONE, AGAIN)	\
	X(open, NONE, AGAIN) X(openat, NONE, AGAIN) X(creat, NONE, AGAIN)			\
	X(close, NONE, NEVER) X(fcntl, NONE, AGAIN) X(flock, NONE, AGAIN)			\
	X(fallocate, NONE, AGAIN) X(read, BYTES, AGAIN) X(pread64, BYTES, AGAIN)		\
	X(write, NONE, ALL(BYTES, b)) X(pwrite64, NONE, AGAIN)					\
	X(readv, VECTOR(INCOMING), AGAIN) X(preadv, VECTOR(INCOMING), AGAIN)			\
	X(preadv2, VECTOR(INCOMING), AGAIN) X(writev, VECTOR(OUTGOING), ALL(VECTOR, b))		\
	X(pwritev, VECTOR(OUTGOING), AGAIN) X(pwritev2, VECTOR(OUTGOING), AGAIN)		\
	X(sendfile, NONE, ALL(COUNT, d)) X(splice, NONE, AGAIN) X(tee, NONE, AGAIN)		\
	X(vmsplice, VECTOR(INCOMING), AGAIN) X(copy_file_range, NONE, AGAIN)			\
	X(getrandom, NONE, ALL(BYTES, a)) X(accept, NONE, AGAIN) X(accept4, NONE, AGAIN)	\
	X(connect, NONE, AGAIN) X(recvfrom, BYTES, RECEIPT(d)) X(sendto, NONE, ALL(BYTES, b))	\
	X(recvmsg, INCOMING(MESSAGE, b, 1), AGAIN)						\
	X(sendmsg, OUTGOING(MESSAGE, b, 1), ALL(MESSAGE, b))					\
	X(recvmmsg, INCOMING(MESSAGES, b, (unsigned int)c), AGAIN)				\
	X(sendmmsg, OUTGOING(MESSAGES, b, (unsigned int)c), AGAIN)				\
	X(msgrcv, INCOMING(RECORD, b, sizeof(long) + c), AGAIN) X(msgsnd, NONE, AGAIN)		\
	X(semop, NONE, AGAIN) X(semtimedop, NONE, TIME(d)) X(mq_timedreceive, BYTES, AGAIN)	\
	X(mq_timedsend, NONE, AGAIN)

/* Those that reach one by an inner name, the large-file and fortified forms among them. */
#define LIBRARY_WAITS(X)									\
	X(sleep, NONE, RESUME(SECONDS, a)) X(usleep, NONE, RESUME(MICROSECONDS, a))		\
	X(thrd_sleep, NONE, SLEEP(a, b)) X(__poll_chk, NONE, MS(c)) X(sigpause, NONE, AGAIN)	\
	X(__xpg_sigpause, NONE, AGAIN) X(sem_wait, NONE, AGAIN) X(sem_timedwait, NONE, AGAIN)	\
	X(sem_clockwait, NONE, AGAIN) X(aio_suspend, NONE, TIME(c))				\
	X(aio_suspend64, NONE, TIME(c)) X(gai_suspend, NONE, TIME(c)) X(wait, NONE, AGAIN)	\
	X(waitpid, NONE, AGAIN) X(wait3, NONE, AGAIN) X(open64, NONE, AGAIN)			\
	X(openat64, NONE, AGAIN) X(creat64, NONE, AGAIN) X(__open_2, NONE, AGAIN)		\
	X(__open64_2, NONE, AGAIN) X(__openat_2, NONE, AGAIN) X(__openat64_2, NONE, AGAIN)	\
	X(fcntl64, NONE, AGAIN) X(lockf, NONE, AGAIN) X(lockf64, NONE, AGAIN)			\
	X(tcdrain, NONE, AGAIN) X(tcsetattr, NONE, AGAIN) X(tcsendbreak, NONE, AGAIN)		\
	X(fallocate64, NONE, AGAIN) X(posix_fallocate, NONE, AGAIN)				\
	X(posix_fallocate64, NONE, AGAIN) X(__read_chk, BYTES, AGAIN) X(pread, BYTES, AGAIN)	\
	X(__pread_chk, BYTES, AGAIN) X(__pread64_chk, BYTES, AGAIN) X(pwrite, NONE, AGAIN)	\
	X(preadv64, VECTOR(INCOMING), AGAIN) X(preadv64v2, VECTOR(INCOMING), AGAIN)		\
	X(pwritev64, VECTOR(OUTGOING), AGAIN) X(pwritev64v2, VECTOR(OUTGOING), AGAIN)		\
	X(sendfile64, NONE, ALL(COUNT, d))							\
	X(eventfd_read, INCOMING(RECORD, b, sizeof(uint64_t)), AGAIN)				\
	X(eventfd_write, NONE, AGAIN) X(recv, BYTES, RECEIPT(d))				\
	X(__recv_chk, BYTES, RECEIPT(e)) X(__recvfrom_chk, BYTES, RECEIPT(e))			\
	X(send, NONE, ALL(BYTES, b)) X(mq_receive, BYTES, AGAIN) X(mq_send, NONE, AGAIN)

/* For syscall() alone. signals.c has the functions for those that take a mask. */
#define KERNEL_WAITS(X)										\
	X(ppoll, NONE, AGAIN) X(pselect6, NONE, AGAIN)						\
	X(epoll_pwait, EPOLL_EVENTS(b, c), MS(d)) X(epoll_pwait2, EPOLL_EVENTS(b, c), TIME(d))	\
	X(rt_sigsuspend, NONE, AGAIN)								\
	X(rt_sigtimedwait, INCOMING(RECORD, b, sizeof(siginfo_t)), TIME(c))			\
	X(futex, NONE, FUTEX) X(futex_waitv, NONE, AGAIN) X(openat2, NONE, AGAIN)		\
	X(io_uring_enter, NONE, AGAIN)								\
	X(io_getevents, INCOMING(RECORD, d, c * sizeof(struct io_event)), TIME(e))		\
	X(io_pgetevents, INCOMING(RECORD, d, c * sizeof(struct io_event)), TIME(e))
/* clang-format on */

/* Weak, since ISO C leaves most of these names to a program, which may link the archive. */
#define WAIT(name, transfer, resumption) \
	INTERPOSE(WEAK_EXPORT, name, RESUMED(resumption, transfer, a, b, c, d, e, f, g))

SYSTEM_WAITS(WAIT)
LIBRARY_WAITS(WAIT)
INTERPOSE(WEAK_EXPORT, ioctl, (before_ioctl(b, c), RESUMED(AGAIN, REQUEST, a, b, c, d, e, f, g)))

/* process_vm_writev pins the pages that it writes to. Any thread's id stands for its process. */
static struct transfer remote_transfer(pid_t process, long vector, size_t count)
{
	KEEP_ERRNO;
	return tgkill(getpid(), process, 0) ? NO_TRANSFER : INCOMING(VECTOR, vector, count);
}

#define WRITE_REMOTELY(function, ...) \
	wait_unparked(&(struct wait){ \
		function, { __VA_ARGS__ }, .transfer = remote_transfer((pid_t)a, d, e) })

INTERPOSE(WEAK_EXPORT, process_vm_writev, WRITE_REMOTELY(next, a, b, c, d, e, f))

/*
 * In FUTEX_WAKE_OP and the PI calls the kernel does not wait for a page that userfaultfd has
 * revoked, but fails. A load waits, and from then on the caller's argument pins the page.
 */
static void await_futex_page(int operation, long word, long second_word)
{
	int command = operation & FUTEX_CMD_MASK;

	if (command == FUTEX_WAKE_OP || command == FUTEX_CMP_REQUEUE_PI ||
	    command == FUTEX_WAIT_REQUEUE_PI)
		word = second_word;
	else if (command != FUTEX_LOCK_PI && command != FUTEX_LOCK_PI2 &&
		 command != FUTEX_TRYLOCK_PI && command != FUTEX_UNLOCK_PI)
		return;
	if (range_contains(heap_range(), word))
		(void)*(volatile char *)word;
}

#define CASE(name, its_transfer, its_resumption) \
	case SYS_##name:                         \
		transfer = its_transfer;         \
		resumption = its_resumption;     \
		break;

__attribute__((used)) long call_by_number(long number, long a, long b, long c, long d, long e,
					  long f)
{
	struct resumption resumption = AGAIN;
	struct transfer transfer;

	/* NOLINTBEGIN(bugprone-branch-clone): the lists name each call once, for both uses */
	switch (number) {
		SYSTEM_WAITS(CASE)
		KERNEL_WAITS(CASE)
	case SYS_ioctl:
		before_ioctl(b, c);
		transfer = REQUEST;
		break;
	case SYS_process_vm_writev:
		return WRITE_REMOTELY(os_system_call, number, a, b, c, d, e, f);
	case SYS_mremap:
		return page_watch_remap(&(struct remap){ a, b, c, (int)d, e });
	case SYS_io_setup:
	case SYS_io_uring_setup:
		/* Their transfers can outlast every descriptor. */
		page_watch_retire();
		return os_system_call(number, a, b, c, d, e, f);
	case SYS_rt_sigaction:
		return change_action_by_number((int)a, (void *)b, (void *)c, d);
	default:
		return os_system_call(number, a, b, c, d, e, f);
	}
	/* NOLINTEND(bugprone-branch-clone) */
	if (number == SYS_futex)
		await_futex_page((int)b, a, e);
	return wait_parked(&(struct wait){
		os_system_call, { number, a, b, c, d, e, f }, transfer, resumption });
}

OS_DEFINE_SYSCALL(call_by_number);
