// SPDX-License-Identifier: MIT
/* The heap and its tables are mapped as they grow, under every barrier, and around nobody else. */
#include "support/population.h"
#include "support/text.h"

#include "heap/heap.h"
#include "os/os.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIZE = 16 * 1024, MOST = 4096 };

/* Each holds a list on its last page, where only the barrier can tell of it. */
static struct item ***holders;
static size_t count;

static struct item **slot_of(size_t index)
{
	return &holders[index][SIZE / sizeof(void *) - 1];
}

/* Returns whether there was room. */
static bool add_holders(size_t bytes)
{
	if (!holders)
		holders = pgc_new_pointers(MOST);
	for (size_t end = count + bytes / SIZE; count < end; count++) {
		void *holder = pgc_new_pointers(SIZE / sizeof(void *));

		if (!holder)
			return false;
		holders[count] = holder;
	}
	return true;
}

static void store_young_and_check(void)
{
	for (size_t i = 0; i < count; i++) {
		struct item *list = new_list(1 + i % 3);

		*slot_of(i) = list;
	}
	pgc_collect_young();
	new_list(3 * count);
	for (size_t i = 0; i < count; i++)
		check_list(*slot_of(i), 1 + i % 3);
}

static void start_vast_heap(void)
{
	size_t before = process_bytes("VmSize"), data = in_guest() ? 16 * MIB : 64 * MIB;
	/* The module's read barrier maps the heap twice. */
	size_t views = in_guest() ? 2 : 1;

	CHECK(pgc_init("heap-max=4t") == 0);
	CHECK_AT_MOST(process_bytes("VmSize") - before, 64 * MIB + (views - 1) * 16 * MIB);
	CHECK(add_holders(data));
	pgc_collect();
	CHECK_AT_MOST(process_bytes("VmSize") - before, views * (96 * MIB + 2 * data));
}

static void a_vast_heap_maps_what_it_uses(void **state)
{
	(void)state;
	expect_success_with_each_in_environment(start_vast_heap);
}

static void grow_and_store(void)
{
	size_t before = range_size(heap_range());

	while (range_size(heap_range()) == before)
		CHECK(add_holders(MIB));
	CHECK(add_holders(2 * MIB));
	pgc_collect();
	store_young_and_check();
	store_young_and_check();
}

static void grow_across_a_fork(void)
{
	grow_and_store();
	CHECK(!pgc_barrier_read_counters(heap.barrier).blind_harvests);

	pid_t child = fork();

	/* Before the child's first harvest, so before it has a barrier of its own. */
	grow_and_store();
	CHECK_AT_MOST(pgc_barrier_read_counters(heap.barrier).blind_harvests, !child);
	if (!child)
		_exit(0);
	await_child(child);
}

static bool is_available(const char *barrier)
{
	void *page = os_map(OS_PAGE_SIZE);
	pgc_barrier *opened = pgc_barrier_open(barrier, page, OS_PAGE_SIZE);

	pgc_barrier_close(opened);
	os_unmap(page, OS_PAGE_SIZE);
	return opened;
}

static void every_barrier_covers_what_is_mapped_later(void **state)
{
	char options[128];

	(void)state;
	for (size_t i = 0; pgc_barrier_list(i); i++) {
		const char *barrier = pgc_barrier_list(i);

		if (!is_available(barrier) || (in_guest() && strcmp(barrier, "kmod") != 0 &&
					       strcmp(barrier, "softdirty") != 0))
			continue;
		for (int is_z = 0; is_z < 2; is_z++) {
			snprintf(options, sizeof(options), "%s,barrier=%s,heap-max=256m,verify=%d",
				 is_z ? RESTLESS_Z : RESTLESS_STICKY, barrier, !in_guest());
			expect_success(options, grow_across_a_fork);
		}
	}
}

/* Inaccessible, so that the collector cannot take it for its own unnoticed. */
static void *obstruct(uintptr_t page)
{
	CHECK(mmap((void *)page, OS_PAGE_SIZE, PROT_NONE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == (void *)page);
	return (void *)page;
}

static void grow_up_to(void *below, void *above)
{
	void **foreign = pgc_new_pointers(2);

	foreign[0] = below;
	foreign[1] = above;
	CHECK(!add_holders(MOST * SIZE) && errno == ENOMEM);
	CHECK(strstr(pgc_error(), "can map no more"));
	CHECK_BETWEEN(count * SIZE, 8 * MIB, 32 * MIB);
	CHECK(foreign[0] == below && foreign[1] == above);
	CHECK(munmap(above, OS_PAGE_SIZE) == 0 && add_holders(24 * MIB));
	store_young_and_check();
}

static void obstruct_the_heap(void)
{
	struct range range = heap_range();

	grow_up_to(objects_may_move() ? obstruct(range.start - 5 * MIB) : NULL,
		   obstruct(range.end + 5 * MIB));
}

static void *obstruct_marks(uintptr_t address)
{
	uintptr_t entry = (uintptr_t)heap.marks + (address - heap.base) / PGC_GRANULE / 8;

	return obstruct(align_down(entry, OS_PAGE_SIZE));
}

static void obstruct_a_table(void)
{
	struct range range = heap_range();

	grow_up_to(objects_may_move() ? obstruct_marks(range.start - 5 * MIB) : NULL,
		   obstruct_marks(range.end + 5 * MIB));
}

static void growth_ends_at_a_mapping_of_the_program(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_on_each_collector("heap-max=256m,region-size=1m", obstruct_the_heap);
	expect_success_on_each_collector("heap-max=256m,region-size=1m", obstruct_a_table);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_vast_heap_maps_what_it_uses),
		cmocka_unit_test(every_barrier_covers_what_is_mapped_later),
		cmocka_unit_test(growth_ends_at_a_mapping_of_the_program),
	};

	return run_suite(tests);
}
