// SPDX-License-Identifier: MIT
/* The forked copy that histograms, paths and dumps read: what it sees, and that nobody sees it. */
#include "support/chain.h"
#include "support/cycles.h"
#include "support/refusal.h"
#include "support/steps.h"

#include "api/dump.h"
#include "api/snapshot.h"
#include "heap/model.h"
#include "inspect/mark.h"
#include "os/copy.h"
#include "os/system_call.h"

#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RING = 500, GARBAGE = 5000, STALE_WORDS = 50 };

struct bead {
	struct bead *next;
	long kind, number;
};

enum { KEPT = 0x5eed, DROPPED };

static const pgc_type *bead_type;
static struct bead *volatile beads;

static struct bead *new_bead(struct bead *next, long kind, long number)
{
	if (!bead_type)
		bead_type = pgc_type_define("bead", sizeof(struct bead), (size_t[]){ 0 }, 1);

	struct bead *bead = pgc_new(bead_type);

	*bead = (struct bead){ next, kind, number };
	return bead;
}

static void add_beads(long count)
{
	for (long i = 0; i < count; i++)
		beads = new_bead(beads, KEPT, i);
}

struct tally {
	long kept, sum, dropped;
};

static void count_bead(uintptr_t object, void *argument)
{
	const struct bead *bead = (void *)object;
	struct tally *tally = argument;

	if (type_table[header_type_index(object_model->header(object))] != bead_type)
		return;
	tally->kept += bead->kind == KEPT;
	tally->sum += bead->kind == KEPT ? bead->number : 0;
	tally->dropped += bead->kind == DROPPED;
}

static int send_value(int fd, const void *value, size_t size)
{
	return os_system_call(SYS_write, fd, (long)value, (long)size, 0, 0, 0) < 0 ? -1 : 0;
}

static int send_tally(int fd, void *unused)
{
	struct tally tally = { 0 };

	(void)unused;
	return graph_each_live(count_bead, &tally) ?: send_value(fd, &tally, sizeof(tally));
}

static void check_beads(long count)
{
	struct tally tally;
	int ends[2];

	CHECK(pipe(ends) == 0 && snapshot_run("Test", send_tally, ends[1], NULL) == 0);
	CHECK(read(ends[0], &tally, sizeof(tally)) == sizeof(tally));
	CHECK(tally.kept == count && tally.sum == count * (count - 1) / 2);
	CHECK(tally.dropped < STALE_WORDS);
	close(ends[0]);
	close(ends[1]);
}

/* Replaces each bead in turn by a new one. The list always has one of each number. */
static void *renew_beads(void *unused)
{
	while (!has_reached(1))
		for (struct bead *bead = beads; bead->next; bead = bead->next) {
			struct bead *old = bead->next;

			for (int i = 0; i < 20; i++)
				new_bead(NULL, DROPPED, 0);
			bead->next = new_bead(old->next, KEPT, old->number);
			__atomic_signal_fence(__ATOMIC_SEQ_CST);
			*old = (struct bead){ NULL, DROPPED, 0 };
		}
	return unused;
}

static int check_list(int fd, void *unused)
{
	uint64_t *live = graph_mark();
	long count = 0;

	(void)fd;
	(void)unused;
	for (const struct bead *bead = beads; live && bead; bead = bead->next)
		count += set_has(live, (uintptr_t)bead) && bead->number == RING - 1 - count;
	return count == RING ? 0 : fail(EINVAL, "%ld beads", count);
}

static void look_while_beads_change(void)
{
	add_beads(RING);

	pthread_t thread = spawn(renew_beads, NULL);

	for (uint32_t looks = 0; looks < 10 || READ_ONCE(heap.collections) < 10; looks++)
		CHECK(snapshot_run("Test", check_list, STDERR_FILENO, NULL) == 0);
	reach_step(1);
	join(thread);
	check_beads(RING);
}

static void sees_one_instant_of_a_busy_program(void **state)
{
	(void)state;
	expect_success_on_each_collector("young-size=1m", look_while_beads_change);
}

static void works_on_each_barrier(void **state)
{
	(void)state;
	expect_success("barrier=mprotect,young-size=1m,verify=1", look_while_beads_change);
	expect_success("barrier=none,young-size=1m", look_while_beads_change);
	expect_success("audit=1,young-size=1m", look_while_beads_change);
	if (in_guest()) {
		expect_success("barrier=kmod-wp,young-size=1m", look_while_beads_change);
		expect_success("barrier=softdirty,young-size=1m", look_while_beads_change);
	}
}

static void *make_old_garbage(void *unused)
{
	void **array = pgc_new_pointers(GARBAGE);

	beads = NULL;
	for (size_t i = 0; i < GARBAGE; i++) {
		array[i] = new_bead(NULL, DROPPED, 0);
		if (i % (GARBAGE / RING) == 0)
			beads = new_bead(beads, KEPT, (long)(i / (GARBAGE / RING)));
	}
	pgc_collect();
	PGC_KEEP_ALIVE(array);
	return unused;
}

static void look_at_each_step(void)
{
	unsigned int steps = 0;

	for (enum step step = STEP_CLEAR_MARKS; step < STEP_YOUNG_MARK; step++) {
		if (!collector->plan->steps[step].name)
			continue;
		/* A cycle may skip it. The next one then makes new garbage dead. */
		if (!cycle_step())
			join(spawn(make_old_garbage, NULL));
		cycle_hold_at(step);
		(cycle_step() ? cycle_complete : pgc_collect_concurrently)();
		steps += cycle_step() == step;
		check_beads(RING);
	}
	CHECK(steps > 2);
}

static void sees_the_same_at_each_step_of_a_cycle(void **state)
{
	static const char *const collectors[] = { "sticky", "cms", "g1", "z" };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(collectors); i++)
		run_with_cycles(collectors[i], "verify=1,concurrent-young=always",
				look_at_each_step);
}

static void look_at_wide_array(void)
{
	enum { COUNT = MARK_STACK_SLOTS + 1000 };
	struct bead **array = pgc_new_pointers(COUNT);

	for (long i = 0; i < COUNT; i++)
		array[i] = new_bead(new_bead(NULL, KEPT, 2 * i), KEPT, 2 * i + 1);
	check_beads(2L * COUNT);
	PGC_KEEP_ALIVE(array);
}

static void marks_more_than_its_stack_holds(void **state)
{
	(void)state;
	expect_success("", look_at_wide_array);
}

static char *volatile stray;

static int check_stray(int fd, void *unused)
{
	uint64_t *live = graph_mark();

	(void)fd;
	(void)unused;
	return live && !set_has(live, (uintptr_t)stray) ? 0 : fail(EINVAL, "it counts");
}

/* The thread's next cells are claimed already, and are no objects yet. */
static void look_past_newest_object(void)
{
	stray = (char *)pgc_new_bytes(40) + 3 * 48L;
	CHECK(snapshot_run("Test", check_stray, STDERR_FILENO, NULL) == 0);
}

static void a_stray_word_makes_no_object(void **state)
{
	(void)state;
	expect_success_on_each_collector("", look_past_newest_object);
}

static volatile int handler_calls, generation;
static int from_copy[2];

static void note_fork(void)
{
	handler_calls++;
}

static void note_signal(int number)
{
	handler_calls += number;
}

/* Sends its id and waits for a SIGUSR1. It fails if it then sees what the program did meanwhile. */
static int linger(int fd, void *unused)
{
	pid_t self = getpid();
	uint64_t awaited = 1 << (SIGUSR1 - 1);

	(void)unused;
	send_value(fd, &self, sizeof(self));
	os_system_call(SYS_rt_sigtimedwait, (long)&awaited, 0, 0, sizeof(awaited), 0, 0);
	return generation || handler_calls ? fail(EINVAL, "it has changed") : 0;
}

static void *run_lingering(void *unused)
{
	(void)unused;
	return (void *)(long)(snapshot_run("Test", linger, from_copy[1], NULL) ? errno : 0);
}

static pid_t start_lingering(pthread_t *thread)
{
	pid_t copy;

	*thread = spawn(run_lingering, NULL);
	CHECK(read(from_copy[0], &copy, sizeof(copy)) == sizeof(copy));
	return copy;
}

static long oom_adjustment(pid_t process)
{
	char path[64], text[16] = "";

	snprintf(path, sizeof(path), "/proc/%d/oom_score_adj", process);
	CHECK(read(open(path, O_RDONLY), text, sizeof(text) - 1) > 0);
	return strtol(text, NULL, 10);
}

static void go_on_beside_copy(void)
{
	long adjustment = oom_adjustment(getpid());
	int own[2];
	pthread_t thread;

	pthread_atfork(note_fork, note_fork, note_fork);
	signal(SIGCHLD, note_signal);
	CHECK(pipe2(own, O_NONBLOCK) == 0 && pipe(from_copy) == 0);

	pid_t copy = start_lingering(&thread);

	generation++;
	collect_and_overwrite();
	close(own[1]);
	CHECK(read(own[0], &(char){ 0 }, 1) == 0);
	CHECK(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
	CHECK(oom_adjustment(copy) == 1000 && oom_adjustment(getpid()) == adjustment);
	CHECK(getpgid(copy) != getpgid(0));
	kill(copy, SIGUSR1);
	CHECK(!join(thread) && !handler_calls);
	CHECK(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
}

static void the_program_does_not_notice_it(void **state)
{
	(void)state;
	expect_success("", go_on_beside_copy);
}

static void die_beside_copy(void)
{
	pthread_t thread;
	pid_t copy;
	int status;

	CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 && pipe(from_copy) == 0);

	pid_t service = fork();

	if (!service) {
		CHECK(pgc_init("") == 0);
		run_lingering(&thread);
		_exit(1);
	}
	CHECK(read(from_copy[0], &copy, sizeof(copy)) == sizeof(copy));
	kill(service, SIGKILL);
	CHECK(waitpid(service, NULL, 0) == service && waitpid(copy, &status, __WALL) == copy);
	CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

static int crash(int fd, void *nowhere)
{
	return *(volatile int *)nowhere = fd;
}

static int refuse(int fd, void *unused)
{
	(void)unused;
	return fail(EDOM, "descriptor %d", fd);
}

static void survive_failures(void)
{
	pthread_t thread;

	add_beads(RING);
	signal(SIGSEGV, _exit);
	CHECK_FAILS(snapshot_run("Test", crash, 2, NULL), EIO, "Segmentation fault");
	CHECK_FAILS(snapshot_run("Test", refuse, 2, NULL), EDOM, "descriptor 2");
	CHECK(pipe(from_copy) == 0);
	kill(start_lingering(&thread), SIGKILL);
	CHECK(join(thread) == (void *)ENOMEM);
	start_lingering(&thread);
	close(from_copy[0]);
	CHECK(join(thread) == (void *)EPIPE);
	check_beads(RING);
	drop_privilege();
	CHECK(setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0, 0 }) == 0);
	CHECK_FAILS(snapshot_run("Test", refuse, 2, NULL), EAGAIN, "number of processes");
	refuse_system_call(SYS_clone);
	CHECK_FAILS(snapshot_run("Test", refuse, 2, NULL), EPERM, "cannot fork");
	collect_and_overwrite();
	CHECK(beads->next->number == RING - 2);
}

static void failures_do_no_harm(void **state)
{
	(void)state;
	expect_success("", survive_failures);
}

static int take_lock(void *mutex)
{
	return pthread_mutex_lock(mutex);
}

static void a_stuck_copy_is_ended(void)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	struct os_copy copy = { take_lock, &mutex, STDERR_FILENO, .patience_ns = 50 * NS_PER_MS };

	CHECK(take_lock(&mutex) == 0 && os_copy_start(&copy) == 0);
	CHECK_FAILS(os_copy_finish(&copy), EDEADLK, "stuck");
}

static void *run_out_of_memory(void *unused)
{
	await_step(1);
	dump_on_oom();
	return unused;
}

static int run_out_of_memory_in_loader(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)object, (void)size, (void)unused;
	reach_step(1);
	/* For the other thread to come first. */
	sleep_ms(50);
	dump_on_oom();
	return 1;
}

static void a_dump_outwaits_a_failure_in_the_loader(void)
{
	char directory[] = "/tmp/pagegc-dump-XXXXXX", text[80];

	CHECK(mkdtemp(directory));
	snprintf(text, sizeof(text), "dump-on-oom=%s/dump", directory);
	CHECK(pgc_init(text) == 0);

	pthread_t thread = spawn(run_out_of_memory, NULL);

	dl_iterate_phdr(run_out_of_memory_in_loader, NULL);
	join(thread);
	CHECK(unlink(strchr(text, '/')) == 0 && rmdir(directory) == 0);
}

int main(void)
{
	const struct CMUnitTest cases[] = {
		cmocka_unit_test(sees_one_instant_of_a_busy_program),
		cmocka_unit_test(works_on_each_barrier),
		cmocka_unit_test(sees_the_same_at_each_step_of_a_cycle),
		cmocka_unit_test(marks_more_than_its_stack_holds),
		cmocka_unit_test(a_stray_word_makes_no_object),
		cmocka_unit_test(the_program_does_not_notice_it),
		CHILD_TEST(die_beside_copy),
		cmocka_unit_test(failures_do_no_harm),
		CHILD_TEST(a_stuck_copy_is_ended),
		CHILD_TEST(a_dump_outwaits_a_failure_in_the_loader),
	};

	return run_suite(cases);
}
