// SPDX-License-Identifier: MIT
/* What programs do to their process, unaware of the collector; and programs that link otherwise. */
#include "libgc/cases.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

static void *slots[BATCH];
static counter is_over;

static no_inline struct batch *read_batch_into(void **holder)
{
	struct batch *batch = new_batch(.slots = slots);
	int ends[2];

	CHECK(pipe(ends) == 0 && write(ends[1], slots, sizeof(slots)) == sizeof(slots));
	CHECK(read(ends[0], holder, sizeof(slots)) == sizeof(slots));
	explicit_bzero(slots, sizeof(slots));
	return batch;
}

CASE(the_kernel_stores_pointers_into_old_objects)
{
	expect_kept(read_batch_into(old_slots()));
	expect_kept(read_batch_into((void **)make_old(GC_malloc(MIB)) + 100000));
}

static char *guard_page;

static void open_guard_page(int signal, siginfo_t *fault, void *context)
{
	(void)signal, (void)context;
	CHECK(fault->si_addr == guard_page && mprotect(guard_page, 1, PROT_WRITE) == 0);
}

CASE(a_handler_for_faults_sees_only_the_programs_own)
{
	struct sigaction action = { .sa_sigaction = open_guard_page, .sa_flags = SA_SIGINFO };
	void **holder = old_slots();

	guard_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(sigaction(SIGSEGV, &action, NULL) == 0 && sigaction(SIGBUS, &action, NULL) == 0);
	expect_kept(new_batch(.slots = holder));
	*guard_page = 1;
	expect_kept(new_batch(.slots = holder));
}

CASE(a_lone_thread_may_reset_and_block_every_signal)
{
	void **holder = old_slots();
	sigset_t all;

	for (int number = 1; number < SIGRTMIN; number++)
		signal(number, SIG_DFL);
	expect_kept(new_batch(.slots = holder));
	CHECK(sigfillset(&all) == 0 && sigdelset(&all, SIGALRM) == 0);
	CHECK(sigprocmask(SIG_SETMASK, &all, NULL) == 0);
	expect_kept(new_batch(.slots = holder));
}

CASE(a_daemon_may_close_every_descriptor)
{
	void **holder = old_slots();
	int ends[2];

	for (int round = 0; round < 2; round++) {
		closefrom(STDERR_FILENO + 1);
		for (int i = 0; i < 8 * round; i++)
			CHECK(pipe(ends) == 0);
		expect_kept(new_batch(.slots = holder));
	}
	for (int descriptor = STDERR_FILENO + 1; descriptor <= ends[1]; descriptor++)
		CHECK(close(descriptor) == 0);
}

CASE(address_space_may_be_limited)
{
	CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){ 1024 * MIB, 1024 * MIB }) == 0);
	expect_kept(new_batch(.slots = old_slots()));
	CHECK(GC_malloc_atomic(100 * MIB));
}

static no_inline void descend(size_t depth)
{
	char *volatile name = GC_strdup("deep");
	volatile char filler[1000];

	filler[0] = 0;
	if (depth)
		descend(depth - 1);
	else
		expect_kept(new_batch(.slots = slots));
	CHECK(!strcmp(name, "deep") && !filler[0]);
}

CASE(the_main_stack_may_grow_after_the_start)
{
	GC_INIT();
	descend(4000);
}

static void *allocate_until_over(void *unused)
{
	while (!is_over) {
		make_garbage(64 * KIB);
		usleep(100);
	}
	return unused;
}

static void *work_in_child(void *holder)
{
	expect_kept(new_batch(.slots = holder));
	return NULL;
}

/* Each side changes its own heap, and must see nothing of the other's. */
static void check_forks(pid_t (*start_child)(void), bool has_threads)
{
	void **holder = old_slots();

	for (int i = 0; i < 3; i++) {
		struct batch *batch = new_batch(.slots = holder);
		pid_t child = start_child();

		expect_kept(batch);
		if (!child) {
			explicit_bzero(holder, sizeof(slots));
			expect_dropped(batch);
			has_threads ? join_thread(start_thread(work_in_child, holder)) :
				      work_in_child(holder);
			_exit(0);
		}
		wait_for_success(child);
		expect_kept(batch);
	}
}

static void check_forks_beside_a_thread(pid_t (*start_child)(void))
{
	GC_INIT();

	pthread_t thread = start_thread(allocate_until_over, NULL);

	check_forks(start_child, true);
	is_over = true;
	join_thread(thread);
}

CASE(fork_needs_no_request_in_a_lone_thread)
{
	check_forks(fork, false);
}

/* Container tools make processes by the system call, which runs no handlers. */
CASE(fork_may_bypass_the_handlers_in_a_lone_thread, .options = "collector=serial")
{
	check_forks(_Fork, false);
}

static bool is_alone(void)
{
	struct stat tasks;

	return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3;
}

/* As unshare(CLONE_NEWUSER) demands. */
CASE(a_process_starts_with_one_thread)
{
	GC_set_handle_fork(1);
	CHECK(GC_malloc(8) && is_alone());
	expect_kept(new_batch(.slots = old_slots()));

	pid_t child = fork();

	if (!child)
		_exit(!is_alone());
	wait_for_success(child);
}

CASE(fork_is_handled_on_request)
{
	GC_set_handle_fork(1);
	check_forks_beside_a_thread(fork);
}

static pid_t fork_by_hand(void)
{
	GC_atfork_prepare();

	pid_t child = fork();

	if (child) {
		GC_atfork_parent();
	} else {
		GC_atfork_child();
		GC_start_mark_threads();
	}
	return child;
}

CASE(fork_is_handled_by_hand)
{
	GC_set_handle_fork(-1);
	check_forks_beside_a_thread(fork_by_hand);
}

static void allocate_at_exit(void)
{
	expect_kept(new_batch(.slots = slots));
	puts("allocated at exit");
}

CASE(exit_handlers_may_allocate, .prints = "allocated at exit")
{
	CHECK(atexit(allocate_at_exit) == 0);
	GC_INIT();
	start_thread(allocate_until_over, NULL);
	collect_by_allocating();
}

static void become(const char *program)
{
	CHECK(execl(program, program, loaded_library(), NULL) == 0);
}

CASE(programs_may_be_in_cplusplus)
{
	become(BUILD_DIR "/tests/libgc/classes");
}

CASE(programs_in_cplusplus_may_keep_the_global_new)
{
	become(BUILD_DIR "/tests/libgc/classes-tba");
}

CASE(programs_may_load_the_library_late)
{
	become(BUILD_DIR "/tests/libgc/late");
}
