// SPDX-License-Identifier: MIT
/* The barrier core: choosing, refusing bad input, failing safely, the audit, and the doctor. */
#include <pagegc.h>

#include "barrier/core.h"
#include "base/options.h"
#include "support/command.h"
#include "support/cards.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGES = 1024 };

static void auto_takes_the_first_that_works(void **state)
{
	static const char *const order[] = { "kmod", "uffd", "softdirty", "none" };
	struct bed bed = bed_open(" AUTO ", 1);
	const char *const *name = order;

	(void)state;
	for (; !have_barrier(*name); name++)
		assert_non_null(strstr(pgc_barrier_passed_over(bed.barrier), *name));
	assert_string_equal(pgc_barrier_name(bed.barrier), *name);
	pgc_barrier_close(bed.barrier);
}

static void the_option_takes_every_back_end(void **state)
{
	static struct options parsed;
	char setting[64];

	(void)state;
	for (size_t i = 0; pgc_barrier_list(i); i++) {
		snprintf(setting, sizeof(setting), "barrier=%s", pgc_barrier_list(i));
		assert_int_equal(options_parse(&parsed, setting), 0);
	}
}

static void bad_arguments_are_refused(void **state)
{
	struct bed bed = bed_open("none", 2);
	char *start = (char *)bed.words;

	(void)state;
	assert_null(pgc_barrier_open("ufd", start, OS_PAGE_SIZE));
	assert_non_null(strstr(pgc_error(), "uffd"));
	assert_null(pgc_barrier_open("none", start + 1, OS_PAGE_SIZE));
	assert_null(pgc_barrier_open("none", start, 0));
	assert_null(pgc_barrier_open("none", start, 65 * TIB));
	assert_null(pgc_barrier_open("none", (void *)OS_PAGE_SIZE, OS_PAGE_SIZE));
	assert_non_null(strstr(pgc_error(), "not all mapped"));
	assert_int_equal(pgc_barrier_track(bed.barrier, start, 100), -1);
	assert_int_equal(pgc_barrier_track(bed.barrier, start, -OS_PAGE_SIZE), -1);
	assert_int_equal(pgc_barrier_untrack(bed.barrier, start, 3 * OS_PAGE_SIZE), -1);
	assert_int_equal(pgc_barrier_release(bed.barrier, start - OS_PAGE_SIZE, OS_PAGE_SIZE), -1);
	assert_int_equal(pgc_barrier_track(NULL, start, OS_PAGE_SIZE), -1);
	assert_int_equal(pgc_barrier_harvest(bed.barrier, NULL, 0), -1);
	assert_int_equal(pgc_barrier_harvest(bed.barrier, bed.cards, 3), -1);
	assert_int_equal(pgc_barrier_harvest(bed.barrier, bed.cards, 4), -1);
	assert_int_equal(pgc_barrier_resume(bed.barrier, NULL), -1);
	assert_int_equal(errno, EINVAL);
	assert_int_equal(bed_harvest(&bed, 0), 0);
	pgc_barrier_close(bed.barrier);
}

static void choose_without_userfaultfd(void)
{
	refuse_system_call(SYS_userfaultfd);
	CHECK(!have_barrier("uffd") && errno == EPERM && strstr(pgc_error(), "userfaultfd"));

	struct bed bed = bed_armed("auto", PAGES);

	*bed_page(&bed, 3) = 2;
	CHECK(bed_harvest(&bed, 0) && bed_reported(&bed, bed_page(&bed, 3)));
}

static void auto_gets_by_without_userfaultfd(void **state)
{
	(void)state;
	expect_success(NULL, choose_without_userfaultfd);
}

static void start_a_heap_in_a_container(void)
{
	refuse_system_call(SYS_userfaultfd);
	/* The module's calls. */
	refuse_system_call(SYS_ioctl);
	CHECK(pgc_init("barrier=uffd") == -1 && errno == EPERM);
	CHECK(strstr(pgc_error(), "barrier uffd is not available: userfaultfd: Operation not"));
	CHECK(pgc_init("barrier=software") == -1 && strstr(pgc_error(), "-DPGC_SOFTWARE_CARDS"));
	CHECK(pgc_init("log=stderr") == 0);
	CHECK(strstr(pgc_barrier_passed_over(pgc_heap_barrier()), "\nuffd: userfaultfd: "));
	pgc_collect_young();
}

static void the_log_says_what_auto_chose_and_why(void **state)
{
	struct outcome outcome = run_child(NULL, start_a_heap_in_a_container);
	bool soft_dirty = have_barrier("softdirty");

	(void)state;
	assert_int_equal(outcome.status, 0);
	assert_non_null(strstr(outcome.output, "Barrier kmod passed over: "));
	assert_non_null(strstr(outcome.output, "Barrier uffd passed over: userfaultfd: Operation"));
	assert_true(soft_dirty || strstr(outcome.output, "lacks CONFIG_MEM_SOFT_DIRTY"));
	assert_non_null(strstr(outcome.output,
			       soft_dirty ? "Barrier softdirty opened" : "Barrier none opened"));
}

static void lose_userfaultfd_later(void)
{
	struct bed bed = bed_armed("uffd", PAGES);

	refuse_system_call(SYS_userfaultfd);

	pid_t child = fork();

	if (child) {
		await_child(child);
		CHECK(bed_harvest(&bed, 0) == 0);
		closefrom(3);
	}
	CHECK(pgc_barrier_untrack(bed.barrier, bed.words, OS_PAGE_SIZE) == 0);
	for (int i = 0; i < 3; i++)
		CHECK(bed_harvest(&bed, 0) == PAGES - 1);
	CHECK(pgc_barrier_read_counters(bed.barrier).blind_harvests == 3);
}

static void a_barrier_that_cannot_be_rebuilt_reports_everything(void **state)
{
	(void)state;
	need_barrier("uffd");
	expect_success(NULL, lose_userfaultfd_later);
}

static void write_beside_tracked_chunks(void)
{
	struct bed bed = bed_open("uffd", 3 * 512);

	os_prefer_huge_pages(bed.words, 3 * OS_HUGE_PAGE_SIZE);
	memset(bed.words, 1, 3 * OS_HUGE_PAGE_SIZE);
	CHECK(pgc_barrier_track(bed.barrier, bed.words, 2 * OS_HUGE_PAGE_SIZE) == 0);
	for (int cycle = 0; cycle < 10; cycle++) {
		/* The caller keeps visiting half of the first chunk. The second stays cold. */
		memset(bed.cards, 0, bed.cards_size);
		bitmap_set_range(bed.cards, 0, 256);
		CHECK(pgc_barrier_harvest(bed.barrier, bed.cards, 0) == 0);
		CHECK(!cycle || bitmap_count(bed.cards, 512, 1024) == 0);

		long faults = page_faults();

		memset(bed.words, cycle, OS_HUGE_PAGE_SIZE);
		memset(bed_page(&bed, 1024), cycle, OS_HUGE_PAGE_SIZE);
		CHECK(page_faults() - faults < 5);
	}
}

static void preset_and_untracked_chunks_never_fault(void **state)
{
	(void)state;
	need_barrier("uffd");
	expect_success(NULL, write_beside_tracked_chunks);
}

static int begin_and_be_cleared(pgc_barrier *barrier)
{
	int result = softdirty_backend.harvest_begin(barrier);
	FILE *file = fopen("/proc/self/clear_refs", "w");

	CHECK(file && fputs("4", file) >= 0 && fclose(file) == 0);
	return result;
}

static void clear_bits_behind_its_back(void)
{
	struct pgc_backend disturbed = softdirty_backend;
	struct bed bed = bed_armed("softdirty", 8);

	disturbed.harvest_begin = begin_and_be_cleared;
	bed.barrier->backend = &disturbed;
	*bed_page(&bed, 3) = 2;
	CHECK(bed_harvest(&bed, 0) == 8);
	bed.barrier->backend = &softdirty_backend;
	bed_harvest(&bed, 0);
	CHECK(bed_harvest(&bed, 0) == 0);
}

static void soft_dirty_notices_a_clearing_in_mid_harvest(void **state)
{
	(void)state;
	need_barrier("softdirty");
	expect_success(NULL, clear_bits_behind_its_back);
}

static int harvest_all_but_one(pgc_barrier *barrier, struct range range, uint64_t *cards,
			       bool rearm)
{
	range.start += OS_PAGE_SIZE;
	return none_backend.harvest(barrier, range, cards, rearm);
}

static void audit_a_lossy_back_end(void)
{
	struct pgc_backend lossy = none_backend;

	setenv("PAGEGC_OPTIONS", "audit=1", 1);

	struct bed bed = bed_armed("none", 4);

	lossy.harvest = harvest_all_but_one;
	bed.barrier->backend = &lossy;
	*bed_page(&bed, 1) = 2;
	bed_harvest(&bed, 0);
	fputs("the first harvest was right\n", stderr);
	*bed_page(&bed, 0) = 2;
	bed_harvest(&bed, 0);
}

static void audit_a_plain_store(void)
{
	pgc_card_table_start(512, false);
	CHECK(pgc_init("barrier=software,audit=1,heap-max=16m") == 0);

	void **old = pgc_new_pointers(MIB / sizeof(void *));

	pgc_collect();
	WRITE_ONCE(old[0], (void *)12345);
	pgc_collect_young();
	CHECK(lseek(STDERR_FILENO, 0, SEEK_CUR) == 0);
	WRITE_ONCE(old[0], pgc_new_bytes(8));
	pgc_collect_young();
	PGC_KEEP_ALIVE(old);
}

static void the_audit_finds_a_dropped_card(void **state)
{
	struct outcome outcome = run_child(NULL, audit_a_lossy_back_end);

	(void)state;
	assert_true(WIFSIGNALED(outcome.status) && WTERMSIG(outcome.status) == SIGABRT);
	assert_non_null(strstr(outcome.output, "was right\npagegc: audit: the card at"));
	outcome = run_child(NULL, audit_a_plain_store);
	assert_int_equal(outcome.status, 0);
	assert_non_null(strstr(outcome.output, "is a PGC_STORE missing?"));
}

static void mix_card_sizes(void)
{
	pgc_card_table_start(512, false);

	struct bed bed = bed_armed("software", 4);

	pgc_card_table_start(128, false);
	CHECK(bed_harvest(&bed, 0) == 4 * OS_PAGE_SIZE / 512);
	CHECK(!have_barrier("software") && strstr(pgc_error(), "PGC_CARD_SIZE"));
}

static void mixed_card_sizes_lose_nothing(void **state)
{
	(void)state;
	expect_success(NULL, mix_card_sizes);
}

static void the_page_set_agrees_with_a_bitmap(void **state)
{
	enum { CAPACITY = 3 * 512 * 512 + 5 };
	static uint64_t model[CAPACITY / 64 + 1];
	struct bed bed = bed_open("none", CAPACITY);
	struct page_set *set = &bed.barrier->tracked;
	uintptr_t end = bed.barrier->range.end;

	(void)state;
	srandom(1);
	for (int step = 0; step < 1000; step++) {
		size_t from = align_down(random() % CAPACITY, (size_t)1 << random() % 19);
		size_t to = min_size(from + random() % (1 << random() % 21), CAPACITY);
		size_t probe = random() % CAPACITY;
		struct range pages = { barrier_address(bed.barrier, from),
				       barrier_address(bed.barrier, to) };

		(step % 3 ? page_set_remove : page_set_add)(set, pages);
		(step % 3 ? bitmap_clear_range : bitmap_set_range)(model, from, to);
		assert_int_equal(
			page_set_next(set, barrier_address(bed.barrier, probe), end),
			barrier_address(bed.barrier, bitmap_next_set(model, probe, CAPACITY)));
		assert_int_equal(
			page_set_next(set, barrier_address(bed.barrier, from / 2), pages.end),
			barrier_address(bed.barrier, bitmap_next_set(model, from / 2, to)));
	}
	assert_int_equal(set->count, bitmap_count(model, 0, CAPACITY));
	pgc_barrier_close(bed.barrier);
}

static void the_doctor_agrees_with_the_library(void **state)
{
	static const char *const names[] = { "kmod", "uffd", "softdirty" };
	char line[64];

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		snprintf(line, sizeof(line), "  %-11s%s", names[i],
			 have_barrier(names[i]) ? "yes" : "no");
		expect_output(BUILD_DIR "/pagegc doctor", line);
	}
}

static void be_doctor_in_a_container(void)
{
	refuse_system_call(SYS_userfaultfd);
	refuse_system_call(SYS_io_uring_setup);
	refuse_system_call(SYS_bpf);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	CHECK(execl(BUILD_DIR "/pagegc", "pagegc", "doctor", NULL) == 0);
}

static void the_doctor_names_what_a_filter_must_allow(void **state)
{
	struct outcome outcome = run_child(NULL, be_doctor_in_a_container);

	(void)state;
	assert_int_equal(outcome.status, 0);
	assert_non_null(strstr(outcome.output, "allow userfaultfd in"));
	assert_non_null(strstr(outcome.output, "allow io_uring_setup,"));
	assert_non_null(strstr(outcome.output, "allow bpf and"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(auto_takes_the_first_that_works),
		cmocka_unit_test(the_option_takes_every_back_end),
		cmocka_unit_test(bad_arguments_are_refused),
		cmocka_unit_test(auto_gets_by_without_userfaultfd),
		cmocka_unit_test(the_log_says_what_auto_chose_and_why),
		cmocka_unit_test(soft_dirty_notices_a_clearing_in_mid_harvest),
		cmocka_unit_test(a_barrier_that_cannot_be_rebuilt_reports_everything),
		cmocka_unit_test(preset_and_untracked_chunks_never_fault),
		cmocka_unit_test(the_audit_finds_a_dropped_card),
		cmocka_unit_test(mixed_card_sizes_lose_nothing),
		cmocka_unit_test(the_page_set_agrees_with_a_bitmap),
		cmocka_unit_test(the_doctor_agrees_with_the_library),
		cmocka_unit_test(the_doctor_names_what_a_filter_must_allow),
	};

	return run_suite(tests);
}
