// SPDX-License-Identifier: MIT
/* Settings by call, by variable and by the environment, and what pagegc adds to them. */
#include "libgc/cases.h"

static void *slots[BATCH];

#define CHECK_SETTING(name, value) (GC_set_##name(value), CHECK(GC_get_##name() == (value)))
#define CHECK_VARIABLE(name, value)                                                        \
	(CHECK_SETTING(name, value), CHECK(GC_##name == (value)), GC_##name = (value) + 1, \
	 CHECK(GC_get_##name() == (value) + 1))

CASE(settings_have_libgcs_defaults)
{
	CHECK(GC_all_interior_pointers == 1 && GC_java_finalization == 1);
	CHECK(!GC_finalize_on_demand && !GC_no_dls && !GC_dont_gc && !GC_dont_expand);
	CHECK(!GC_find_leak && !GC_get_find_leak() && !GC_use_entire_heap && !GC_dont_precollect);
	CHECK(GC_free_space_divisor == 3 && GC_max_retries == 0 && GC_gc_no == 0);
	CHECK(GC_get_allocd_bytes_per_finalizer() == 10000 && GC_get_min_bytes_allocd() == 1);
	CHECK(GC_oom_fn && !GC_finalizer_notifier && !GC_on_heap_resize && !GC_stackbottom);
	CHECK(!GC_get_manual_vdb_allowed() && GC_get_time_limit_tv().tv_nsec == 0);
}

CASE(hints_are_remembered_and_harmless, .is_silent = true)
{
	CHECK_VARIABLE(dont_precollect, 0);
	CHECK_VARIABLE(dont_expand, 0);
	CHECK_VARIABLE(java_finalization, 0);
	CHECK_VARIABLE(full_freq, 7);
	CHECK_VARIABLE(non_gc_bytes, 4096);
	CHECK_VARIABLE(free_space_divisor, 5);
	CHECK_VARIABLE(max_retries, 2);
	CHECK_VARIABLE(time_limit, 30);
	CHECK_SETTING(allocd_bytes_per_finalizer, 500);
	CHECK_SETTING(min_bytes_allocd, 4096);
	CHECK_SETTING(rate, 20);
	CHECK_SETTING(max_prior_attempts, 4);
	CHECK_SETTING(force_unmap_on_gcollect, 1);
	CHECK_SETTING(manual_vdb_allowed, 1);
	CHECK_SETTING(find_leak, 0);
	CHECK_SETTING(pages_executable, 0);
	GC_set_time_limit_tv((struct GC_timeval_s){ 12, 345 });
	CHECK(GC_get_time_limit() == 12 && GC_get_time_limit_tv().tv_nsec == 345);
	GC_use_entire_heap = 1;
	expect_kept(new_batch(.slots = slots));
}

#ifdef __x86_64__
CASE(pages_can_be_executable)
{
	static const unsigned char return_42[] = { 0xb8, 42, 0, 0, 0, 0xc3 };

	GC_set_pages_executable(1);
	GC_INIT();

	void *code = memcpy(GC_malloc_atomic(sizeof(return_42)), return_42, sizeof(return_42));

	CHECK(GC_get_pages_executable() && ((int (*)(void))make_old(code))() == 42);
}
#endif

CASE(environment_sets_the_first_size, .environment = "GC_INITIAL_HEAP_SIZE=65536k")
{
	GC_INIT();
	CHECK(GC_get_heap_size() >= 64 * MIB);
}

CASE(environment_sets_a_size_in_bytes, .environment = "GC_INITIAL_HEAP_SIZE=50000000")
{
	GC_INIT();
	CHECK(GC_get_heap_size() >= 49000000);
}

CASE(environment_may_ask_for_a_tiny_heap, .environment = "GC_INITIAL_HEAP_SIZE=300k")
{
	expect_kept(new_batch(.slots = slots));
}

CASE(environment_with_a_bad_size_gets_a_warning, .environment = "GC_INITIAL_HEAP_SIZE=lots",
     .prints = "lots")
{
	expect_kept(new_batch(.slots = slots));
}

CASE(environment_stops_collection, .environment = "GC_DONT_GC=1")
{
	struct batch *garbage = new_batch();

	make_garbage(24 * MIB);
	collect();
	CHECK(GC_is_disabled() && items_left(garbage) == BATCH);
}

CASE(environment_turns_interior_pointers_on, .environment = "GC_ALL_INTERIOR_POINTERS=1")
{
	GC_set_all_interior_pointers(0);
	GC_INIT();
	CHECK(GC_get_all_interior_pointers());
	expect_kept(new_batch(.slots = slots, .offset = 24));
}

CASE(environment_gives_hints, .is_silent = true,
     .environment = "GC_FREE_SPACE_DIVISOR=7 GC_FULL_FREQUENCY=5 GC_PAUSE_TIME_TARGET=15 "
		    "GC_ENABLE_INCREMENTAL=1 GC_NPROCS=2 GC_UNMAP_THRESHOLD=2 GC_RETRY_SIGNALS=0 "
		    "GC_FORCE_UNMAP_ON_GCOLLECT=1 GC_USE_ENTIRE_HEAP=1 "
		    "GC_LARGE_ALLOC_WARN_INTERVAL=9")
{
	expect_kept(new_batch(.slots = old_slots()));
	CHECK(GC_get_free_space_divisor() == 7 && GC_get_time_limit() == 15);
}

static void expect_markers(int count)
{
	GC_INIT();
	GC_start_mark_threads();
	CHECK(GC_get_parallel() == count - 1 && GC_parallel == count - 1);
	expect_kept(new_batch(.slots = slots));
}

CASE(environment_sets_the_markers, .environment = "GC_MARKERS=3", .options = "collector=parallel")
{
	expect_markers(3);
}

CASE(a_call_sets_the_markers, .options = "collector=parallel")
{
	GC_set_markers_count(3);
	expect_markers(3);
}

static void collect_and_exit(void)
{
	GC_INIT();
	GC_gcollect();
	exit(0);
}

CASE(environment_logs_to_stderr, .environment = "GC_PRINT_STATS=1", .prints = "ms")
{
	collect_and_exit();
}

CASE(environment_logs_to_a_file, .environment = "GC_PRINT_STATS=1", .is_silent = true)
{
	char path[] = "/tmp/pagegc-test-XXXXXX", text[4096] = "";
	int log = mkstemp(path);

	CHECK(log >= 0 && setenv("GC_LOG_FILE", path, 1) == 0);

	pid_t child = fork();

	if (!child)
		collect_and_exit();
	wait_for_success(child);
	CHECK(unlink(path) == 0 && read(log, text, sizeof(text) - 1) > 0 && strstr(text, "ms"));
}

CASE(pagegc_logs_its_pauses, .only_pagegc = true, .options = "log=stderr",
     .prints = ") Pause Young")
{
	GC_INIT();
	collect_by_allocating();
	collect_by_allocating();
}

CASE(pagegc_stat_sees_the_program, .only_pagegc = true, .options = "heap-max=96m")
{
	GC_INIT();
	collect_by_allocating();
	collect_by_allocating();
	make_old(GC_malloc(4 * MIB));
	CHECK(pagegc_figure("young_collections") > 0 && pagegc_figure("full_collections") > 0);
	CHECK(pagegc_figure("heap_max") == 96 * MIB && pagegc_figure("heap_used") >= 4 * MIB);
}

CASE(pagegc_options_override_the_environment, .only_pagegc = true, .options = "heap-max=96m",
     .environment = "GC_MAXIMUM_HEAP_SIZE=16M")
{
	CHECK(GC_malloc_atomic(40 * MIB) && !GC_malloc_atomic(100 * MIB));
}

CASE(pagegc_names_a_bad_option, .only_pagegc = true, .options = "heap-max=lots", .dies = true,
     .prints = "option heap-max takes a size")
{
	GC_INIT();
}

/* No program for libgc marks cards. */
CASE(pagegc_refuses_the_software_barrier, .only_pagegc = true, .options = "barrier=software",
     .dies = true, .prints = "software")
{
	GC_INIT();
}
