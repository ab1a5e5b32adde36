// SPDX-License-Identifier: MIT
/* Barriers beside a program's own SIGSEGV handler, and under the limit on mappings. */
#include <pagegc.h>

#include "support/cards.h"
#include "support/population.h"
#include "support/steps.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile char *guard;
static volatile sig_atomic_t faults_seen;
static struct sigaction previous, earlier;

static void open_guard(int signal_number, siginfo_t *info, void *context)
{
	sigset_t mask;

	(void)signal_number, (void)context;
	sigprocmask(SIG_BLOCK, NULL, &mask);
	CHECK(sigismember(&mask, SIGSEGV) && !sigismember(&mask, SIGUSR1));
	CHECK(info->si_addr == guard);
	CHECK(mprotect((void *)guard, OS_PAGE_SIZE, PROT_READ | PROT_WRITE) == 0);
	faults_seen++;
}

static void call_previous(int signal_number, siginfo_t *info, void *context)
{
	previous.sa_sigaction(signal_number, info, context);
}

static void call_earlier(int signal_number, siginfo_t *info, void *context)
{
	earlier.sa_sigaction(signal_number, info, context);
}

static __typeof__(sigaction) *set_action = sigaction;

static void install(void (*handler)(int, siginfo_t *, void *))
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO };

	earlier = previous;
	CHECK(set_action(SIGSEGV, &action, &previous) == 0);
}

static void touch_guard(void)
{
	guard = mmap(NULL, OS_PAGE_SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	*guard = 1;
}

static void expect_both_served(struct bed *bed)
{
	faults_seen = 0;
	WRITE_ONCE(*bed_page(bed, 2), 2);
	touch_guard();
	CHECK(faults_seen == 1);
	CHECK(bed_harvest(bed, PGC_HARVEST_REARM) && bed_reported(bed, bed_page(bed, 2)));
}

static void handler_after_auto(void)
{
	struct bed bed = bed_armed("auto", 8);

	install(open_guard);
	CHECK(previous.sa_handler == SIG_DFL);
	expect_both_served(&bed);
}

static void handler_after_mprotect(void)
{
	struct bed bed = bed_armed("mprotect", 8);

	install(open_guard);
	CHECK(previous.sa_handler == SIG_DFL);
	expect_both_served(&bed);
	CHECK(signal(SIGSEGV, _exit) != SIG_DFL && signal(SIGSEGV, _exit) == _exit);
	WRITE_ONCE(*bed_page(&bed, 2), 3);
}

static void handlers_before_and_after_mprotect(void)
{
	install(open_guard);

	struct bed bed = bed_armed("mprotect", 8);

	expect_both_served(&bed);
	install(call_earlier);
	earlier = previous;
	expect_both_served(&bed);
	expect_both_served(&bed);
	install(call_previous);
	expect_both_served(&bed);
	expect_both_served(&bed);
}

/* Each is first in front of ours. After a harvest it is behind, and calls ours again. */
static void handlers_past_the_interposer(void)
{
	set_action = sigaction_unseen;
	handlers_before_and_after_mprotect();
}

static void the_programs_handler_gets_its_own_faults(void **state)
{
	(void)state;
	expect_success(NULL, handler_after_auto);
	expect_success(NULL, handler_after_mprotect);
	expect_success(NULL, handlers_before_and_after_mprotect);
	expect_success(NULL, handlers_past_the_interposer);
}

/* A stop inside the handler would show the collector other registers than the program's. */
static void look_at_the_handlers_mask(void)
{
	struct sigaction ours;

	pgc_collect();
	CHECK(sigaction_unseen(SIGSEGV, NULL, &ours) == 0 && sigismember(&ours.sa_mask, SIGPWR));
}

static void no_thread_stops_inside_the_fault_handler(void **state)
{
	(void)state;
	expect_success("barrier=mprotect", look_at_the_handlers_mask);
}

static void crash_on_a_guard(void)
{
	bed_armed("mprotect", 8);
	touch_guard();
}

static void crash_by_jumping_into_the_range(void)
{
	((void (*)(void))bed_armed("mprotect", 8).words)();
}

static void crash_on_request(void)
{
	bed_armed("mprotect", 8);
	raise(SIGSEGV);
}

static void a_real_fault_still_ends_the_program(void **state)
{
	void (*const crashes[])(void) = { crash_on_a_guard, crash_by_jumping_into_the_range,
					  crash_on_request };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(crashes); i++) {
		int status = run_child(NULL, crashes[i]).status;

		assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
	}
}

static size_t mapping_limit(void)
{
	FILE *file = fopen("/proc/sys/vm/max_map_count", "r");
	char text[32];

	CHECK(file && fgets(text, sizeof(text), file));
	fclose(file);
	return strtoul(text, NULL, 10);
}

static const char *name;

static void dirty_every_other_page(void)
{
	size_t pages = (in_guest() ? 16 * MIB : GIB) / OS_PAGE_SIZE, before = count_mappings() + 40;
	struct bed bed = bed_open(name, pages);

	CHECK(pgc_barrier_track(bed.barrier, bed.words, pages * OS_PAGE_SIZE) == 0);
	bed_harvest(&bed, PGC_HARVEST_REARM);
	for (size_t page = 0; page < pages; page += 2)
		*bed_page(&bed, page) = 1;
	CHECK(count_mappings() < before + (strcmp(name, "mprotect") ? 0 : mapping_limit() / 4));
	bed_harvest(&bed, PGC_HARVEST_REARM);
	for (size_t page = 0; page < pages; page += 2)
		CHECK(bed_reported(&bed, bed_page(&bed, page)));
	CHECK(count_mappings() < before);
	if (in_guest())
		return;
	for (size_t page = 1; page < pages / 4; page += 2)
		CHECK(pgc_barrier_untrack(bed.barrier, bed_page(&bed, page), OS_PAGE_SIZE) == 0);
	bed_harvest(&bed, PGC_HARVEST_REARM);
	CHECK(count_mappings() < before + mapping_limit() / 4);
}

static void mappings_stay_far_below_the_limit(void **state)
{
	name = *state;
	need_barrier(name);
	expect_success(NULL, dirty_every_other_page);
}

static void write_with_no_mapping_left(void)
{
	struct bed bed = bed_armed("mprotect", 64);
	size_t pages = 2 * mapping_limit();
	char *filler = os_map(pages * OS_PAGE_SIZE);

	for (size_t page = 0; !mprotect(filler + page * OS_PAGE_SIZE, OS_PAGE_SIZE, PROT_NONE);)
		page += 2;
	WRITE_ONCE(*bed_page(&bed, 10), 2);
	WRITE_ONCE(*bed_page(&bed, 20), 2);
	CHECK(bed_harvest(&bed, 0) == 64);
}

static void mprotect_gets_by_when_the_program_used_up_the_mappings(void **state)
{
	(void)state;
	need_barrier("mprotect");
	expect_success(NULL, write_with_no_mapping_left);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_programs_handler_gets_its_own_faults),
		cmocka_unit_test(no_thread_stops_inside_the_fault_handler),
		cmocka_unit_test(a_real_fault_still_ends_the_program),
		cmocka_unit_test_prestate(mappings_stay_far_below_the_limit, "auto"),
		cmocka_unit_test_prestate(mappings_stay_far_below_the_limit, "mprotect"),
		cmocka_unit_test(mprotect_gets_by_when_the_program_used_up_the_mappings),
	};

	return run_suite(tests);
}
