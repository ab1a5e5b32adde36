// SPDX-License-Identifier: MIT
/* Under sticky, the memory of the process follows its live data. */
#include "support/steps.h"
#include "support/sticky.h"
#include "support/text.h"

#include "space/cells/pages.h"

#include <dirent.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Not a target: only a fault takes so long. */
enum { PATIENCE_MS = 20000, POLL_MS = 20 };

static void **kept;

static size_t resident(void)
{
	return process_bytes("VmRSS");
}

/* Odd words, which suit any object. */
static void *new_touched(size_t size, bool has_pointers)
{
	void *object = has_pointers ? pgc_new_pointers(size / sizeof(void *)) : pgc_new_bytes(size);

	CHECK(object);
	return memset(object, 0xff, size);
}

enum { BUFFERS = 48 };

static void replace_buffers(void)
{
	CHECK((kept = pgc_new_pointers(BUFFERS)));
	for (size_t i = 0; i < 3 * BUFFERS; i++)
		kept[i % BUFFERS] = new_touched(MIB + 64, i % 4 == 0);
}

static void buffers_take_their_size(void)
{
	size_t before = resident();

	run_apart(replace_buffers);
	collect_all();
	CHECK_BETWEEN(heap_stats().heap_used, BUFFERS * MIB, (BUFFERS + 3) * MIB);
	CHECK_AT_MOST(resident() - before, (BUFFERS + 8) * MIB);
}

enum { SCATTERED = 40 * MIB, SMALL = 64, ONE_IN = 4096 };

/* One survivor in each 256 KiB. */
static void scatter_survivors(void)
{
	void **all = pgc_new_pointers(SCATTERED / SMALL);

	CHECK(all && (kept = pgc_new_pointers(SCATTERED / SMALL / ONE_IN)));
	for (size_t i = 0; i < SCATTERED / SMALL; i++)
		all[i] = stamp(pgc_new_bytes(SMALL), SMALL, i);
	for (size_t i = 0; i < SCATTERED / SMALL; i++) {
		if (i % ONE_IN == 0)
			kept[i / ONE_IN] = all[i];
		((void *volatile *)all)[i] = NULL;
	}
}

static void check_survivors(void)
{
	for (size_t i = 0; i < SCATTERED / SMALL; i += ONE_IN)
		CHECK(has_stamp(kept[i / ONE_IN], SMALL, i));
}

static void pages_between_survivors_serve_other_sizes(void)
{
	enum { COUNT = 400, SIZE = 100 * KIB };
	uintptr_t low = UINTPTR_MAX, high = 0;
	size_t between = 0;

	run_apart(scatter_survivors);
	collect_all();
	for (size_t i = 0; i < SCATTERED / SMALL / ONE_IN; i++) {
		low = min_size(low, (uintptr_t)kept[i]);
		high = max_size(high, (uintptr_t)kept[i]);
	}

	void **others = pgc_new_pointers(COUNT);

	for (size_t i = 0; i < COUNT; i++) {
		others[i] = new_touched(SIZE, false);
		between += range_contains((struct range){ low, high }, (uintptr_t)others[i]);
	}
	CHECK_AT_LEAST(between, COUNT / 2);
	check_survivors();
}

static void pages_between_survivors_go_back(void)
{
	size_t before = resident();

	run_apart(scatter_survivors);
	CHECK_AT_LEAST(resident(), before + SCATTERED);
	collect_all();
	/* A stale word may keep the array of all, which has 5 MiB. */
	CHECK_AT_MOST(resident(), before + 10 * MIB);
	check_survivors();
}

/* The two have regions of their own, and a few survivors keep those from being freed. */
static void heap_max_bounds_a_change_of_kinds(void)
{
	enum { SIZE = 2000, COUNT = 40 * MIB / SIZE, PHASES = 6, SPARED = 500 };
	size_t before = resident();

	CHECK((kept = pgc_new_pointers(COUNT)));
	for (size_t phase = 0; phase < PHASES; phase++) {
		for (size_t i = 0; i < COUNT; i++)
			if (i % SPARED >= phase)
				kept[i] = NULL;
		for (size_t i = 0; i < COUNT; i++)
			kept[i] = kept[i] ?: new_touched(SIZE, phase % 2);
	}
	/* The tables and the threads of the collector come on top. */
	CHECK_AT_MOST(process_bytes("VmHWM") - before, heap_stats().heap_max + 6 * MIB);
}

static bool has_scavenger(void)
{
	DIR *tasks = opendir("/proc/self/task");
	bool found = false;

	CHECK(tasks);
	for (struct dirent *task; (task = readdir(tasks));) {
		char path[320], name[32] = "";

		snprintf(path, sizeof(path), "/proc/self/task/%s/comm", task->d_name);

		FILE *file = fopen(path, "re");

		if (!file)
			continue;
		found |= fgets(name, sizeof(name), file) && !strcmp(name, "pagegc-idle\n");
		fclose(file);
	}
	closedir(tasks);
	return found;
}

/* Past the interposers, so that a signal would show. */
static void nap(int *naps)
{
	CHECK_AT_MOST(++*naps, PATIENCE_MS / POLL_MS);
	CHECK(!syscall(SYS_nanosleep, &(struct timespec){ 0, POLL_MS * NS_PER_MS }, NULL));
}

static void await_release(size_t most)
{
	size_t pauses = heap_stats().pauses;
	int naps = 0;

	while (resident() > most || has_scavenger())
		nap(&naps);
	CHECK_EQUAL(heap_stats().pauses, pauses);
}

enum { PEAK = 48 * MIB, PIECE = 32 * KIB };

static void make_peak(void)
{
	CHECK((kept = pgc_new_pointers(PEAK / PIECE)));
	for (size_t i = 0; i < PEAK / PIECE; i++)
		kept[i] = new_touched(PIECE, i % 2);
}

static void drop_peak(void)
{
	for (size_t i = 0; i < PEAK / PIECE; i++)
		kept[i] = NULL;
}

/* Eden is large enough for the peak, so the heap has no other reason to shrink. */
#define ROOMY "young-size=100m,marking-trigger=100"

static void free_a_peak(bool is_old)
{
	run_apart(make_peak);
	if (is_old)
		collect_young();
	run_apart(drop_peak);
	(is_old ? pgc_collect_concurrently : pgc_collect_young)();
	CHECK_AT_LEAST(READ_ONCE(cell_pages.idle), PEAK / 2);
}

static void an_idle_process_gives_memory_back(void)
{
	struct item *list = new_list(1000);
	size_t before = resident();

	free_a_peak(false);
	await_release(before + PEAK / 4);
	check_list(list, 1000);
	make_garbage(PEAK);
}

static void it_does_so_after_a_cycle_too(void)
{
	size_t before = resident();

	free_a_peak(true);
	await_release(before + PEAK / 4);
}

static void it_keeps_heap_min(void)
{
	free_a_peak(false);
	sleep_ms(200);
	CHECK(!has_scavenger());
}

/* The first child comes while the scavenger waits, and others until it has ended. */
static void children_have_their_own_scavenger(void)
{
	struct item *list = new_list(1000);
	size_t before = resident();
	pid_t first;
	int naps = 0;

	free_a_peak(false);
	while (!has_scavenger())
		nap(&naps);
	if (!(first = fork())) {
		free_a_peak(false);
		await_release(before + PEAK / 4);
		check_list(list, 1000);
		_exit(0);
	}
	while (has_scavenger()) {
		pid_t child = fork();

		if (!child) {
			make_garbage(MIB);
			collect_all();
			check_list(list, 1000);
			_exit(0);
		}
		await_child(child);
	}
	await_child(first);
	await_release(before + PEAK / 4);
}

enum { SERVERS = 3, ENTRIES = 5000 };

static void *serve(void *unused)
{
	void **cache = pgc_new_pointers(ENTRIES);

	for (size_t i = 0; i < ENTRIES; i++) {
		make_garbage(8 * KIB);
		cache[i] = new_list(256);
	}
	for (size_t i = 0; i < ENTRIES; i++)
		check_list(cache[i], 256);
	return unused;
}

static void grow_a_service(void)
{
	pthread_t threads[SERVERS];

	for (size_t i = 0; i < SERVERS; i++)
		threads[i] = spawn(serve, NULL);
	for (size_t i = 0; i < SERVERS; i++)
		join(threads[i]);
}

static void a_growing_service_stalls_only_for_assists(void **unused)
{
	const char *options = "heap-max=2g,log=gc.log,log-detail=all";

	(void)unused;
	skip_in_guest();
	if (!suite_wants(options))
		return;
	expect_success(options, grow_a_service);

	const char *log = file_text("gc.log");

	assert_holds(log, "Pause Young");

	/* An assist stalls its own thread, and each other one at most once. */
	size_t assists = count_of("] Assist (", log);

	assert_in_range(count_of("Allocation Stall", log), !!assists, SERVERS * assists);
}

/* One object in 16 stays, so blocks fill up evenly, and soon none has a quarter free. */
static void the_holes_of_dense_blocks_serve_a_tight_heap(void)
{
	enum { COUNT = 16 * MIB / 100 * 85 / (SMALL + sizeof(void *)) };

	CHECK((kept = pgc_new_pointers(COUNT)));
	for (size_t i = 0; i < 16 * COUNT; i++)
		kept[i / 16] = new_touched(SMALL, true);
	pgc_collect();

	uint64_t before = heap_stats().pauses;

	for (size_t i = 0; i < 32 * MIB / SMALL; i++)
		new_touched(SMALL, true);
	/* Over 2 MiB are free, and half of that is of use at least. */
	CHECK_AT_MOST(heap_stats().pauses - before, 64);
}

static bool is_resident(uintptr_t page)
{
	unsigned char state;

	return !mincore((void *)page, OS_PAGE_SIZE, &state) && state & 1;
}

/* Blocks of these sizes have one page or several. */
static void memory_is_touched_ahead_of_growth(void)
{
	static const size_t sizes[] = { 64, 448, 5000 };

	CHECK((kept = pgc_new_pointers(MIB)));
	for (size_t count = 0, i = 0; i < ARRAY_SIZE(sizes); i++) {
		size_t limit = cells.page_limit;
		int waited = 0;

		for (size_t bytes = 0; bytes < 24 * MIB || cells.page_limit == limit;
		     bytes += sizes[i])
			kept[count++] = new_touched(sizes[i], false);
		for (; !is_resident(page_address(cells.page_limit)); waited += POLL_MS) {
			CHECK(waited < PATIENCE_MS);
			usleep(POLL_MS * 1000);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STICKY_TEST(buffers_take_their_size, "heap-max=64m", true),
		STICKY_TEST(pages_between_survivors_serve_other_sizes, "heap-max=56m", true),
		STICKY_TEST(pages_between_survivors_go_back, ""),
		STICKY_TEST(heap_max_bounds_a_change_of_kinds, "heap-max=48m", true),
		STICKY_TEST(the_holes_of_dense_blocks_serve_a_tight_heap, "heap-max=16m", true),
		STICKY_TEST(an_idle_process_gives_memory_back, ROOMY),
		STICKY_TEST(it_does_so_after_a_cycle_too, ROOMY, true),
		STICKY_TEST(it_keeps_heap_min, "heap-min=128m," ROOMY, true),
		STICKY_TEST(children_have_their_own_scavenger, ROOMY),
		STICKY_TEST(memory_is_touched_ahead_of_growth, "workers=2,heap-min=128m", true),
		scratch_test(a_growing_service_stalls_only_for_assists),
	};

	return run_suite(tests);
}
