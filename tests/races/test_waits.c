// SPDX-License-Identifier: MIT
/* A thread is parked in the C library's waits, and on no way out does it run during a pause. */
#include "support/bystanders.h"
#include "support/child.h"
#include "support/marks.h"
#include "support/steps.h"

#include <pagegc/roots.h>

#include "heap/cards.h"
#include "heap/heap.h"
#include "os/os.h"
#include "thread/mutator.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static struct mutator *waiter;
static int ends[2];

static bool is_running(void)
{
	enum mutator_state state = READ_ONCE(this_mutator.state);

	return (state == MUTATOR_RUNNING || state == MUTATOR_ASKED) && !this_mutator.context;
}

static pthread_t spawn_until_parked(void *(*start)(void *), void *argument)
{
	waiter = NULL;

	pthread_t thread = spawn(start, argument);

	while (!load_acquire(waiter) || READ_ONCE(waiter->state) != MUTATOR_PARKED)
		sched_yield();
	return thread;
}

static void *read_a_byte(void *unused)
{
	store_release(waiter, &this_mutator);
	CHECK(read(ends[0], &(char){ 0 }, 1) == 1 && is_running());
	advance(NULL);
	return unused;
}

static void end_the_wait(void)
{
	CHECK(write(ends[1], "", 1) == 1);
	sleep_ms(20);
	CHECK(READ_ONCE(progress) == 0 && !waiter->context->interrupted);
}

static void a_wait_that_ends_in_a_pause_returns_after_it(void)
{
	marks_init();
	CHECK(pipe(ends) == 0);

	pthread_t thread = spawn_until_parked(read_a_byte, NULL);

	while_stopped(end_the_wait);
	join(thread);
	CHECK(progress == 1);
}

static void check_running(void *unused)
{
	(void)unused;
	CHECK(is_running());
	advance(NULL);
}

static void *wait_again_and_again(void *unused)
{
	pthread_cleanup_push(check_running, NULL);
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	for (store_release(waiter, &this_mutator);;)
		close(-1);
	pthread_cleanup_pop(false);
	return unused;
}

static void cancellation_at_any_instruction_unparks(void)
{
	unsigned long rounds = in_guest() ? 20 : 200;

	marks_init();
	for (unsigned long i = 0; i < rounds; i++) {
		pthread_t thread = spawn_until_parked(wait_again_and_again, NULL);

		CHECK(pthread_cancel(thread) == 0 && join(thread) == PTHREAD_CANCELED);
	}
	CHECK(progress == rounds);
}

/* NOLINTBEGIN(bugprone-signal-handler): its list of safe calls is too short */
static void wait_in_handler(int number)
{
	int saved_errno = errno;

	(void)number;
	CHECK(is_running() && !this_mutator.blocking);
	close(-1);
	CHECK(is_running());
	advance(NULL);
	errno = saved_errno;
}

static void *close_nothing(void *unused)
{
	CHECK(close(-1) == -1 && errno == EBADF);
	return unused;
}

static void *park_without_rest(void *unused)
{
	while (!has_reached(END)) {
		close_nothing(NULL);
		pgc_blocking(close_nothing, NULL);
		CHECK(is_running() && !this_mutator.blocking);
	}
	return unused;
}

static void expect_standstill(void)
{
	unsigned long before = READ_ONCE(progress);

	for_each_mutator(mutator)
		CHECK(mutator->context);
	sched_yield();
	CHECK(READ_ONCE(progress) == before);
}

static void *note_region(void *unused)
{
	store_release(waiter, &this_mutator);
	CHECK(pause() == -1 && this_mutator.blocking && !is_running());
	return unused;
}

static void *pause_in_region(void *unused)
{
	return pgc_blocking(note_region, unused);
}

static void a_handler_leaves_a_blocking_region(void)
{
	marks_init();
	signal(SIGUSR1, wait_in_handler);

	pthread_t thread = spawn_until_parked(pause_in_region, NULL);

	/* The first may come before the call. */
	while (pthread_tryjoin_np(thread, NULL) == EBUSY) {
		pthread_kill(thread, SIGUSR1);
		sleep_ms(1);
	}
	CHECK(progress);
}

static void wait_in_nested_handler(int number)
{
	int saved_errno = errno;

	(void)number;
	close(-1);
	CHECK(is_running());
	advance(NULL);
	errno = saved_errno;
}

/* NOLINTEND(bugprone-signal-handler) */

static void handlers_at_any_instruction_stand_still_in_pauses(void)
{
	marks_init();
	signal(SIGUSR1, wait_in_nested_handler);
	signal(SIGUSR2, wait_in_nested_handler);

	pthread_t thread = spawn(park_without_rest, NULL);

	for (uint64_t end = os_now_ns() + 300 * NS_PER_MS; os_now_ns() < end || !progress;) {
		CHECK(pthread_kill(thread, SIGUSR1) == 0 && pthread_kill(thread, SIGUSR2) == 0);
		while_stopped(expect_standstill);
	}
	reach_step(END);
	join(thread);
}

static void ignore(int number)
{
	(void)number;
}

static void a_child_of_vfork_leaves_its_parent_alone(void)
{
	struct sigaction action;
	int status;

	marks_init();
	signal(SIGUSR1, wait_in_handler);

	/* NOLINTBEGIN(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork): programs do this */
	pid_t child = vfork();

	if (!child) {
		signal(SIGUSR1, ignore);
		signal(SIGPWR, ignore);
		setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 10000 }, NULL);
		pause();
		_exit(0);
	}
	/* NOLINTEND(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork) */
	CHECK(is_running());
	CHECK(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGALRM);
	CHECK(sigaction(SIGUSR1, NULL, &action) == 0 && action.sa_handler == wait_in_handler);
	CHECK(sigaction(SIGPWR, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
	CHECK(pipe(ends) == 0);
	spawn_until_parked(read_a_byte, NULL);
}

static void fork_twice_by_vfork(void)
{
	/* NOLINTBEGIN(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork) */
	pid_t child = vfork();

	if (!child) {
		if (!vfork())
			_exit(0);
		_exit(0);
	}
	/* NOLINTEND(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork) */
	await_child(child);
}

static void run_and_end(void)
{
	CHECK(is_running());
	_exit(0);
}

static void divert(int number, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	(void)number;
	(void)info;
	registers[REG_RSP] = (greg_t)align_down(registers[REG_RSP] - 256, 16) - 8;
	registers[REG_RIP] = (greg_t)run_and_end;
}

static void signal_a_waiter(void)
{
	CHECK(pipe(ends) == 0 && pthread_kill(spawn_until_parked(read_a_byte, NULL), SIGUSR1) == 0);
	for (;;)
		pause();
}

static void a_handler_sends_its_thread_elsewhere(void)
{
	marks_init();
	sigaction(SIGUSR1, &(struct sigaction){ .sa_sigaction = divert, .sa_flags = SA_SIGINFO },
		  NULL);
	signal_a_waiter();
}

static void a_handler_that_is_set_after_a_double_vfork(void)
{
	marks_init();
	fork_twice_by_vfork();
	signal(SIGUSR1, (void *)run_and_end);
	signal_a_waiter();
}

static void a_handler_that_is_set_by_the_system_call(void)
{
	void *action[4];

	marks_init();
	signal(SIGUSR1, ignore);
	CHECK(syscall(SYS_rt_sigaction, SIGUSR1, NULL, action, 8) == 0 && action[0] == ignore);
	action[0] = run_and_end;
	CHECK(syscall(SYS_rt_sigaction, SIGUSR1, action, NULL, 8) == 0);
	signal_a_waiter();
}

static int sleep_in_clone(void *unused)
{
	(void)unused;
	advance(NULL);
	return usleep(100000);
}

static void a_clone_that_shares_thread_locals_parks_nobody(void)
{
	static char stack[64 * KIB] __attribute__((aligned(16)));

	marks_init();

	pid_t child = clone(sleep_in_clone, stack + sizeof(stack), CLONE_VM | SIGCHLD, NULL);

	while (!READ_ONCE(progress))
		sched_yield();
	for (uint64_t end = os_now_ns() + 20 * NS_PER_MS; os_now_ns() < end;)
		CHECK(is_running());
	await_child(child);
}

static void *await_event(void *unused)
{
	struct epoll_event event = { .events = EPOLLIN };
	int epoll = epoll_create1(0);

	CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event) == 0);
	store_release(waiter, &this_mutator);
	CHECK(epoll_wait(epoll, &event, 1, -1) == 1);
	return unused;
}

/* The kernel aims them at the main thread. */
static void send_ignored_signals(void)
{
	CHECK(kill(getpid(), SIGCHLD) == 0 && kill(getpid(), SIGHUP) == 0);
	sleep_ms(10);
}

static void *send_them_in_a_pause(void *unused)
{
	while_stopped(send_ignored_signals);
	reach_step(1);
	return unused;
}

static void ignored_signals_end_no_wait(void)
{
	marks_init();
	signal(SIGHUP, SIG_IGN);
	CHECK(pipe(ends) == 0);

	pthread_t thread = spawn_until_parked(await_event, NULL);

	sleep_ms(10);
	while_stopped(send_ignored_signals);
	for (spawn(send_them_in_a_pause, NULL); !has_reached(1);)
		;
	CHECK(write(ends[1], "", 1) == 1);
	join(thread);
}

static void with_info(int number, siginfo_t *info, void *context)
{
	CHECK(info->si_signo == number && info->si_int == 7 && context);
	advance(NULL);
}

static void each_way_to_set_a_handler_gives_it_back(void)
{
	struct sigaction action = { .sa_sigaction = with_info, .sa_flags = SA_SIGINFO }, former;

	marks_init();
	CHECK(signal(SIGUSR1, ignore) == SIG_DFL && ssignal(SIGUSR1, wait_in_handler) == ignore);
	CHECK(sysv_signal(SIGUSR1, wait_in_nested_handler) == wait_in_handler);
	CHECK(raise(SIGUSR1) == 0 && progress == 1 && signal(SIGUSR1, ignore) == SIG_DFL);
	CHECK(sigaction(SIGUSR1, &action, &former) == 0 && former.sa_handler == ignore);
	CHECK(sigqueue(getpid(), SIGUSR1, (union sigval){ 7 }) == 0 && progress == 2);
	CHECK(sigaction(SIGUSR1, NULL, &former) == 0 && former.sa_sigaction == with_info);
	CHECK(signal(SIGKILL, ignore) == SIG_ERR && signal(NSIG, ignore) == SIG_ERR);
	CHECK(signal(-1, ignore) == SIG_ERR && errno == EINVAL);
}

/* A pointer that arrives during a pause */

enum { BY_READ, BY_READV, BY_RECVMSG, BY_RECVMMSG, RECEIVING_CALLS };

static void *volatile *inbox;
static void *parcel;

static void *receive_parcel(void *call)
{
	struct iovec slot = { (void *)inbox, sizeof(*inbox) };
	struct mmsghdr message = { .msg_hdr = { .msg_iov = &slot, .msg_iovlen = 1 } };

	store_release(waiter, &this_mutator);
	if (call == (void *)BY_READ)
		CHECK(read(ends[0], slot.iov_base, slot.iov_len) > 0);
	else if (call == (void *)BY_READV)
		CHECK(readv(ends[0], &slot, 1) > 0);
	else if (call == (void *)BY_RECVMSG)
		CHECK(recvmsg(ends[0], &message.msg_hdr, 0) > 0);
	else
		CHECK(recvmmsg(ends[0], &message, 1, 0, NULL) > 0);
	return NULL;
}

static void send_parcel(pgc_scan *scan, void *unused)
{
	(void)scan;
	(void)unused;
	if (!*inbox)
		CHECK(write(ends[1], &parcel, sizeof(parcel)) > 0);
	while (*inbox != parcel)
		sched_yield();
}

static void the_barrier_sees_what_was_received_in_a_pause(void)
{
	uint64_t *reported = os_map(card_of(heap.memory->whole.end) / 8);

	CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
	parcel = pgc_new_bytes(8);
	for (uintptr_t call = 0; call < RECEIVING_CALLS; call++) {
		inbox = pgc_new_pointers(MIB);
		pgc_collect();
		*inbox = NULL;

		pthread_t thread = spawn_until_parked(receive_parcel, (void *)call);

		CHECK(pgc_scanner_add(send_parcel, NULL) == 0);
		pgc_collect_young();
		CHECK(pgc_scanner_remove(send_parcel, NULL) == 0);
		join(thread);
		CHECK(pgc_barrier_harvest(heap.barrier, reported, 0) == 0);
		CHECK(bitmap_test(reported, card_of((uintptr_t)inbox)));
	}
}

static void a_pointer_that_arrives_in_a_pause_has_a_card(void **state)
{
	(void)state;
	expect_success("heap-max=256m", the_barrier_sees_what_was_received_in_a_pause);
	expect_success("heap-max=256m,collector=g1", the_barrier_sees_what_was_received_in_a_pause);
}

static void *fill_inbox(void *unused)
{
	inbox = pgc_new_pointers(1);
	CHECK(pgc_new_bytes(20000));
	*inbox = pgc_new_bytes(8);
	parcel = (void *)~(uintptr_t)*inbox;
	return unused;
}

static void *receive_nothing(void *unused)
{
	store_release(waiter, &this_mutator);
	CHECK(read(ends[0], (void *)inbox, sizeof(*inbox)) == 0);
	return unused;
}

/* If it moved, the update of its slot could overwrite what the kernel had just stored there. */
static void what_a_receiving_slot_holds_stays(void)
{
	CHECK(pipe(ends) == 0);
	join(spawn(fill_inbox, NULL));

	pthread_t thread = spawn_until_parked(receive_nothing, NULL);

	pgc_collect_young();
	CHECK((uintptr_t)*inbox == ~(uintptr_t)READ_ONCE(parcel));
	close(ends[1]);
	join(thread);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CHILD_TEST(a_wait_that_ends_in_a_pause_returns_after_it),
		CHILD_TEST(cancellation_at_any_instruction_unparks),
		CHILD_TEST(a_handler_leaves_a_blocking_region),
		CHILD_TEST(handlers_at_any_instruction_stand_still_in_pauses),
		CHILD_TEST(a_child_of_vfork_leaves_its_parent_alone),
		CHILD_TEST(a_handler_sends_its_thread_elsewhere),
		CHILD_TEST(a_handler_that_is_set_after_a_double_vfork),
		CHILD_TEST(a_handler_that_is_set_by_the_system_call),
		CHILD_TEST(a_clone_that_shares_thread_locals_parks_nobody),
		CHILD_TEST(ignored_signals_end_no_wait),
		CHILD_TEST(each_way_to_set_a_handler_gives_it_back),
		HEAP_TEST(what_a_receiving_slot_holds_stays),
		cmocka_unit_test(a_pointer_that_arrives_in_a_pause_has_a_card),
	};

	return run_suite(tests);
}
