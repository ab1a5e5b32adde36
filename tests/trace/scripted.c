// SPDX-License-Identifier: MIT
/* A collector without a heap: its arguments say which events it reports. */
#include "base/options.h"
#include "event/event.h"
#include "os/os.h"

#include <err.h>
#include <pagegc/barrier.h>
#include <pagegc/request.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NAP_MS = 20, PAGES_TOUCHED = 300 };

static const struct heap_usage before = { .used = 48 * MIB, .capacity = 64 * MIB };
static const struct heap_usage after = { .used = 12 * MIB, .capacity = 64 * MIB };
static char **script;

static void nap(unsigned int ms)
{
	usleep(ms * 1000);
}

static void stop_world(const char *name, const char *cause, pid_t last_thread)
{
	event_pause_begin(PAUSE_YOUNG, name, cause);
	event_world_stopped(last_thread, &before);
}

static void resume_world(void)
{
	event_resuming(&after);
	event_pause_end();
}

static void pauses(void)
{
	for (long left = strtol(*script++, NULL, 10); left; left--) {
		stop_world("Pause Young", "Allocation Failure", 0);
		resume_world();
	}
}

static void long_pause(void)
{
	stop_world("Pause Full", "Long", 0);
	nap(strtol(*script++, NULL, 10));
	resume_world();
}

/* Says its id, and waits for a line or the end of its input. */
static void await(void)
{
	printf("waiting %d\n", getpid());
	fflush(stdout);
	getchar();
}

static pid_t laggard_id;
static sem_t laggard_started, work_offered;

static void *laggard(void *unused)
{
	prctl(PR_SET_NAME, "laggard");
	laggard_id = gettid();
	sem_post(&laggard_started);
	sem_wait(&work_offered);
	event_worker_begin();

	size_t page = getpagesize();
	char *memory = mmap(NULL, PAGES_TOUCHED * page, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(memory, PAGES_TOUCHED * page, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < PAGES_TOUCHED; i++)
		memory[i * page] = 1;
	nap(NAP_MS);
	event_worker_end();
	return unused;
}

/* A slow stop, nested phases, and a worker that faults and sleeps. */
static void eventful_pause(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, laggard, NULL);
	sem_wait(&laggard_started);
	event_pause_begin(PAUSE_FULL, "Pause Full", "Eventful");
	nap(NAP_MS);
	event_world_stopped(laggard_id, &before);
	event_phase_begin("Mark");
	event_phase_begin("Roots");
	event_phase_end();
	event_phase_begin("Drain");
	nap(NAP_MS);
	event_phase_end();
	event_phase_end();
	event_phase_begin("Compact");
	event_phase_end();
	event_resuming(&after);
	event_pause_end();

	stop_world("Pause Full", "Worker", 0);
	sem_post(&work_offered);
	pthread_join(thread, NULL);
	resume_world();
}

static void *spin(void *done)
{
	while (!READ_ONCE(*(bool *)done))
		continue;
	return NULL;
}

/* Computes, on a CPU that it has to share. */
static void crowd(void)
{
	struct timespec start, now;
	bool done = false;
	pthread_t rival;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	pthread_create(&rival, NULL, spin, &done);
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	do
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < 60);
	WRITE_ONCE(done, true);
	pthread_join(rival, NULL);
}

static void crowded_pause(void)
{
	stop_world("Pause Full", "Crowded", 0);
	crowd();
	resume_world();
}

static void overgrown_pause(void)
{
	stop_world("Pause Full", "Overgrown", 0);
	for (int i = 0; i < 10; i++)
		event_phase_begin("Deep");
	for (int i = 0; i < 10; i++)
		event_phase_end();
	for (int i = 0; i < 100; i++) {
		event_phase_begin("Wide");
		event_phase_end();
	}
	resume_world();
}

static void *end_wait_of_main_thread(void *unused)
{
	event_barrier_waited(getpid(), &before, NAP_MS * NS_PER_MS);
	return unused;
}

/* In words that no collector uses. */
static void concurrent_cycle(void)
{
	pthread_t server;

	event_cycle_begin("Lunar Cycle");
	event_concurrent_begin("Concurrent Waxing");
	event_stall_begin();
	nap(NAP_MS);
	event_stall_end();
	event_concurrent_end();
	event_pause_begin(PAUSE_OF_CONCURRENT_CYCLE, "Pause Eclipse", NULL);
	event_world_stopped(0, &before);
	resume_world();
	event_concurrent_begin("Concurrent Waning");
	nap(NAP_MS);
	pthread_create(&server, NULL, end_wait_of_main_thread, NULL);
	pthread_join(server, NULL);
	event_concurrent_end();
	event_cycle_end();
}

/* The next word names the process, its pause, the cause, a phase and a cycle. */
static void named(void)
{
	const char *name = *script++;

	prctl(PR_SET_NAME, name);
	event_cycle_begin(name);
	stop_world(name, name, gettid());
	event_phase_begin(name);
	event_phase_end();
	resume_world();
	event_cycle_end();
}

static void enter_pause(void)
{
	stop_world("Pause Full", "Unending", 0);
	event_phase_begin("Compact");
}

static void leave_pause(void)
{
	event_phase_end();
	resume_world();
}

static void begin_request(void)
{
	pgc_request_begin(*script++);
}

/* Its name lies across two pages of a file, neither of which has been touched. */
static void begin_cold_request(void)
{
	const char *name = *script++;
	int file = memfd_create("name", 0);
	ssize_t written = pwrite(file, name, strlen(name) + 1, OS_PAGE_SIZE - 2);
	char *pages = mmap(NULL, 2 * OS_PAGE_SIZE, PROT_READ, MAP_SHARED, file, 0);

	/* Two mappings, or the first fault would map both pages. */
	madvise(pages, OS_PAGE_SIZE, MADV_RANDOM);
	ASSERT(written > 0);
	pgc_request_begin(pages + OS_PAGE_SIZE - 2);
}

static void begin_unnamed_request(void)
{
	pgc_request_begin(NULL);
}

static void *leave_request_open(void *unused)
{
	pgc_request_begin("forsaken");
	return unused;
}

static void forsake_request(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, leave_request_open, NULL);
	pthread_join(thread, NULL);
}

static void *restore_late(void *barrier)
{
	void *page;

	while (!(page = pgc_barrier_awaited(barrier)))
		nap(1);
	nap(NAP_MS);
	pgc_barrier_restore(barrier, page, OS_PAGE_SIZE);
	return NULL;
}

/* A request that reads a page which the barrier of the next word has revoked. */
static void read_revoked_page(void)
{
	void *page = os_map(OS_PAGE_SIZE);
	pgc_barrier *barrier = pgc_barrier_open(*script++, page, OS_PAGE_SIZE);
	pthread_t server;

	if (!barrier || pgc_barrier_track(barrier, page, OS_PAGE_SIZE) ||
	    pgc_barrier_trap_reads(barrier))
		errx(1, "%s", last_failure());
	*(volatile char *)page = 1;
	pgc_barrier_expect_revocation(barrier, page, OS_PAGE_SIZE);
	if (pgc_barrier_revoke(barrier, &page, 1) != 1)
		errx(1, "the page was not revoked");
	event_heap_range((struct range){ (uintptr_t)page, (uintptr_t)page + OS_PAGE_SIZE });
	pthread_create(&server, NULL, restore_late, barrier);
	pgc_request_begin("revoked");
	(void)*(volatile char *)page;
	pgc_request_end();
	pthread_join(server, NULL);
}

static void take_nap(void)
{
	nap(NAP_MS);
}

static void crash(void)
{
	raise(SIGKILL);
}

static void quit(void)
{
	_exit(strtol(*script, NULL, 10));
}

/* The child runs the rest of the script, and then the parent does. */
static void split(void)
{
	if (fork())
		wait(NULL);
	else
		event_fork_child();
}

static void replace(void)
{
	execv(*script, script);
	abort();
}

static void *run_script(void *unused);

static void hand_over(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, run_script, NULL);
	pthread_exit(NULL);
}

static void *run_script(void *unused)
{
	static const struct {
		const char *word;
		void (*run)(void);
	} steps[] = {
		{ "pauses", pauses },
		{ "long", long_pause },
		{ "wait", await },
		{ "eventful", eventful_pause },
		{ "crowded", crowded_pause },
		{ "overgrown", overgrown_pause },
		{ "cycle", concurrent_cycle },
		{ "named", named },
		{ "enter", enter_pause },
		{ "leave", leave_pause },
		{ "begin", begin_request },
		{ "begin-cold", begin_cold_request },
		{ "begin-unnamed", begin_unnamed_request },
		{ "end", pgc_request_end },
		{ "forsake", forsake_request },
		{ "stall", event_stall_begin },
		{ "may-stall", event_stall_may_begin },
		{ "go-on", event_stall_end },
		{ "revoked", read_revoked_page },
		{ "nap", take_nap },
		{ "crowd", crowd },
		{ "crash", crash },
		{ "quit", quit },
		{ "fork", split },
		{ "exec", replace },
		{ "hand-over", hand_over },
	};

	(void)unused;
	while (*script) {
		const char *word = *script++;
		size_t step = 0;

		while (strcmp(steps[step].word, word) != 0)
			if (++step == ARRAY_SIZE(steps))
				errx(1, "there is no step %s", word);
		steps[step].run();
	}
	exit(0);
}

int main(int count, char **words)
{
	(void)count;
	script = words + 1;
	sem_init(&laggard_started, 0, 0);
	sem_init(&work_offered, 0, 0);
	options_reset(&options);
	if (event_init())
		errx(1, "%s", last_failure());
	event_heap_ready(&(struct heap_description){ .collector = "scripted", .barrier = "none" },
			 &after);
	run_script(NULL);
}
