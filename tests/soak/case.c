// SPDX-License-Identifier: MIT
/* One case: the shadow model, and between its turns keepsakes, holders, forks and visitors. */
#include "cycle/cycle.h"
#include "heap/heap.h"
#include "soak/soak.h"
#include "support/child.h"
#include "support/shadow.h"
#include "support/shadow_objects.h"

#include <pagegc/barrier.h>
#include <pagegc/references.h>
#include <pagegc/runtime.h>

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	FAULTY_STARTS = 30,
	KEEPSAKE_STEPS_PER_TURN = 4,
	TURNS_PER_VISITOR = 40,
	STEPS_AFTER_FORK = 2500,
	MOST_REFUSALS_IN_A_ROW = 100,
};

static const struct plan *plan;
static pthread_mutex_t forking = PTHREAD_MUTEX_INITIALIZER; /* a child never gets it */
static __thread unsigned int refusals_in_a_row;

/*
 * The heap has room for the live data, so it may refuse for a while at most. But to grow it needs a
 * dozen calls in a row to succeed, so the shortage must end.
 */
static bool try_again(size_t size, void *unused)
{
	(void)size;
	(void)unused;
	count_up(COUNT_REFUSED_ALLOCATIONS, 1);
	pgc_run_finalizers();
	faults_spare_thread(refusals_in_a_row >= MOST_REFUSALS_IN_A_ROW / 2);
	return ++refusals_in_a_row < MOST_REFUSALS_IN_A_ROW;
}

void case_end_shortage(void)
{
	refusals_in_a_row = 0;
	faults_spare_thread(false);
}

/* A sanitizer's, if the soak was built with one. */
__attribute__((weak)) void __sanitizer_symbolize_pc(void *pc, const char *format, char *text,
						    size_t size);
__attribute__((weak)) void AnnotateBenignRaceSized(const char *file, int line, uintptr_t start,
						   size_t size, const char *reason);

static void start_heap(void)
{
	faults_inject(plan->has_faults_at_start ? plan : NULL);
	for (int tries = 1; pgc_init(plan->options) != 0; tries++) {
		CHECK(plan->has_faults_at_start && tries <= FAULTY_STARTS && *pgc_error());
		count_up(COUNT_REFUSED_STARTS, 1);
		if (tries == FAULTY_STARTS)
			faults_inject(NULL);
	}
	faults_inject(NULL);
	pgc_on_out_of_memory(try_again, NULL);
	if (AnnotateBenignRaceSized && collector->is_concurrent)
		AnnotateBenignRaceSized(__FILE__, __LINE__, heap.base,
					range_size(heap.memory->whole),
					"a cycle reads objects while the program changes them");
}

enum step __real_cell_young_begin(uint64_t ns, bool wants_to_tenure);
void __real_cell_keep_all_closed(void);

/* Too little of the models survives for the policy to choose this. */
enum step __wrap_cell_young_begin(uint64_t ns, bool wants_to_tenure)
{
	static unsigned int edens;

	if (plan->edens_per_unmarked && ++edens % plan->edens_per_unmarked == 0)
		wants_to_tenure = true;
	return __real_cell_young_begin(ns, wants_to_tenure);
}

void __wrap_cell_keep_all_closed(void)
{
	count_up(COUNT_UNMARKED, 1);
	__real_cell_keep_all_closed();
}

/* Its argument and its result are the only references to their objects. */
static void *visit(void *argument)
{
	uint64_t *gift = pgc_new_bytes(sizeof(*gift)), random = *(uint64_t *)argument;

	CHECK(gift);
	*gift = ~random;
	keepsakes_step(&random);
	return gift;
}

static void receive_visitor(uint64_t *random)
{
	uint64_t *gift = pgc_new_bytes(sizeof(*gift)), seed = random_below(random, UINT32_MAX);
	pthread_t thread;
	void *result;

	CHECK(gift);
	*gift = seed;

	int error = pthread_create(&thread, NULL, visit, gift);

	CHECK(!error || error == EAGAIN);
	count_up(error ? COUNT_REFUSED_CALLS : COUNT_VISITORS, 1);
	keepsakes_step(random);
	if (!error)
		CHECK(pthread_join(thread, &result) == 0 && *(uint64_t *)result == ~seed);
}

static void fork_and_wait(uint64_t *random)
{
	unsigned int threads = 1 + random_below(random, 2);
	int status;

	if (pthread_mutex_trylock(&forking))
		return;

	pid_t child = fork();

	CHECK(child >= 0);
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		shadow_resume(threads, STEPS_AFTER_FORK);
		keepsakes_check();
		holders_check();
		_exit(0);
	}
	WRITE_ONCE(tally->forked, child);
	/* If the two heaps shared anything, this would spoil the child's. */
	keepsakes_step(random);
	CHECK(waitpid(child, &status, 0) == child);
	WRITE_ONCE(tally->forked, 0);
	if (status)
		dprintf(STDERR_FILENO, "A forked child ended with status %#x\n", status);
	CHECK(status == 0);
	count_up(COUNT_FORKS, 1);
	pthread_mutex_unlock(&forking);
}

static bool after_turn(uint64_t *random)
{
	/* Not sooner, since the models cannot do without their types. */
	faults_inject(plan);
	for (int i = 0; i < KEEPSAKE_STEPS_PER_TURN; i++)
		keepsakes_step(random);
	holders_step(random);
	if (!plan->is_solo && !random_below(random, TURNS_PER_VISITOR))
		receive_visitor(random);
	if (plan->turns_per_fork && !random_below(random, plan->turns_per_fork) &&
	    !READ_ONCE(tally->time_is_up))
		fork_and_wait(random);
	case_end_shortage();
	count_up(COUNT_TURNS, 1);
	count_up(COUNT_TURNS_BESIDE_YOUNG, cycle_young_step() != STEP_NONE);
	return !READ_ONCE(tally->time_is_up);
}

static void count_collections(void)
{
	struct pgc_stats stats;

	CHECK(pgc_get_stats(&stats) == 0);
	count_up(COUNT_YOUNG, stats.young_collections);
	count_up(COUNT_FULL, stats.full_collections);
	count_up(COUNT_CYCLES, stats.concurrent_cycles);
	count_up(COUNT_RELOCATED_CONCURRENTLY, stats.relocated_concurrently);
	count_up(COUNT_RELOCATED_IN_PAUSES, stats.relocated_in_pauses);
	count_up(COUNT_STALLS, stats.stalls);
	count_up(COUNT_READ_TRAPS, pgc_barrier_read_counters(pgc_heap_barrier()).read_traps);
}

void case_run(const struct plan *chosen)
{
	plan = chosen;
	if (plan->is_unprivileged)
		drop_privilege();
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* For gdb, which is not an ancestor. */
	prctl(PR_SET_PTRACER, getppid());
	/* Its first report needs the loader's lock, which a worker cannot get in a pause. */
	if (__sanitizer_symbolize_pc)
		__sanitizer_symbolize_pc((void *)case_run, "%m", (char[256]){ 0 }, 256);
	start_heap();
	keepsakes_open(plan);
	holders_open(plan);
	shadow_run(&(struct shadow_run){ .after_turn = after_turn,
					 .seed = plan->seed,
					 .threads = plan->threads,
					 .steps = plan->steps,
					 .turns_per_cycle = plan->turns_per_cycle });
	keepsakes_check();
	holders_check();
	count_collections();
	_exit(0);
}
