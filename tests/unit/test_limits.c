// SPDX-License-Identifier: MIT
/* The limits of cgroups and of the process: how they are read, and that the heap keeps to them. */
#include "os/limits.h"
#include "support/text.h"
#include "support/population.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define GROUPS "sys/fs/cgroup/"

/* Writes a line to a file, and makes its folders. */
static void put(const char *name, const char *line)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s", name);
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}

	FILE *file = fopen(path, "we");

	CHECK(file && fprintf(file, "%s\n", line) > 0 && fclose(file) == 0);
}

static void expect_limits(size_t memory, size_t cpus)
{
	struct limits limits = limits_read(".");
	cpu_set_t usable;

	assert_int_equal(sched_getaffinity(0, sizeof(usable), &usable), 0);
	assert_int_equal(limits.cgroup_memory, memory);
	assert_int_equal(limits.cpus, min_size(cpus, CPU_COUNT(&usable)));
}

static void version_2_takes_the_least_of_all_ancestors(void **state)
{
	(void)state;
	put("proc/self/cgroup", "0::/a.slice/b c:d");
	put(GROUPS "a.slice/b c:d/memory.max", "max");
	put(GROUPS "a.slice/b c:d/cpu.max", "max 100000");
	put(GROUPS "a.slice/sibling/memory.max", "4096");
	expect_limits(SIZE_MAX, SIZE_MAX);
	put(GROUPS "a.slice/b c:d/memory.max", "8589934592");
	put(GROUPS "a.slice/b c:d/cpu.max", "110000 100000");
	expect_limits(8 * GIB, 2);
	put(GROUPS "a.slice/memory.max", "1073741824");
	put(GROUPS "a.slice/cpu.max", "5000 100000");
	expect_limits(GIB, 1);
	put(GROUPS "a.slice/memory.high", "536870912");
	expect_limits(512 * MIB, 1);
}

static void version_1_has_a_tree_for_each_controller(void **state)
{
	(void)state;
	put("proc/self/cgroup", "5:pids:/job\n4:memory:/job\n3:cpu,cpuacct:/other\n0::/job");
	put(GROUPS "memory/memory.limit_in_bytes", "9223372036854771712");
	put(GROUPS "memory/job/memory.limit_in_bytes", "268435456");
	put(GROUPS "memory/other/memory.limit_in_bytes", "4096");
	put(GROUPS "cpu,cpuacct/other/cpu.cfs_period_us", "100000");
	put(GROUPS "cpu,cpuacct/other/cpu.cfs_quota_us", "-1");
	expect_limits(256 * MIB, SIZE_MAX);
	put(GROUPS "cpu,cpuacct/other/cpu.cfs_quota_us", "100000");
	expect_limits(256 * MIB, 1);
}

static void a_container_sees_its_group_at_the_top(void **state)
{
	(void)state;
	put("proc/self/cgroup", "9:memory:/docker/0123abcd");
	put(GROUPS "memory/memory.limit_in_bytes", "134217728");
	expect_limits(128 * MIB, SIZE_MAX);
	put("proc/self/cgroup", "0::/");
	put(GROUPS "memory.max", "67108864");
	expect_limits(64 * MIB, SIZE_MAX);
}

static void what_cannot_be_read_is_no_limit(void **state)
{
	(void)state;
	expect_limits(SIZE_MAX, SIZE_MAX);
	put("proc/self/cgroup", "\nnonsense\n1:\n0::/job");
	put(GROUPS "job/memory.max", "");
	put(GROUPS "job/memory.high", "plenty");
	put(GROUPS "job/cpu.max", "100000");
	put(GROUPS "cpu.max", "100000 0");
	expect_limits(SIZE_MAX, SIZE_MAX);
}

/* Reaching ENOMEM, where the kernel would have refused or killed, is the test. */
static no_inline void fill_heap(size_t least, size_t most)
{
	enum { SIZE = 64 * 1024 };
	void **table = pgc_new_pointers(most / SIZE + 1);
	size_t count = 0;

	CHECK(table);
	while (count <= most / SIZE && (table[count] = pgc_new_bytes(SIZE)))
		memset(table[count++], 1, SIZE);
	CHECK(errno == ENOMEM);
	CHECK_BETWEEN(count * SIZE, least, most);
	memset(table, 0, count * sizeof(void *));
	PGC_KEEP_ALIVE(table);
}

static int limited_resource;

static void run_under_rlimit(void)
{
	struct rlimit limit = { 256 * MIB, 256 * MIB };

	CHECK(setrlimit(limited_resource, &limit) == 0);
	CHECK(pgc_init("heap-min=1g") == -1 && errno == ENOMEM);
	CHECK(strstr(pgc_error(), "address space") && strstr(pgc_error(), "1024 MiB"));
	CHECK(pgc_init("workers=4") == 0);
	if (!in_guest())
		fill_heap(32 * MIB, 128 * MIB);
	check_list(new_list(10000), 10000);
	collect_all();
	CHECK(mmap(NULL, 32 * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

/* No worker's stack fits any more, nor anything else that a pause might ask for. */
static void run_at_rlimit(void)
{
	struct rlimit limit = { process_bytes("VmSize") + 256 * KIB, RLIM_INFINITY };
	struct item *list = new_list(10000);

	CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
	fill_heap(MIB, 4 * MIB);
	collect_all();
	check_list(list, 10000);
}

static void the_heap_fits_the_address_space(void **state)
{
	(void)state;
	limited_resource = RLIMIT_AS;
	if (in_guest())
		expect_success(NULL, run_under_rlimit);
	else
		expect_success_with_each_in_environment(run_under_rlimit);
	limited_resource = RLIMIT_DATA;
	expect_success(NULL, run_under_rlimit);
	expect_success_on_each_collector("heap-max=4m", run_at_rlimit);
}

static void start_many_workers(void)
{
	size_t before = process_bytes("VmSize");

	collect_all();
	CHECK_BETWEEN(process_bytes("VmSize") - before, 63 * 512 * KIB, 48 * MIB);
}

static void workers_take_little_address_space(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success("collector=parallel,workers=64,heap-max=16m", start_many_workers);
}

/* As under Docker's default profile. */
static void run_in_sandbox(void)
{
	refuse_system_call(SYS_io_uring_setup);
	refuse_system_call(SYS_userfaultfd);
	CHECK(pgc_init("heap-max=16m,young-size=256k,log=/dev/null,verify=1") == 0);

	struct item *list = new_list(20000);

	pgc_collect_concurrently();
	list->next = new_list(19999);
	pgc_collect_concurrently();
	check_list(list, 20000);
}

static void each_collector_runs_in_a_sandbox(void **state)
{
	(void)state;
	skip_in_guest();
	expect_success_with_each_in_environment(run_in_sandbox);
}

static void join_cgroup(void)
{
	CHECK(chdir("/") == 0);
	put(GROUPS "pagegc-limits/memory.max", "96m");
	put(GROUPS "pagegc-limits/cpu.max", "100000 100000");
	put(GROUPS "pagegc-limits/cgroup.procs", "0");
}

static void fill_in_cgroup(void)
{
	join_cgroup();
	CHECK(pgc_init("collector=parallel,log=stderr,log-detail=phases") == 0);
	CHECK_EQUAL(heap_stats().heap_max, 48 * MIB);
	fill_heap(32 * MIB, 48 * MIB);
}

static void churn_in_cgroup(void)
{
	join_cgroup();
	CHECK(pgc_init("heap-max=4g") == 0);

	/* Left alone, the heap would grow to more than twice this. */
	struct crowd crowd = new_crowd(48 * MIB / (16 * KIB), 16 * KIB);

	for (size_t i = 0; i < 2 * crowd.count; i++)
		crowd.members[i % crowd.count] =
			stamp(pgc_new_bytes(crowd.size), crowd.size, i % crowd.count);
	crowd_moved(&crowd);
}

static void the_heap_fits_a_real_cgroup(void **state)
{
	(void)state;
	need_guest("makes a cgroup");

	struct outcome outcome = run_child(NULL, fill_in_cgroup);

	if (outcome.status || !strstr(outcome.output, "Using 1 workers of 1"))
		fail_msg("status %#x: %s", outcome.status, outcome.output);
	expect_success(NULL, churn_in_cgroup);
	setenv("PAGEGC_OPTIONS", "collector=g1", 1);
	expect_success(NULL, churn_in_cgroup);
	setenv("PAGEGC_OPTIONS", "collector=parallel", 1);
	expect_success(NULL, churn_in_cgroup);
	setenv("PAGEGC_OPTIONS", strcmp(guest_collector(), "cms") ? "collector=z" : "collector=cms",
	       1);
	expect_success(NULL, churn_in_cgroup);
	unsetenv("PAGEGC_OPTIONS");
	assert_int_equal(rmdir("/" GROUPS "pagegc-limits"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(version_2_takes_the_least_of_all_ancestors),
		scratch_test(version_1_has_a_tree_for_each_controller),
		scratch_test(a_container_sees_its_group_at_the_top),
		scratch_test(what_cannot_be_read_is_no_limit),
		cmocka_unit_test(the_heap_fits_the_address_space),
		cmocka_unit_test(workers_take_little_address_space),
		cmocka_unit_test(each_collector_runs_in_a_sandbox),
		cmocka_unit_test(the_heap_fits_a_real_cgroup),
	};

	return run_suite(tests);
}
