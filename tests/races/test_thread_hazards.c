// SPDX-License-Identifier: MIT
/* Threads are stopped at the worst moments, and notice nothing. */
#include "support/chain.h"
#include "support/child.h"
#include "support/steps.h"

#include <pagegc.h>

#include "base/base.h"

#include <errno.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { SLOTS = 1500, TEXT_SIZE = 24000 };

static void allocate(unsigned int index)
{
	struct chain *chains[16];

	for (unsigned int i = 0; i < ARRAY_SIZE(chains); i++)
		chains[i] = new_chain(index + i);
	for (unsigned int i = 0; i < ARRAY_SIZE(chains); i++)
		check_chain(chains[i], index + i);
}

static void stops_inside_allocation(void)
{
	collect_during(allocate, 3, 50);
}

/* Its slots are the only lasting references to the operands, which are therefore free to move. */
static __thread void *volatile *operands;

static void rotate_pointers(unsigned int index)
{
	uint64_t **array = pgc_new_pointers(SLOTS);

	(void)index;
	for (size_t i = 0; i < SLOTS; i++) {
		uint64_t *number = pgc_new_bytes(sizeof(*number));

		*number = i;
		array[i] = number;
	}
	for (size_t turn = 0; turn < SLOTS; turn++) {
		uint64_t *first = array[0];

		memmove(array, array + 1, (SLOTS - 1) * sizeof(void *));
		array[SLOTS - 1] = first;
	}

	/* Far apart and long, which is when the C library takes to "rep movsb". */
	uint64_t **copy = pgc_new_pointers(SLOTS);

	for (size_t turn = 0; turn < SLOTS; turn++) {
		memcpy(turn % 2 ? array : copy, turn % 2 ? copy : array, SLOTS * sizeof(void *));
		memset(turn % 2 ? copy : array, 0, SLOTS * sizeof(void *));
		PGC_KEEP_ALIVE(NULL);
	}
	for (size_t i = 0; i < SLOTS; i++)
		CHECK(*array[i] == i);
}

static void stops_inside_memmove_of_pointers(void)
{
	collect_during(rotate_pointers, 2, 80);
}

static no_inline void make_operands(char letter)
{
	operands = pgc_new_pointers(3);
	for (int i = 0; i < 3; i++) {
		char *text = pgc_new_bytes(TEXT_SIZE);

		memset(text, letter, TEXT_SIZE - 1);
		operands[i] = text;
	}
}

static no_inline void subtract(char *to, const char *a, const char *b)
{
	for (size_t i = 0; i < TEXT_SIZE; i++)
		to[i] = (char)(2 * a[i] - b[i]);
}

static no_inline size_t count_backwards(const char *a, const char *b)
{
	size_t same = 0;

	for (size_t i = TEXT_SIZE; i-- > 0;)
		same += a[i] == b[i];
	return same;
}

static void compare_and_copy(unsigned int index)
{
	static __thread unsigned int round;

	make_operands((char)('a' + (index + round++) % 26));
	scrub_stack();
	for (int i = 0; i < 40; i++) {
		CHECK(memcmp(operands[0], operands[1], TEXT_SIZE) == 0);
		CHECK(strcmp(operands[1], operands[2]) == 0);
		memmove(operands[2], operands[0], TEXT_SIZE);
		CHECK(strlen(operands[2]) == TEXT_SIZE - 1);
	}
	subtract(operands[0], operands[1], operands[2]);
	CHECK(count_backwards(operands[0], operands[2]) == TEXT_SIZE);
}

static void stops_inside_string_functions_and_loops(void)
{
	collect_during(compare_and_copy, 2, 80);
}

struct turns {
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	unsigned int count;
};

enum { TURNS = 200 };

static void *take_turns(void *player)
{
	void *volatile *holder = ((void **)player)[0];
	unsigned int parity = (uintptr_t)((void **)player)[1];

	for (int i = 0; i < TURNS; i++) {
		struct turns *turns = *holder;

		CHECK(pthread_mutex_lock(&turns->mutex) == 0);
		while (turns->count % 2 != parity)
			CHECK(pthread_cond_wait(&turns->changed, &turns->mutex) == 0);
		if (turns->count++ % 21 == 0)
			(i % 3 ? pgc_collect_young : pgc_collect)();
		CHECK(pthread_cond_broadcast(&turns->changed) == 0);
		CHECK(pthread_mutex_unlock(&turns->mutex) == 0);
	}
	return NULL;
}

static void a_mutex_and_a_condition_in_the_heap(void)
{
	void **holder = pgc_new_pointers(1);
	void *players[2][2] = { { holder, (void *)0 }, { holder, (void *)1 } };

	*holder = pgc_new_bytes(sizeof(struct turns));

	pthread_t first = spawn(take_turns, players[0]), second = spawn(take_turns, players[1]);

	join(first);
	join(second);
	CHECK(((struct turns *)*holder)->count == 2 * TURNS);
}

static int allocate_in_callback(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)object;
	(void)size;
	(void)unused;
	allocate(0);
	return 0;
}

static void use_locked_libc(unsigned int index)
{
	if (index == 0) {
		/* Too large for the thread's cache, so it takes the arena's lock. */
		void *volatile block = malloc(50000);

		free(block);
	} else if (index == 1) {
		FILE *file = fopen("/dev/null", "w");

		CHECK(file && fprintf(file, "%f", 1.0) > 0 && fclose(file) == 0);
	} else {
		dl_iterate_phdr(allocate_in_callback, NULL);
		usleep(50);
	}
}

static void *hold_stdio_locks(void *unused)
{
	flockfile(stdout);
	flockfile(stderr);
	reach_step(1);
	await_step(2);
	funlockfile(stderr);
	funlockfile(stdout);
	return unused;
}

static void stops_under_the_locks_of_malloc_stdio_and_the_loader(void)
{
	pthread_t holder = spawn(hold_stdio_locks, NULL);

	await_step(1);
	collect_during(use_locked_libc, 3, 50);
	reach_step(2);
	join(holder);
}

enum wait_call {
	SIGWAIT,
	SIGWAITINFO,
	SIGTIMEDWAIT,
	SIGNALFD,
	SIGSUSPEND,
	PPOLL,
	PSELECT,
	EPOLL,
	EPOLL2,
	WAIT_CALLS
};

static __thread volatile sig_atomic_t handled;

static void note_signal(int number)
{
	handled = number;
}

/* Returns the signal that ended the wait, or less than 1. */
static int wait_once(enum wait_call call, const sigset_t *all, int signal_file, int epoll)
{
	struct signalfd_siginfo info;
	struct epoll_event event;
	sigset_t others = *all;
	int number;

	sigdelset(&others, SIGUSR1);
	switch (call) {
	case SIGWAIT:
		CHECK(sigwait(all, &number) == 0);
		return number;
	case SIGWAITINFO:
		return sigwaitinfo(all, NULL);
	case SIGTIMEDWAIT:
		return sigtimedwait(all, NULL, &(struct timespec){ .tv_sec = 100 });
	case SIGNALFD:
		CHECK(read(signal_file, &info, sizeof(info)) == sizeof(info));
		return info.ssi_signo;
	case SIGSUSPEND:
		sigsuspend(&others);
		break;
	case PPOLL:
		ppoll(NULL, 0, NULL, &others);
		break;
	case PSELECT:
		pselect(0, NULL, NULL, NULL, NULL, &others);
		break;
	case EPOLL:
		epoll_pwait(epoll, &event, 1, -1, &others);
		break;
	default:
		epoll_pwait2(epoll, &event, 1, NULL, &others);
	}
	return handled;
}

static pthread_barrier_t ready;

static void *wait_for_signal(void *call)
{
	struct chain *chain = new_chain((uintptr_t)call);
	sigset_t all;

	sigfillset(&all);
	CHECK(((uintptr_t)call % 2 ? sigprocmask : pthread_sigmask)(SIG_SETMASK, &all, NULL) == 0);

	int signal_file = signalfd(-1, &all, 0), epoll = epoll_create1(0);

	pthread_barrier_wait(&ready);
	CHECK(wait_once((uintptr_t)call, &all, signal_file, epoll) == SIGUSR1);
	check_chain(chain, (uintptr_t)call);
	return NULL;
}

static void threads_that_block_and_wait_for_all_signals(void)
{
	pthread_t threads[WAIT_CALLS];
	pthread_attr_t attributes;
	sigset_t all;

	signal(SIGUSR1, note_signal);
	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &all);
	pthread_barrier_init(&ready, NULL, WAIT_CALLS + 1);
	for (uintptr_t call = 0; call < WAIT_CALLS; call++)
		CHECK(pthread_create(&threads[call], &attributes, wait_for_signal, (void *)call) ==
		      0);
	pthread_barrier_wait(&ready);
	for (int i = 0; i < 2; i++) {
		usleep(2000);
		collect_and_overwrite();
	}
	for (int call = 0; call < WAIT_CALLS; call++) {
		CHECK(pthread_kill(threads[call], SIGUSR1) == 0);
		join(threads[call]);
	}
}

static int ends[2];

static void *read_into_object(void *unused)
{
	char *text = pgc_new_bytes(6);

	CHECK(read(ends[0], text, 5) == 5 && strcmp(text, "hello") == 0);
	return unused;
}

static void *sleep_and_poll(void *chain)
{
	struct pollfd none = { -1, 0, 0 };

	CHECK(nanosleep(&(struct timespec){ .tv_nsec = 100000 }, NULL) == 0);
	CHECK(poll(&none, 1, 1) == 0 && ((struct chain *)chain)->seed == 7);
	CHECK(!pgc_new_bytes(8) && strstr(pgc_error(), "pgc_blocking"));
	return chain;
}

static void block(unsigned int index)
{
	(void)index;
	check_chain(pgc_blocking(sleep_and_poll, new_chain(7)), 7);
}

static void system_calls_restart_or_are_spared(void)
{
	CHECK(pipe(ends) == 0);

	pthread_t reader = spawn(read_into_object, NULL);

	collect_during(block, 3, 80);
	CHECK(write(ends[1], "hello", 5) == 5);
	join(reader);
}

static char *guarded;

static void unguard(int number)
{
	(void)number;
	handled++;
	mprotect(guarded, 1, PROT_READ | PROT_WRITE);
}

static void fault_and_store(unsigned int index)
{
	static void **old;
	static uint64_t seed;
	sig_atomic_t before = handled;

	(void)index;
	if (old)
		check_chain(*old, seed);
	else
		old = pgc_new_fixed_pointers(1);
	*old = new_chain(++seed);
	mprotect(guarded, 1, PROT_NONE);
	*(volatile char *)guarded = 1;
	CHECK(handled == before + 1);
}

static void the_program_handles_its_own_faults(void)
{
	guarded = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = unguard }, NULL) == 0);
	collect_during(fault_and_store, 1, 40);
}

static void unguard_by_context(int number, siginfo_t *unfilled, void *context)
{
	(void)unfilled;
	CHECK(((ucontext_t *)context)->uc_mcontext.gregs[REG_CR2] == (greg_t)guarded);
	unguard(number);
}

static void fault_with_a_plain_handler(void)
{
	guarded = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(sigaction(SIGSEGV, &(struct sigaction){ .sa_sigaction = unguard_by_context }, NULL) ==
	      0);
	*(volatile char *)guarded = 1;
	CHECK(handled == 1);
}

/* The kernel passes it whatever the flags, and the trampoline of a parked thread reads it. */
static void a_fault_that_is_passed_on_has_its_context(void **state)
{
	(void)state;
	expect_success("collector=serial,barrier=mprotect", fault_with_a_plain_handler);
}

static void *allocate_and_wait(void *unused)
{
	struct chain *chain = new_chain(1);

	reach_step(1);
	await_step(2);
	check_chain(chain, 1);
	return unused;
}

static void a_thread_that_slipped_past_attaches_by_allocating(void)
{
	pthread_t thread = spawn_unseen(allocate_and_wait, NULL);

	await_step(1);
	collect_and_overwrite();
	reach_step(2);
	join(thread);
	collect_and_overwrite();
}

static void *allocate_while_cancelled(void *unused)
{
	pthread_cancel(pthread_self());
	for (int i = 0; i < 100; i++)
		CHECK(pgc_new_bytes(i % 10 ? 30000 : MIB));
	collect_and_overwrite();
	reach_step(1);
	pthread_testcancel();
	return unused;
}

static void cancel_an_allocating_thread(void)
{
	CHECK(join(spawn(allocate_while_cancelled, NULL)) == PTHREAD_CANCELED && has_reached(1));
	collect_and_overwrite();
}

static void no_allocation_or_collection_is_a_cancellation_point(void **state)
{
	(void)state;
	expect_success_in_small_heap("log=/dev/null", cancel_an_allocating_thread);
}

static const char *client;

static void run_client(void)
{
	execl(client, client, BUILD_DIR "/libpagegc.so", NULL);
	CHECK(!"the client starts");
}

static void a_cpp_program_with_either_library(void **state)
{
	(void)state;
	client = BUILD_DIR "/tests/plugins/client_shared";
	if (in_guest())
		expect_success(NULL, run_client);
	else
		expect_success_with_each_in_environment(run_client);
	client = BUILD_DIR "/tests/plugins/client_static";
	expect_success(NULL, run_client);
	setenv("PAGEGC_OPTIONS", "collector=g1", 1);
	expect_success(NULL, run_client);
	unsetenv("PAGEGC_OPTIONS");
}

static void a_program_that_loads_the_library_late(void **state)
{
	(void)state;
	client = BUILD_DIR "/tests/plugins/late";
	expect_success(NULL, run_client);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		HEAP_TEST(stops_inside_allocation),
		HEAP_TEST(stops_inside_memmove_of_pointers),
		HEAP_TEST(stops_inside_string_functions_and_loops),
		HEAP_TEST(a_mutex_and_a_condition_in_the_heap),
		HEAP_TEST(stops_under_the_locks_of_malloc_stdio_and_the_loader),
		HEAP_TEST(threads_that_block_and_wait_for_all_signals),
		HEAP_TEST(system_calls_restart_or_are_spared),
		HEAP_TEST(the_program_handles_its_own_faults),
		cmocka_unit_test(a_fault_that_is_passed_on_has_its_context),
		HEAP_TEST(a_thread_that_slipped_past_attaches_by_allocating),
		cmocka_unit_test(no_allocation_or_collection_is_a_cancellation_point),
		cmocka_unit_test(a_cpp_program_with_either_library),
		cmocka_unit_test(a_program_that_loads_the_library_late),
	};

	return run_suite(tests);
}
