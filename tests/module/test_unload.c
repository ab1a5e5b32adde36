// SPDX-License-Identifier: MIT
/* Runs after the other suites, whose cgroups are gone and whose charges have fallen to CGROUP. */
#include "module/heap.h"

#include <inttypes.h>
#include <linux/kernel-page-flags.h>
#include <sys/stat.h>

/*
 * Pages charged to CGROUP, apart from the page cache, whose pages leave their LRU list while the
 * kernel moves them. The module marks no page as up to date.
 */
static size_t pages_charged(bool lists)
{
	int cgroups = open("/proc/kpagecgroup", O_RDONLY),
	    flags = open("/proc/kpageflags", O_RDONLY);
	uint64_t owners[4096], bits;
	size_t count = 0, frame = 0;
	struct stat cgroup;
	ssize_t length;

	CHECK(cgroups >= 0 && flags >= 0 && stat(CGROUP, &cgroup) == 0);
	while ((length = read(cgroups, owners, sizeof(owners))) > 0) {
		for (ssize_t i = 0; i < length / 8; i++, frame++) {
			if (owners[i] != cgroup.st_ino)
				continue;
			CHECK(pread(flags, &bits, 8, (off_t)frame * 8) == 8);
			if (bits & (1 << KPF_LRU | 1 << KPF_UPTODATE))
				continue;
			count++;
			if (lists)
				dprintf(STDERR_FILENO,
					"page %zx is still charged, with flags %" PRIx64 "\n",
					frame, bits);
		}
	}
	CHECK(length == 0);
	close(cgroups);
	close(flags);
	return count;
}

static long unload(void)
{
	return syscall(SYS_delete_module, "pagegc", O_NONBLOCK);
}

static void unloading_is_refused_while_a_heap_is_mapped(void)
{
	CHECK_ERRNO(unload(), EWOULDBLOCK);
	write_file(CGROUP "/cgroup.subtree_control", "-memory");
	write_file(CGROUP "/cgroup.procs", "0");

	struct heap heap = heap_new(1000);
	void *spare = (void *)(uintptr_t)status_of(heap).spare;

	fill(heap, 1);
	write_file(CGROUP "/../command/cgroup.procs", "0");
	close(device);
	CHECK_ERRNO(unload(), EWOULDBLOCK);
	/* The count can see a heap's pages. */
	CHECK(pages_charged(false) >= heap.pages);

	CHECK(munmap(spare, PAGE) == 0);
	CHECK_ERRNO(unload(), EWOULDBLOCK);
	CHECK(is_filled(heap, 1));
}

/*
 * An idle CPU holds on to the top page table of the last process that it ran, dead or alive, and to
 * ordinary pages that are yet to join an LRU list. MADV_COLD begins by collecting those.
 * Compaction does too, but leaves new ones behind.
 */
static void drain_every_cpu(void)
{
	char *page = reserve(1);

	for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++) {
		move_to_cpu(cpu);
		CHECK(madvise(page, PAGE, MADV_COLD) == 0);
	}
}

/* The kernel frees files and page tables a little later. Leaked slab objects make it complain. */
static void then_the_module_unloads_and_no_page_has_leaked(void)
{
	int patience = 50;

	close(device);
	while (unload())
		CHECK(errno == EWOULDBLOCK && patience-- && !usleep(100000));
	CHECK_ERRNO(open(PAGEGC_DEVICE, O_RDWR), ENOENT);
	for (; drain_every_cpu(), pages_charged(!patience); usleep(100000))
		CHECK(patience--);
}

int main(void)
{
	static const struct test_case cases[] = {
		DIRTY_BITS(unloading_is_refused_while_a_heap_is_mapped),
		DIRTY_BITS(then_the_module_unloads_and_no_page_has_leaked),
	};

	return run_cases(cases, COUNT(cases), NULL);
}
