// SPDX-License-Identifier: MIT
/* The calls that a signal can cut short, so that a thread is parked in them and needs none. */
#include "interpose/interpose.h"
#include "barrier/page_watch.h"
#include "heap/heap.h"
#include "os/system_call.h"

#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/ioctl.h>

/* In the lists, a to g are the arguments. */
#define NONE NO_TRANSFER
#define BYTES INCOMING(BYTES, b, c)
#define VECTOR(direction) direction(VECTOR, b, (unsigned int)c)
#define REQUEST INCOMING(REQUEST, c, _IOC_DIR(b) & _IOC_READ ? _IOC_SIZE(b) : 0)

/* clang-format off */
/* Functions of the C library that have a system call of the same name and arguments. */
#define SYSTEM_WAITS(X)									\
	X(nanosleep, NONE) X(clock_nanosleep, NONE) X(pause, NONE)			\
	X(poll, NONE) X(select, NONE) X(epoll_wait, EPOLL_EVENTS(b, c))			\
	X(wait4, NONE) X(waitid, NONE)							\
	X(open, NONE) X(openat, NONE) X(creat, NONE) X(close, NONE)			\
	X(fcntl, NONE) X(flock, NONE) X(fallocate, NONE)				\
	X(read, BYTES) X(pread64, BYTES) X(write, NONE) X(pwrite64, NONE)		\
	X(readv, VECTOR(INCOMING)) X(preadv, VECTOR(INCOMING))				\
	X(preadv2, VECTOR(INCOMING)) X(writev, VECTOR(OUTGOING))			\
	X(pwritev, VECTOR(OUTGOING)) X(pwritev2, VECTOR(OUTGOING))			\
	X(sendfile, NONE) X(splice, NONE) X(tee, NONE) X(vmsplice, VECTOR(INCOMING))	\
	X(copy_file_range, NONE) X(getrandom, NONE)					\
	X(accept, NONE) X(accept4, NONE) X(connect, NONE)				\
	X(recvfrom, BYTES) X(sendto, NONE)						\
	X(recvmsg, INCOMING(MESSAGE, b, 1)) X(sendmsg, OUTGOING(MESSAGE, b, 1))		\
	X(recvmmsg, INCOMING(MESSAGES, b, (unsigned int)c))				\
	X(sendmmsg, OUTGOING(MESSAGES, b, (unsigned int)c))				\
	X(msgrcv, INCOMING(RECORD, b, sizeof(long) + c)) X(msgsnd, NONE)		\
	X(semop, NONE) X(semtimedop, NONE)						\
	X(mq_timedreceive, BYTES) X(mq_timedsend, NONE)

/* Those that reach one by an inner name, the large-file and fortified forms among them. */
#define LIBRARY_WAITS(X)								\
	X(sleep, NONE) X(usleep, NONE) X(thrd_sleep, NONE) X(__poll_chk, NONE)		\
	X(sigpause, NONE) X(__xpg_sigpause, NONE)					\
	X(sem_wait, NONE) X(sem_timedwait, NONE) X(sem_clockwait, NONE)			\
	X(aio_suspend, NONE) X(aio_suspend64, NONE) X(gai_suspend, NONE)		\
	X(wait, NONE) X(waitpid, NONE) X(wait3, NONE)					\
	X(open64, NONE) X(openat64, NONE) X(creat64, NONE)				\
	X(__open_2, NONE) X(__open64_2, NONE) X(__openat_2, NONE) X(__openat64_2, NONE)	\
	X(fcntl64, NONE) X(lockf, NONE) X(lockf64, NONE) X(tcdrain, NONE)		\
	X(tcsetattr, NONE) X(tcsendbreak, NONE)						\
	X(fallocate64, NONE) X(posix_fallocate, NONE) X(posix_fallocate64, NONE)	\
	X(__read_chk, BYTES) X(pread, BYTES) X(__pread_chk, BYTES)			\
	X(__pread64_chk, BYTES) X(pwrite, NONE)						\
	X(preadv64, VECTOR(INCOMING)) X(preadv64v2, VECTOR(INCOMING))			\
	X(pwritev64, VECTOR(OUTGOING)) X(pwritev64v2, VECTOR(OUTGOING))			\
	X(sendfile64, NONE)								\
	X(eventfd_read, INCOMING(RECORD, b, sizeof(uint64_t))) X(eventfd_write, NONE)	\
	X(recv, BYTES) X(__recv_chk, BYTES) X(__recvfrom_chk, BYTES) X(send, NONE)	\
	X(mq_receive, BYTES) X(mq_send, NONE)

/* For syscall() alone. signals.c has the functions for those that take a mask. */
#define KERNEL_WAITS(X)									\
	X(ppoll, NONE) X(pselect6, NONE)						\
	X(epoll_pwait, EPOLL_EVENTS(b, c)) X(epoll_pwait2, EPOLL_EVENTS(b, c))		\
	X(rt_sigsuspend, NONE) X(rt_sigtimedwait, INCOMING(RECORD, b, sizeof(siginfo_t)))	\
	X(futex, NONE) X(futex_waitv, NONE) X(openat2, NONE) X(io_uring_enter, NONE)	\
	X(io_getevents, INCOMING(RECORD, d, c * sizeof(struct io_event)))		\
	X(io_pgetevents, INCOMING(RECORD, d, c * sizeof(struct io_event)))
/* clang-format on */

/* Weak, since ISO C leaves most of these names to a program, which may link the archive. */
#define WAIT(name, transfer) INTERPOSE(WEAK_EXPORT, name, PARKED(transfer, a, b, c, d, e, f, g))

SYSTEM_WAITS(WAIT)
LIBRARY_WAITS(WAIT)
INTERPOSE(WEAK_EXPORT, ioctl, (before_ioctl(b, c), PARKED(REQUEST, a, b, c, d, e, f, g)))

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

#define CASE(name, its_transfer)         \
	case SYS_##name:                 \
		transfer = its_transfer; \
		break;

__attribute__((used)) long call_by_number(long number, long a, long b, long c, long d, long e,
					  long f)
{
	struct transfer transfer;

	/* NOLINTBEGIN(bugprone-branch-clone): the lists name each call once, for both uses */
	switch (number) {
		SYSTEM_WAITS(CASE)
		KERNEL_WAITS(CASE)
	case SYS_ioctl:
		before_ioctl(b, c);
		transfer = REQUEST;
		break;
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
	return wait_parked(
		&(struct wait){ os_system_call, { number, a, b, c, d, e, f }, transfer });
}

OS_DEFINE_SYSCALL(call_by_number);
