// SPDX-License-Identifier: MIT
/*
 * The keeper is a thread that holds the userfaultfd in a descriptor table of its own. If the last
 * reference went, as when a daemon closes every descriptor, revoked pages would read as zero.
 *
 * It also hears of faults. One on a hole it serves at once, in a pause too. One on a revoked page
 * it lists for `awaited`. The thread that serves a round reads faults as well, so that no waiter
 * depends on the keeper's getting a CPU; for the same reason the list has no lock.
 *
 * It starts in two steps. Creating the thread may wait for other threads' locks, so it touches
 * nothing that the barrier's other calls use. Giving it the descriptor waits only for the keeper.
 */
#include "barrier/uffd.h"
#include "os/spawn.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NO_THREAD and RETIRED are left by compare-and-swap, since any thread may start a keeper. */
enum { NO_THREAD, STARTING, READY, CONNECTING, LISTENING, ASKED, RETIRED, LEAVING };

/* The descriptor's number in the keeper's table. */
enum { KEPT = 0 };

/* Reading at each call of `awaited` would add a third to the time that a round takes. */
enum { READ_EVERY_NS = 5000 };

/* In place of a waiter's page. */
enum { FREE, CLAIMED };

static struct keeper *keeper_of(const pgc_barrier *barrier)
{
	return &uffd_of(barrier)->keeper;
}

static bool replace(struct waiter *waiter, uintptr_t page, uintptr_t with)
{
	return compare_exchange(waiter->page, &page, with, __ATOMIC_SEQ_CST);
}

/* NULL if it is listed already, as after a signal, or finds no room: it then waits its turn. */
static struct waiter *claim_entry(struct keeper *keeper, uintptr_t page, pid_t thread)
{
	size_t limit = READ_ONCE(keeper->waiter_limit);

	for (size_t i = 0; i < limit; i++)
		if (load_acquire(keeper->waiters[i].page) == page &&
		    READ_ONCE(keeper->waiters[i].thread) == thread)
			return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(keeper->waiters); i++) {
		if (!replace(&keeper->waiters[i], FREE, CLAIMED))
			continue;
		while (limit <= i &&
		       !compare_exchange(keeper->waiter_limit, &limit, i + 1, __ATOMIC_SEQ_CST))
			;
		return &keeper->waiters[i];
	}
	return NULL;
}

/* Waking does not depend on the list: the kernel wakes all who wait for a page that arrives. */
static void list_waiter(pgc_barrier *barrier, uintptr_t page, pid_t thread)
{
	struct waiter *waiter = claim_entry(keeper_of(barrier), page, thread);

	if (!waiter)
		return;
	WRITE_ONCE(waiter->thread, thread);
	WRITE_ONCE(waiter->since_ns, os_now_ns());
	store_release(waiter->page, page);
	/* Pairs with keeper_settle: it sees the entry, or we see that the page is back. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (!aside_is_absent(barrier, page))
		replace(waiter, page, FREE);
}

void keeper_settle(pgc_barrier *barrier, struct range range)
{
	struct keeper *keeper = keeper_of(barrier);

	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	for (size_t i = 0; i < READ_ONCE(keeper->waiter_limit); i++) {
		struct waiter *waiter = &keeper->waiters[i];
		uintptr_t page = load_acquire(waiter->page);
		uint64_t since_ns = READ_ONCE(waiter->since_ns);
		pid_t thread = READ_ONCE(waiter->thread);

		if (range_contains(range, page) && replace(waiter, page, FREE))
			barrier_note_wait(barrier, thread, page, os_now_ns() - since_ns);
	}
}

/*
 * The fault may be old news, and its page restored and about to be revoked again. Zeroes must not
 * land there: under the lock, a page that is not absent is either present or truly a hole.
 */
static bool fill_hole(pgc_barrier *barrier, int faults, uintptr_t page)
{
	/* UFFDIO_ZEROPAGE refuses a hole that is write-protected. */
	static char zeroes[OS_PAGE_SIZE] __attribute__((aligned(OS_PAGE_SIZE)));
	struct uffdio_copy copy = { .dst = page, .src = (uintptr_t)zeroes, .len = OS_PAGE_SIZE };
	struct uffdio_range again = { page, OS_PAGE_SIZE };
	struct keeper *keeper = keeper_of(barrier);
	unsigned int tries = 0;

	spin_lock(&keeper->filling);

	bool is_hole = !aside_is_absent(barrier, page);

	if (is_hole && ioctl(faults, UFFDIO_COPY, &copy))
		while (ioctl(faults, UFFDIO_WAKE, &again) && os_wait_for_memory(errno, &tries))
			;
	spin_unlock(&keeper->filling);
	return is_hole;
}

static void read_faults(pgc_barrier *barrier, int faults)
{
	struct uffd_msg messages[16];
	/* Unlike read, it is no cancellation point. */
	ssize_t size = syscall(SYS_read, faults, messages, sizeof(messages));

	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*messages); i++) {
		uintptr_t page = messages[i].arg.pagefault.address;

		if (aside_is_absent(barrier, page) || !fill_hole(barrier, faults, page))
			list_waiter(barrier, page, messages[i].arg.pagefault.feat.ptid);
	}
}

static uintptr_t longest_awaited(const pgc_barrier *barrier)
{
	const struct keeper *keeper = keeper_of(barrier);
	uint64_t earliest = UINT64_MAX;
	uintptr_t found = 0;

	for (size_t i = 0; i < READ_ONCE(keeper->waiter_limit); i++) {
		uintptr_t page = load_acquire(keeper->waiters[i].page);
		uint64_t since_ns = READ_ONCE(keeper->waiters[i].since_ns);

		if (since_ns < earliest && aside_is_absent(barrier, page)) {
			earliest = since_ns;
			found = page;
		}
	}
	return found;
}

uintptr_t uffd_awaited(pgc_barrier *barrier)
{
	const struct descriptor *faults = &barrier->files[FAULTS];
	struct keeper *keeper = keeper_of(barrier);
	uintptr_t page = longest_awaited(barrier);
	uint64_t now = os_now_ns();

	if (page || now - keeper->last_read_ns < READ_EVERY_NS || READ_ONCE(keeper->is_dozing) ||
	    !descriptor_is_ours(faults))
		return page;
	keeper->last_read_ns = now;
	read_faults(barrier, faults->number);
	return longest_awaited(barrier);
}

static void watch_server(pgc_barrier *barrier, pid_t *suspect)
{
	if (!longest_awaited(barrier)) {
		*suspect = 0;
	} else if (barrier_server_is_gone(barrier, suspect)) {
		dup2(open("/proc/self/fd/2", O_WRONLY | O_APPEND | O_NONBLOCK), STDERR_FILENO);
		barrier_abandon_round();
	}
}

/* The next touch of the doorbell then wakes the keeper. */
static bool empty_doorbell(const pgc_barrier *barrier)
{
	return !madvise((void *)uffd_of(barrier)->doorbell.start, OS_PAGE_SIZE,
			MADV_DONTNEED_LOCKED);
}

/*
 * Without a timeout, it must hear of the next waiter itself, or nobody would watch the server. A
 * round is counted before its system calls, so either we see it or its server sees `is_dozing`.
 */
static bool try_to_doze(pgc_barrier *barrier)
{
	struct keeper *keeper = keeper_of(barrier);

	__atomic_store_n(&keeper->is_dozing, true, __ATOMIC_SEQ_CST);
	/* In this order: whoever asks after the last test finds the doorbell empty. */
	return !__atomic_load_n(&barrier->revoked.count, __ATOMIC_SEQ_CST) &&
	       empty_doorbell(barrier) && load_acquire(keeper->state) != ASKED;
}

/* Returns false after a timeout. Unlike poll, select works under an RLIMIT_NOFILE of 0. */
static bool await_fault(bool is_timed)
{
	struct timeval timeout = { .tv_sec = BARRIER_WATCH_MS / 1000 };
	fd_set readable;

	FD_ZERO(&readable);
	FD_SET(KEPT, &readable);

	int ready = select(KEPT + 1, &readable, NULL, NULL, is_timed ? &timeout : NULL);

	/* A seccomp filter may refuse it. */
	if (ready < 0)
		usleep(1000);
	return ready;
}

/* Until it is asked to retire. */
static void listen_for_faults(pgc_barrier *barrier)
{
	struct keeper *keeper = keeper_of(barrier);
	pid_t suspect = 0;

	os_publish(&keeper->state, LISTENING);
	for (bool is_idle = false;;) {
		uint64_t revoked = READ_ONCE(barrier->counters.pages_revoked);

		WRITE_ONCE(keeper->is_dozing, is_idle && try_to_doze(barrier));

		bool has_faults = await_fault(!keeper->is_dozing);

		WRITE_ONCE(keeper->is_dozing, false);
		if (has_faults)
			read_faults(barrier, KEPT);
		else
			watch_server(barrier, &suspect);
		is_idle = !has_faults && revoked == READ_ONCE(barrier->counters.pages_revoked);
		if (load_acquire(keeper->state) != ASKED)
			continue;
		if (!keeper->to_copy)
			return;
		keeper->result = uffd_copy_back(barrier, KEPT, keeper->to_copy);
		os_publish(&keeper->state, LISTENING);
	}
}

/* Nobody listens any more, so whoever faults in the range would wait for ever. */
static void let_go_of(struct range range)
{
	for (unsigned int tries = 0;
	     uffd_unregister(KEPT, range) && os_wait_for_memory(errno, &tries);)
		;
}

/* It must not hold the program's files open. */
static void keep_descriptor(pgc_barrier *barrier)
{
	struct descriptor faults = barrier->files[FAULTS];

	if (close_range(faults.number + 1, ~0U, CLOSE_RANGE_UNSHARE))
		return;

	bool is_kept = descriptor_is_ours(&faults) && dup2(faults.number, KEPT) == KEPT;

	close_range(KEPT + 1, ~0U, 0);
	if (is_kept) {
		listen_for_faults(barrier);
		let_go_of(barrier_range(barrier));
		let_go_of(uffd_of(barrier)->doorbell);
	}
	close(KEPT);
}

static void *keep(void *barrier)
{
	struct keeper *keeper = keeper_of(barrier);

	pthread_setname_np(pthread_self(), "pagegc-keeper");
	os_await_change(&keeper->state, STARTING, OS_FOREVER);
	os_await_change(&keeper->state, READY, OS_FOREVER);
	if (load_acquire(keeper->state) == CONNECTING) {
		keep_descriptor(barrier);
		/* A thread's end calls free, and a pause may be what retired it. */
		os_publish(&keeper->state, RETIRED);
		os_await_change(&keeper->state, RETIRED, OS_FOREVER);
	}
	return NULL;
}

int keeper_ask(pgc_barrier *barrier, struct range *to_copy)
{
	struct keeper *keeper = keeper_of(barrier);

	if (load_acquire(keeper->state) != LISTENING)
		return 0;
	keeper->to_copy = to_copy;
	store_release(keeper->state, ASKED);
	/* A fault is the one way to wake it that needs neither a descriptor nor a signal. */
	while (load_acquire(keeper->state) == ASKED) {
		/* If this fails, the keeper either has emptied it or will look within a second. */
		bool is_empty = empty_doorbell(barrier);

		(void)*(volatile char *)uffd_of(barrier)->doorbell.start;
		os_futex_wait(&keeper->state, ASKED, is_empty ? OS_FOREVER : NS_PER_MS);
	}
	return keeper->result;
}

void keeper_retire(pgc_barrier *barrier)
{
	if (load_acquire(keeper_of(barrier)->state) != LISTENING)
		return;
	/* If a seccomp filter refuses ioctl, only the last close ends our wait at the doorbell. */
	descriptor_close(&barrier->files[FAULTS]);
	keeper_ask(barrier, NULL);
}

static void join_if(struct keeper *keeper, uint32_t state)
{
	if (!compare_exchange(keeper->state, &state, LEAVING, __ATOMIC_ACQ_REL))
		return;
	os_futex_wake_all(&keeper->state);
	os_join(keeper->thread);
	store_release(keeper->state, NO_THREAD);
}

int keeper_start(pgc_barrier *barrier)
{
	struct keeper *keeper = keeper_of(barrier);
	uint32_t state = NO_THREAD;

	join_if(keeper, RETIRED);
	if (!compare_exchange(keeper->state, &state, STARTING, __ATOMIC_ACQ_REL))
		return 0;
	/* Pieces of a mapping merge again only if it had been written to before it was split. */
	os_populate((void *)barrier->memory->origin, OS_PAGE_SIZE);

	int error = os_spawn(&keeper->thread, keep, barrier, OS_SMALL_STACK);

	os_publish(&keeper->state, error ? NO_THREAD : READY);
	errno = error;
	return error ? barrier_refused("pthread_create") : 0;
}

bool keeper_connect(pgc_barrier *barrier)
{
	const struct descriptor *faults = &barrier->files[FAULTS];
	struct keeper *keeper = keeper_of(barrier);

	if (load_acquire(keeper->state) == READY && descriptor_is_ours(faults) &&
	    !uffd_register(faults->number, uffd_of(barrier)->doorbell,
			   UFFDIO_REGISTER_MODE_MISSING)) {
		os_publish(&keeper->state, CONNECTING);
		os_await_change(&keeper->state, CONNECTING, OS_FOREVER);
	}
	return load_acquire(keeper->state) == LISTENING;
}

void keeper_close(pgc_barrier *barrier)
{
	join_if(keeper_of(barrier), READY);
	join_if(keeper_of(barrier), RETIRED);
}
