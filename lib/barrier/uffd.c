// SPDX-License-Identifier: MIT
/*
 * Asynchronous write protection (Linux 6.7). The kernel answers a write to a protected page by
 * lifting the protection, and PAGEMAP_SCAN lists and protects the unprotected pages in one step.
 *
 * Tracking makes no call: a page that was never protected reads as written. That also covers
 * pages that are yet to be touched, or were released, since they arrive unprotected.
 */
#include "barrier/uffd.h"

#include "os/system_call.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's ABI, under names of our own, since older headers lack it. */
struct scan_request {
	uint64_t size, flags, start, end, walk_end;
	uint64_t runs, run_count, max_pages;
	uint64_t inverted, required, any_of, returned;
};

#define SCAN_IOCTL _IOWR('f', 16, struct scan_request)
#define OPEN_FLAGS (O_CLOEXEC | O_NONBLOCK)

enum {
	FEATURE_WP_UNPOPULATED = 1 << 13,
	FEATURE_WP_ASYNC = 1 << 15,
	SCAN_PROTECT_MATCHING = 1 << 0,
	SCAN_REQUIRE_ASYNC = 1 << 1,
	CATEGORY_WRITTEN = 1 << 1,
};

/* Returns 0, or -1 through fail(). */
#define UFFD_CALL(faults, request, argument) \
	(ioctl(faults, request, argument) ? barrier_refused(#request) : 0)

int uffd_register(int faults, struct range range, uint64_t modes)
{
	struct uffdio_register request = { .range = { range.start, range_size(range) },
					   .mode = modes };

	/* Past the interposer, which would take it for the program's. */
	return os_system_call(SYS_ioctl, faults, UFFDIO_REGISTER, (long)&request, 0, 0, 0) ?
		       barrier_refused("UFFDIO_REGISTER") :
		       0;
}

int uffd_unregister(int faults, struct range range)
{
	struct uffdio_range request = { range.start, range_size(range) };

	return UFFD_CALL(faults, UFFDIO_UNREGISTER, &request);
}

/* One that also gets the faults taken inside system calls, or -1. */
static int open_privileged(void)
{
	int faults = syscall(SYS_userfaultfd, OPEN_FLAGS);

	if (faults >= 0)
		return faults;

	/* These are no cancellation points, unlike open and close. */
	int device = syscall(SYS_openat, AT_FDCWD, "/dev/userfaultfd", O_RDWR | O_CLOEXEC);

	if (device < 0)
		return -1;
	faults = ioctl(device, USERFAULTFD_IOC_NEW, OPEN_FLAGS);
	syscall(SYS_close, device);
	return faults;
}

static int uffd_open_files(pgc_barrier *barrier)
{
	return barrier_open_file(&barrier->files[PAGEMAP], "/proc/thread-self/pagemap", O_RDONLY);
}

/* One registration for the whole range: it splits no mapping, and changes no page. */
static int connect_range(pgc_barrier *barrier)
{
	struct descriptor *faults = &barrier->files[FAULTS];
	struct uffdio_api api = { .api = UFFD_API,
				  .features = FEATURE_WP_ASYNC | FEATURE_WP_UNPOPULATED |
					      UFFD_FEATURE_THREAD_ID };
	bool privileged = barrier->traps_reads && descriptor_adopt(faults, open_privileged());

	if (!privileged &&
	    !descriptor_adopt(faults, syscall(SYS_userfaultfd, OPEN_FLAGS | UFFD_USER_MODE_ONLY)))
		return barrier_refused("userfaultfd");
	if (ioctl(faults->number, UFFDIO_API, &api))
		return fail(ENOTSUP,
			    "userfaultfd has no asynchronous write protection (Linux 6.7)");
	if (uffd_open_files(barrier) ||
	    uffd_register(faults->number, barrier->range, UFFDIO_REGISTER_MODE_WP))
		return -1;
	if (barrier->traps_reads)
		barrier_gain(barrier, privileged ? BARRIER_READ_CAPABILITIES : PGC_BARRIER_READS);
	return 0;
}

/* Closing is not enough while a child still holds a copy of the descriptor. */
static void disconnect(pgc_barrier *barrier)
{
	keeper_retire(barrier);
	chunks_forget(barrier);
	if (descriptor_is_ours(&barrier->files[FAULTS]))
		uffd_unregister(barrier->files[FAULTS].number, barrier->range);
	descriptor_close(&barrier->files[FAULTS]);
	barrier_lose(barrier, BARRIER_READ_CAPABILITIES);
}

/* The keeper and the descriptors are the parent's, so they go first. */
static void uffd_fork_child(pgc_barrier *barrier)
{
	os_discard(&uffd_of(barrier)->keeper, sizeof(struct keeper));
	barrier_close_files(barrier);
	disconnect(barrier);
}

static void uffd_close(pgc_barrier *barrier)
{
	disconnect(barrier);
	keeper_close(barrier);
}

/* If this is refused, so is the piece's next scan, and recovering registers the whole range. */
static int uffd_extend(pgc_barrier *barrier, struct range piece)
{
	const struct descriptor *faults = &barrier->files[FAULTS];

	if (descriptor_is_ours(faults))
		uffd_register(faults->number, piece, UFFDIO_REGISTER_MODE_WP);
	return 0;
}

static int uffd_untrack(pgc_barrier *barrier, struct range range)
{
	struct uffdio_writeprotect lift = { .range = { range.start, range_size(range) },
					    .mode = UFFDIO_WRITEPROTECT_MODE_DONTWAKE };
	int faults = barrier_descriptor(&barrier->files[FAULTS]);

	return faults < 0 ? -1 : UFFD_CALL(faults, UFFDIO_WRITEPROTECT, &lift);
}

int uffd_recover(pgc_barrier *barrier)
{
	disconnect(barrier);
	if (connect_range(barrier)) {
		descriptor_close(&barrier->files[FAULTS]);
		return -1;
	}
	/* Some kernels keep a lost registration's bits, on pages that have become writable. */
	return uffd_untrack(barrier, barrier->range);
}

static int uffd_harvest_begin(pgc_barrier *barrier)
{
	/* With a keeper, the scan would not notice that the program has closed this one. */
	if (barrier->traps_reads && barrier_descriptor(&barrier->files[FAULTS]) < 0)
		return -1;
	return barrier_descriptor(&barrier->files[PAGEMAP]) < 0 ? -1 : 0;
}

int uffd_next_written(int pagemap, struct range *range, bool rearm, struct scan_run *runs,
		      size_t most)
{
	/* Asking for this one category alone takes the kernel's fast path. */
	struct scan_request request = {
		.size = sizeof(request),
		.flags = SCAN_REQUIRE_ASYNC | (rearm ? SCAN_PROTECT_MATCHING : 0),
		.start = range->start,
		.end = range->end,
		.runs = (uintptr_t)runs,
		/* The kernel allocates and clears a buffer of this size. */
		.run_count = min_size(most, range_size(*range) / OS_PAGE_SIZE / 2 + 1),
		.required = CATEGORY_WRITTEN,
		.returned = CATEGORY_WRITTEN,
	};
	int count = ioctl(pagemap, SCAN_IOCTL, &request);

	if (count >= 0 && request.walk_end <= range->start) {
		errno = EIO;
		return -1;
	}
	range->start = request.walk_end;
	return count;
}

int uffd_scan(pgc_barrier *barrier, struct range range, uint64_t *pages, bool rearm,
	      uint64_t *calls)
{
	struct uffd *uffd = barrier->state;
	/* For a worker that finds the large buffer taken. */
	struct scan_run few[32];
	bool is_taken = __atomic_exchange_n(&uffd->runs_are_taken, true, __ATOMIC_ACQUIRE);
	struct scan_run *runs = is_taken ? few : uffd->runs;
	int count = 0;

	while (range.start < range.end && count >= 0) {
		count = uffd_next_written(barrier->files[PAGEMAP].number, &range, rearm, runs,
					  is_taken ? ARRAY_SIZE(few) : ARRAY_SIZE(uffd->runs));
		__atomic_fetch_add(calls, 1, __ATOMIC_RELAXED);
		for (int i = 0; i < count; i++)
			barrier_mark(barrier, pages, (struct range){ runs[i].start, runs[i].end });
	}
	if (is_taken)
		explicit_bzero(few, sizeof(few));
	else
		store_release(uffd->runs_are_taken, false);
	return count < 0 ? barrier_refused("PAGEMAP_SCAN") : 0;
}

static int uffd_harvest(pgc_barrier *barrier, struct range range, uint64_t *cards, bool rearm)
{
	return uffd_scan(barrier, range, cards, rearm, &barrier->counters.kernel_calls);
}

const struct pgc_backend uffd_backend = {
	.name = "uffd",
	.state_size = sizeof(struct uffd),
	.capabilities = PGC_BARRIER_SELECTIVE | PGC_BARRIER_PLAIN_STORES |
			PGC_BARRIER_SYSTEM_CALLS | PGC_BARRIER_CONCURRENT,
	.fault_cost = 8,
	.reports_in_parallel = true,
	.silent_faults = true,
	.open = connect_range,
	.close = uffd_close,
	.extend = uffd_extend,
	.harvest_begin = uffd_harvest_begin,
	.harvest = uffd_harvest,
	.untrack = uffd_untrack,
	.release = uffd_release,
	.reads = &uffd_read_backend,
	.open_files = uffd_open_files,
	.recover = uffd_recover,
	.fork_child = uffd_fork_child,
};
