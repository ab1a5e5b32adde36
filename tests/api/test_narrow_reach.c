// SPDX-License-Identifier: MIT
/* Where a heap for narrow references lies, and how large it can be. */
#include "support/population.h"

#include "heap/heap.h"
#include "os/os.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static bool is_within(struct range range, uintptr_t start, uintptr_t end)
{
	return range.start >= start && range.end <= end;
}

static void use_usual_heap(void)
{
	struct item *list = new_list(200000);

	CHECK(is_within(heap_range(), 16 * GIB, 22 * GIB));
	for (size_t i = 0; i < heap.memory->table_count; i++)
		CHECK(heap.memory->tables[i].start >= NARROW_REACH);

	pid_t child = fork();

	make_garbage(8 * MIB);
	collect_all();
	check_list(list, 200000);
	if (!child)
		_exit(0);
	await_child(child);
}

static void a_usual_heap_lies_among_unusual_numbers(void **state)
{
	(void)state;
	expect_success_on_each_collector("narrow=1", use_usual_heap);
	expect_success("narrow=1,heap-max=12g", use_usual_heap);
}

/* Their pages are never touched, but for the last. sticky's bitmaps for all would take 2 GiB. */
static void fill_the_reach(void)
{
	const size_t size = 500 * MIB;
	uint32_t *objects = pgc_narrow_new_pointers(NARROW_REACH / size);
	const size_t most = objects_may_move() ? SIZE_MAX : 10;
	size_t count = 0;

	CHECK_AT_LEAST(range_size(heap.memory->whole), 31 * GIB);
	for (char *object; count < most && (object = pgc_new_bytes(size)); count++) {
		CHECK((uintptr_t)object + size <= NARROW_REACH);
		objects[count] = (uintptr_t)object >> NARROW_SHIFT;
		object[size - 1] = (char)count;
	}
	CHECK(count == most || (errno == ENOMEM && count * size >= 29 * GIB));
	collect_all();
	for (size_t i = 0; i < count; i++)
		CHECK(((char *)((uintptr_t)objects[i] << NARROW_SHIFT))[size - 1] == (char)i);
}

static void the_largest_heap_has_nearly_all_of_the_reach(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_on_each_collector("narrow=1,heap-max=32g", fill_the_reach);
}

static void ask_for_too_much(void)
{
	CHECK(pgc_init("narrow=1,heap-max=33g") == -1 && errno == EINVAL);
	CHECK(strstr(pgc_error(), "heap-max") && strstr(pgc_error(), "32g"));
	CHECK(pgc_init("narrow=1,heap-min=1t") == -1 && strstr(pgc_error(), "heap-min"));
	CHECK(pgc_init("heap-max=33g") == 0 && heap_range().start > NARROW_REACH);
}

static void a_heap_beyond_the_reach_is_refused(void **state)
{
	(void)state;
	expect_success(NULL, ask_for_too_much);
}

static void start_beside_a_mapping(void)
{
	const struct range taken = { 18 * GIB, 21 * GIB };

	CHECK(os_map_at(taken));
	CHECK(pgc_init("narrow=1") == 0);
	check_list(new_list(1000), 1000);
	CHECK(is_within(heap_range(), taken.end, NARROW_REACH));
}

static void start_without_room(void)
{
	const struct range taken = { GIB, NARROW_REACH };

	CHECK(mmap((void *)taken.start, range_size(taken), PROT_NONE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != MAP_FAILED);
	CHECK(pgc_init("narrow=1") == -1 && errno == ENOMEM);
	CHECK(strstr(pgc_error(), "narrow references"));
}

static void the_heap_goes_around_other_mappings(void **state)
{
	(void)state;
	expect_success_with_each_in_environment(start_beside_a_mapping);
	expect_success(NULL, start_without_room);
}

static void *call_plugin(void)
{
	void *plugin = dlopen(BUILD_DIR "/tests/plugins/narrow.so", RTLD_NOW);

	CHECK(plugin);
	return ((void *(*)(void *))dlsym(plugin, "new_narrow_pair"))(pgc_new_bytes(8));
}

static void be_refused(void)
{
	CHECK(!call_plugin() && errno == ENOTSUP && strstr(pgc_error(), "narrow=1"));
}

static void be_served(void)
{
	CHECK(call_plugin());
}

static void load_before_the_start(void)
{
	CHECK(dlopen(BUILD_DIR "/tests/plugins/narrow.so", RTLD_NOW));
	CHECK(pgc_init("narrow=0") == 0);
	be_served();
}

static void a_late_plugin_needs_the_option(void **state)
{
	(void)state;
	expect_success_on_each_collector("", be_refused);
	expect_success_on_each_collector("narrow=1", be_served);
	expect_success(NULL, load_before_the_start);
}

int main(void)
{
	const struct CMUnitTest cases[] = {
		cmocka_unit_test(a_usual_heap_lies_among_unusual_numbers),
		cmocka_unit_test(the_largest_heap_has_nearly_all_of_the_reach),
		cmocka_unit_test(a_heap_beyond_the_reach_is_refused),
		cmocka_unit_test(the_heap_goes_around_other_mappings),
		cmocka_unit_test(a_late_plugin_needs_the_option),
	};

	return run_suite(cases);
}
