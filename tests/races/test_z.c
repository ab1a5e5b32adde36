// SPDX-License-Identifier: MIT
/* What z moves and leaves, what it logs, and how it paces the program. No kernel changes that. */
#include "support/command.h"
#include "support/cycles.h"
#include "support/herd.h"
#include "support/rounds.h"
#include "support/steps.h"

#include "cycle/cycle.h"
#include "cycle/sizing.h"
#include "heap/regions.h"
#include "os/spawn.h"
#include "thread/background.h"
#include "concurrent/referrers.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MEMBERS = 2048, STRETCH_PARTS = 4 };

static size_t tenurings;
/* By how much of the heap's last stretch was left, from least to most; then for more than all. */
static size_t slowdowns[STRETCH_PARTS + 1];

size_t __real_tenure_in_place(void);
void __real_event_stall_begin(void);

size_t __wrap_tenure_in_place(void)
{
	tenurings++;
	return __real_tenure_in_place();
}

void __wrap_event_stall_begin(void)
{
	slowdowns[min_size(policy_headroom(&policy, sizing_old_footprint()) * STRETCH_PARTS /
				   policy_last_stretch(&policy),
			   STRETCH_PARTS)]++;
	__real_event_stall_begin();
}

static bool spawning_waits_for_pause;

int __real_os_spawn(pthread_t *thread, void *(*start)(void *), void *argument, enum os_stack stack);

/* As it does when a dlopen waits for a thread that is about to collect. */
int __wrap_os_spawn(pthread_t *thread, void *(*start)(void *), void *argument, enum os_stack stack)
{
	if (spawning_waits_for_pause) {
		background_enter();
		background_leave();
	}
	return __real_os_spawn(thread, start, argument, stack);
}

static bool has_keeper(void)
{
	bool found = false;
	glob_t paths;

	CHECK(glob("/proc/self/task/*/comm", 0, NULL, &paths) == 0);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		FILE *file = fopen(paths.gl_pathv[i], "re");
		char name[32];

		if (!file)
			continue;
		found |= fgets(name, sizeof(name), file) && !strcmp(name, "pagegc-keeper\n");
		fclose(file);
	}
	globfree(&paths);
	return found;
}

/* That of the start-up experiment has been joined, but the kernel may still list it. */
static void expect_no_keeper(void)
{
	for (int tries = 0; has_keeper(); usleep(10000))
		CHECK(++tries < 1000);
}

static void relocate_in_pauses(void)
{
	struct herd herd = new_herd(MEMBERS, sizeof(struct holder));

	run_cycle_to(STEP_NONE);
	CHECK_AT_LEAST(count_moved_targets(&herd), MEMBERS / 2);
	CHECK_AT_LEAST(heap_stats().relocated_in_pauses, MEMBERS * sizeof(struct holder));
	CHECK_EQUAL(heap_stats().relocated_concurrently, 0);
	CHECK_EQUAL(pgc_barrier_read_counters(pgc_heap_barrier()).pages_revoked, 0);
	check_herd(&herd);
}

static const char *log_in_pauses(const char *options)
{
	char all[128];

	snprintf(all, sizeof(all), "relocation-limit=100,log-detail=basic,%s", options);
	return run_with_cycles("z", all, relocate_in_pauses);
}

static void run_one_cycle(void)
{
	struct link **pairs = new_old_pairs(MEMBERS);

	run_cycle_to(STEP_NONE);
	check_pair(pairs[MEMBERS - 1], MEMBERS - 1);
}

static void the_log_names_the_pauses_of_a_cycle(void **state)
{
	static const char *const lines[] = { "Using The Z Garbage Collector",
					     "Major Collection\n",
					     "Pause Mark Start",
					     "Pause Mark End",
					     "Pause Select Relocation Set",
					     "Pause Relocate Start",
					     "Major Collection " };
	const char *log = run_with_cycles("z", "relocation-limit=100", run_one_cycle);

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		assert_holds(log, lines[i]);
		log = strstr(log, lines[i]);
	}
}

static void start_and_relocate_in_pauses(void)
{
	drop_privilege();
	CHECK(!may_serve_system_calls());
	CHECK(pgc_init(OBEDIENT_Z ",barrier=uffd,log=stderr") == 0);
	relocate_in_pauses();
	expect_no_keeper();
}

static void the_log_says_when_relocation_is_in_pauses(void **state)
{
	(void)state;
	skip_in_guest();
	assert_holds(log_in_pauses("relocation=pauses"),
		     "Relocating in short pauses: relocation=pauses");
	assert_holds(log_in_pauses("barrier=none"),
		     "Relocating in short pauses: the barrier cannot revoke pages");
	assert_holds(
		log_in_pauses("barrier=mprotect"),
		"Relocating in short pauses: a system call on a revoked page would get EFAULT");
}

static void exit_with_privilege(void)
{
	drop_privilege();
	exit(may_serve_system_calls());
}

static void without_privilege_no_page_is_revoked(void **state)
{
	(void)state;
	need_barrier("uffd");
	if (run_child(NULL, exit_with_privilege).status) {
		assert_false(in_guest());
		print_message("Skipped: every user may serve faults in system calls here\n");
		skip();
	}

	struct outcome outcome = run_child(NULL, start_and_relocate_in_pauses);

	if (outcome.status)
		fail_msg("%s", outcome.output);
	assert_holds(outcome.output, "Relocating in short pauses: a system call");
}

static void relocate_with_a_new_keeper(const struct herd *herd)
{
	uint64_t before = heap_stats().relocated_concurrently;

	run_cycle_to(STEP_MARK);
	expect_no_keeper();
	run_cycle_to(STEP_NONE);
	CHECK(has_keeper() && heap_stats().relocated_concurrently > before);
	check_herd(herd);
}

static void relocate_on_both_sides_of_a_fork(void)
{
	struct herd herd = new_herd(MEMBERS, sizeof(struct holder));

	spawning_waits_for_pause = true;
	relocate_with_a_new_keeper(&herd);

	pid_t child = fork();

	if (!child) {
		relocate_with_a_new_keeper(&herd);
		exit(0);
	}
	await_child(child);
}

static void the_keeper_starts_when_needed_and_outside_slices(void **state)
{
	(void)state;
	need_barrier("uffd");
	expect_success(OBEDIENT_Z ",barrier=uffd,relocation=concurrent",
		       relocate_on_both_sides_of_a_fork);
}

static void insist_on_a_read_barrier(void)
{
	CHECK(pgc_init("collector=z,barrier=none,relocation=concurrent") == -1);
	CHECK(strstr(pgc_error(), "relocation=concurrent needs a read barrier"));
	CHECK(pgc_init(OBEDIENT_Z ",barrier=none") == 0);
	relocate_in_pauses();
}

static void concurrent_relocation_needs_a_read_barrier(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success(NULL, insist_on_a_read_barrier);
}

static no_inline void make_popular(const struct herd *herd, size_t index)
{
	for (size_t i = 0; i < herd->count; i++)
		herd->holders[i]->other = herd->targets[index];
}

/* A holder fills a page. */
static void relocate_around_a_popular_object(void)
{
	enum { COUNT = 2 * MAX_REFERRERS, POPULAR = COUNT / 2 };
	struct herd herd = new_herd(COUNT, OS_PAGE_SIZE - 16);

	make_popular(&herd, POPULAR);
	run_cycle_to(STEP_NONE);
	CHECK(!target_has_moved(&herd, POPULAR));
	CHECK_AT_LEAST(count_moved_targets(&herd), COUNT / 2);
	for (size_t i = 0; i < COUNT; i++)
		CHECK(herd.holders[i]->other == herd.targets[POPULAR]);
	check_herd(&herd);
}

static void popular_objects_stay(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success(OBEDIENT_Z, relocate_around_a_popular_object);
}

/* With pointers on more of its pages, an array would make their targets popular. */
enum { STRIDE = 1201 };

static const size_t big_sizes[] = { 257 * KIB, MIB, 4 * MIB - 16, 4 * MIB + 16, 9 * MIB };

/* Of each size bytes, and pointers: to those bytes and to the array itself, in turn. */
static no_inline void make_big_objects(void **objects, uintptr_t *places)
{
	for (size_t i = 0; i < ARRAY_SIZE(big_sizes); i++) {
		void *bytes = stamp(pgc_new_bytes(big_sizes[i]), big_sizes[i], i);
		void **array = pgc_new_pointers(big_sizes[i] / sizeof(void *));

		CHECK(array);
		for (size_t slot = 0; slot < big_sizes[i] / sizeof(void *); slot += STRIDE)
			array[slot] = slot % 2 ? array : bytes;
		places[2 * i] = (uintptr_t)(objects[2 * i] = bytes);
		places[2 * i + 1] = (uintptr_t)(objects[2 * i + 1] = array);
	}
}

static no_inline bool has_moved(void *const *slot, uintptr_t place)
{
	return (uintptr_t)*slot != place;
}

static void relocate_big_objects(void)
{
	void **objects = pgc_new_fixed_pointers(2 * ARRAY_SIZE(big_sizes));
	uintptr_t *places = calloc(2 * ARRAY_SIZE(big_sizes), sizeof(*places));

	make_big_objects(objects, places);
	while (plan_step())
		take_step();
	for (size_t i = 0; i < ARRAY_SIZE(big_sizes); i++) {
		void **array = objects[2 * i + 1];

		for (size_t j = 2 * i; j <= 2 * i + 1; j++)
			CHECK_EQUAL(has_moved(&objects[j], places[j]), big_sizes[i] < 4 * MIB);
		CHECK(has_stamp(objects[2 * i], big_sizes[i], i));
		for (size_t slot = 0; slot < big_sizes[i] / sizeof(void *); slot++)
			CHECK(array[slot] == (slot % STRIDE ? NULL : objects[2 * i + slot % 2]));
	}
}

static void medium_objects_move_and_large_ones_stay(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success(OBEDIENT_Z ",heap-max=1g", relocate_big_objects);
	expect_success(OBEDIENT_Z ",heap-max=1g,relocation=pauses", relocate_big_objects);
}

/* Every page keeps an object, so sweeping alone could give nothing back. */
static void thin_out_and_relocate(void)
{
	enum { CELL = 256, COUNT = 96 * MIB / CELL, EVERY = 8 };
	struct crowd crowd = new_crowd(COUNT, CELL - 16);

	run_cycle_to(STEP_NONE);
	run_cycle_to(STEP_NONE);
	crowd_moved(&crowd);

	size_t resident = process_bytes("VmRSS");

	for (size_t i = 0; i < COUNT; i++)
		if (i % EVERY)
			crowd.members[i] = NULL;
	CHECK_AT_LEAST(regions_bytes_of(KIND(REGION_OLD)), 96 * MIB);
	run_cycle_to(STEP_NONE);
	CHECK_AT_LEAST(crowd_moved(&crowd), COUNT / EVERY / 8 * 7);
	CHECK_AT_MOST(regions_bytes_of(KIND(REGION_OLD)), 32 * MIB);
	CHECK_AT_MOST(process_bytes("VmRSS"), resident - 32 * MIB);
	CHECK_EQUAL(heap_stats().full_collections, 0);
}

static void sparse_regions_go_back_to_the_kernel(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success("collector=z,heap-max=256m,marking-trigger=100", thin_out_and_relocate);
}

/* To move it all would take over 500 steps. */
static void await_steps_that_scan_everything(void)
{
	enum { COUNT = 16 * MIB / sizeof(struct link) };
	struct link **pairs = new_old_pairs(COUNT / 2);
	uint64_t before = pgc_barrier_read_counters(pgc_heap_barrier()).harvests;

	run_cycle_to(STEP_NONE);
	CHECK_BETWEEN(pgc_barrier_read_counters(pgc_heap_barrier()).harvests - before, 32, 48);
	CHECK(heap_stats().relocated_in_pauses);
	for (size_t i = 0; i < COUNT / 2; i++)
		check_pair(pairs[i], i);
}

static void waiting_for_a_cycle_takes_few_scans_of_the_heap(void **state)
{
	(void)state;
	skip_in_guest();
	run_with_cycles("z", "barrier=none,heap-max=128m,region-size=128k,relocation-limit=100",
			await_steps_that_scan_everything);
}

/* Fixed objects start old, so the delays depend on no measurement. */
static void outrun_a_held_cycle(void)
{
	run_cycle_to(STEP_MARK);
	while (policy_headroom(&policy, sizing_old_footprint()) >
	       policy_last_stretch(&policy) / STRETCH_PARTS)
		CHECK(pgc_new_fixed_bytes(KIB));
	CHECK_EQUAL(slowdowns[STRETCH_PARTS], 0);
	CHECK(slowdowns[3] > 0 && slowdowns[2] > slowdowns[3] && slowdowns[1] > slowdowns[2]);
	cycle_hold_at(STEP_NONE);
	for (size_t i = 0; i < 2 * policy.bounds.max / KIB; i++)
		CHECK(pgc_new_fixed_bytes(KIB));
	CHECK_AT_LEAST(heap_stats().concurrent_cycles, 2);
	CHECK_EQUAL(heap_stats().full_collections, 0);
}

static void a_thread_that_outruns_the_cycle_is_slowed_gradually(void **state)
{
	(void)state;
	skip_in_guest();
	run_with_cycles("z", "region-size=64k,log=gc.log", outrun_a_held_cycle);
	assert_holds(file_text("gc.log"), "Allocation Stall");
	assert_null(strstr(file_text("gc.log"), "Pause Full"));
}

struct carrier {
	struct carrier *next;
	struct link *pair;
	uint64_t index, ballast[60];
};

static enum step held_step;

/* Everything lasts. The pairs move from an old array to the newest objects, a few at a time. */
static no_inline struct carrier *carry_off(struct link **pairs, size_t *count)
{
	const pgc_type *type =
		pgc_type_define("carrier", sizeof(struct carrier), (size_t[]){ 0, 8 }, 2);
	struct carrier *list = NULL;

	for (size_t i = 0; tenurings < 2; i++) {
		struct carrier *carrier = pgc_new(type);

		CHECK(carrier);
		carrier->next = list;
		list = carrier;
		if (i % 64)
			continue;
		CHECK(*count < MEMBERS);
		carrier->pair = pairs[carrier->index = *count];
		pairs[(*count)++] = NULL;
	}
	return list;
}

static void tenure_during_a_cycle(void)
{
	struct link **pairs = new_old_pairs(MEMBERS);
	size_t count = 0;

	run_cycle_to(held_step);

	struct carrier *list = carry_off(pairs, &count);
	uint64_t moved = heap_stats().relocated_in_pauses + heap_stats().relocated_concurrently;

	run_cycle_to(STEP_NONE);
	CHECK(heap_stats().relocated_in_pauses + heap_stats().relocated_concurrently > moved);
	collect_young();
	for (; list; list = list->next)
		if (list->pair) {
			CHECK(list->index == --count);
			check_pair(list->pair, count);
		}
	CHECK_EQUAL(count, 0);
}

static void lasting_objects_are_tenured_in_place(void **state)
{
	static const enum step steps[] = { STEP_MARK, STEP_REMARK, STEP_SELECT_REGIONS,
					   STEP_RELOCATE_START };

	(void)state;
	skip_in_guest();
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		held_step = steps[i];
		write_text("gc.log", "");
		run_with_cycles("z", "heap-max=128m,relocation-limit=100,verify=1,log=gc.log",
				tenure_during_a_cycle);
		assert_holds(file_text("gc.log"), "Pause Young (In Place)");
	}
}

static void relocate_in_a_vast_heap(void)
{
	CHECK_AT_MOST(process_bytes("VmRSS"), 16 * MIB);

	struct herd herd = new_herd(MEMBERS, sizeof(struct holder));

	/* The marker then scans their cards, where many a stamp looks like an address. */
	run_cycle_to(STEP_PRECLEAN);
	for (size_t i = 0; i < MEMBERS; i++)
		herd.holders[i]->inbox++;
	run_cycle_to(STEP_NONE);
	CHECK_EQUAL(heap_stats().heap_max, 4 * TIB);
	CHECK_AT_LEAST(count_moved_targets(&herd), MEMBERS / 2);
	CHECK_AT_MOST(process_bytes("VmHWM"), 96 * MIB);
	CHECK_AT_MOST(process_bytes("VmPTE"), 2 * MIB);
	check_herd(&herd);
}

/* In the guests too: the module has tables of its own. */
static void four_terabytes_cost_only_what_is_used(void **state)
{
	(void)state;
	expect_success(OBEDIENT_Z ",heap-max=4t", relocate_in_a_vast_heap);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_log_names_the_pauses_of_a_cycle),
		cmocka_unit_test(the_log_says_when_relocation_is_in_pauses),
		cmocka_unit_test(without_privilege_no_page_is_revoked),
		cmocka_unit_test(the_keeper_starts_when_needed_and_outside_slices),
		cmocka_unit_test(concurrent_relocation_needs_a_read_barrier),
		cmocka_unit_test(popular_objects_stay),
		cmocka_unit_test(medium_objects_move_and_large_ones_stay),
		cmocka_unit_test(sparse_regions_go_back_to_the_kernel),
		cmocka_unit_test(waiting_for_a_cycle_takes_few_scans_of_the_heap),
		scratch_test(a_thread_that_outruns_the_cycle_is_slowed_gradually),
		scratch_test(lasting_objects_are_tenured_in_place),
		cmocka_unit_test(four_terabytes_cost_only_what_is_used),
	};

	return run_suite(tests);
}
