// SPDX-License-Identifier: MIT
/*
 * `kmod` and `kmod-wp`: the range is a heap of /dev/pagegc. The module knows nothing of tracking.
 * It remembers every write, and cleans or protects only the pages that a harvest asks about.
 */
#include "barrier/kmod.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define CAPABILITIES                                                                   \
	(PGC_BARRIER_SELECTIVE | PGC_BARRIER_PLAIN_STORES | PGC_BARRIER_SYSTEM_CALLS | \
	 PGC_BARRIER_CONCURRENT)

static int open_device(struct descriptor *device)
{
	int version;

	if (!descriptor_ensure(device, PAGEGC_DEVICE, O_RDWR))
		return fail(errno, "cannot open " PAGEGC_DEVICE ": %s",
			    errno == ENOENT ? "the module is not loaded" : strerrordesc_np(errno));
	version = ioctl(device->number, PAGEGC_IOC_VERSION, 0UL);
	if (version == PAGEGC_ABI_VERSION)
		return 0;
	descriptor_close(device);
	return fail(EPROTO, PAGEGC_DEVICE " has interface version %d, and this library needs %d",
		    version, PAGEGC_ABI_VERSION);
}

/* A descriptor holds no state, so if the program closed ours, a new one does as well. */
int kmod_call(struct descriptor *device, unsigned long request, void *argument, const char *action)
{
	if (!descriptor_is_ours(device) && open_device(device))
		return -1;

	int result = ioctl(device->number, request, argument);

	if (result < 0)
		return fail(errno, PAGEGC_DEVICE " cannot %s: %s", action, strerrordesc_np(errno));
	return result;
}

static int kmod_open_files(pgc_barrier *barrier)
{
	struct kmod *kmod = barrier->state;

	return descriptor_is_ours(&kmod->device) ? 0 : open_device(&kmod->device);
}

static struct pagegc_range abi_range(struct range range)
{
	return (struct pagegc_range){ range.start, range_size(range) };
}

static int read_status(pgc_barrier *barrier)
{
	struct pagegc_status status = { .heap = barrier->memory->origin };
	struct kmod *kmod = barrier->state;

	if (kmod_call(&kmod->device, PAGEGC_IOC_STATUS, &status, "describe the heap"))
		return -1;
	kmod->spare_page = (void *)(uintptr_t)status.spare;
	barrier->counters.faults += status.counters.write_faults - kmod->faults_counted;
	kmod->faults_counted = status.counters.write_faults;
	return 0;
}

static void forget(pgc_barrier *barrier)
{
	struct kmod *kmod = barrier->state;

	kmod_reads_close(barrier);
	os_unmap(kmod->spare_page, OS_PAGE_SIZE);
	descriptor_close(&kmod->device);
	os_unmap(kmod, sizeof(*kmod));
	barrier->state = NULL;
}

static void kmod_close(pgc_barrier *barrier)
{
	unsigned int tries = 0;

	while (mmap((void *)barrier->range.start, range_size(barrier->range),
		    PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED,
		    -1, 0) == MAP_FAILED)
		if (!os_wait_for_memory(errno, &tries))
			fatal("cannot put plain memory back in place of the module's: %s",
			      strerrordesc_np(errno));
	forget(barrier);
}

static int open_heap(pgc_barrier *barrier, uint64_t flags)
{
	struct pagegc_reserve reserve = { abi_range(barrier->memory->whole), flags,
					  abi_range(barrier->range) };
	struct kmod *kmod = os_map(sizeof(*kmod));

	if (!kmod)
		return fail(errno, "no memory for the barrier");
	barrier->state = kmod;
	if (open_device(&kmod->device)) {
		forget(barrier);
		return -1;
	}
	if (kmod_call(&kmod->device, PAGEGC_IOC_RESERVE, &reserve, "create a heap") ||
	    read_status(barrier)) {
		if (errno == ENOTTY)
			fail(ENOTSUP, "the loaded module is older than this library");
		kmod_close(barrier);
		return -1;
	}
	return 0;
}

static int kmod_open(pgc_barrier *barrier)
{
	return open_heap(barrier, 0);
}

static int kmod_wp_open(pgc_barrier *barrier)
{
	return open_heap(barrier, PAGEGC_CREATE_WRITE_PROTECT);
}

static int kmod_extend(pgc_barrier *barrier, struct range piece)
{
	struct pagegc_pages pages = kmod_pages(barrier, piece);
	struct kmod *kmod = barrier->state;

	return kmod_call(&kmod->device, PAGEGC_IOC_EXTEND, &pages, "extend the heap");
}

static int send_batch(pgc_barrier *barrier, struct kmod_batch *batch)
{
	struct kmod *kmod = barrier->state;
	struct pagegc_harvest harvest = {
		.heap = barrier->memory->origin,
		.flags = batch == &kmod->left_open ? PAGEGC_HARVEST_PEEK : 0,
		.ranges = (uintptr_t)batch->ranges,
		.range_count = batch->count,
		.bitmap = (uintptr_t)kmod->cards,
		.bitmap_words =
			bitmap_bytes(barrier_page(barrier, barrier->range.end)) / sizeof(uint64_t),
	};

	if (!batch->count)
		return 0;
	batch->count = 0;
	barrier->counters.kernel_calls++;
	return kmod_call(&kmod->device, PAGEGC_IOC_HARVEST, &harvest, "harvest");
}

/* A harvest that failed may have left runs behind. */
static int kmod_harvest_begin(pgc_barrier *barrier)
{
	struct kmod *kmod = barrier->state;

	kmod->rearmed.count = kmod->left_open.count = 0;
	return 0;
}

static int kmod_harvest(pgc_barrier *barrier, struct range range, uint64_t *cards, bool rearm)
{
	struct kmod *kmod = barrier->state;
	struct kmod_batch *batch = rearm ? &kmod->rearmed : &kmod->left_open;

	kmod->cards = cards;
	batch->ranges[batch->count++] = abi_range(range);
	return batch->count == PAGEGC_MAX_RANGES ? send_batch(barrier, batch) : 0;
}

static int kmod_harvest_end(pgc_barrier *barrier, unsigned int flags)
{
	struct kmod *kmod = barrier->state;

	(void)flags;
	if (send_batch(barrier, &kmod->rearmed))
		return -1;
	return send_batch(barrier, &kmod->left_open);
}

static int kmod_wp_harvest_end(pgc_barrier *barrier, unsigned int flags)
{
	if (kmod_harvest_end(barrier, flags))
		return -1;
	barrier->counters.kernel_calls++;
	return read_status(barrier);
}

static int kmod_wp_untrack(pgc_barrier *barrier, struct range range)
{
	struct pagegc_pages pages = kmod_pages(barrier, range);
	struct kmod *kmod = barrier->state;

	return kmod_call(&kmod->device, PAGEGC_IOC_UNPROTECT, &pages, "unprotect pages");
}

static int kmod_release(pgc_barrier *barrier, struct range range)
{
	struct pagegc_pages pages = kmod_pages(barrier, range);
	struct kmod *kmod = barrier->state;

	return kmod_call(&kmod->device, PAGEGC_IOC_RELEASE, &pages, "release pages");
}

static int kmod_recover(pgc_barrier *barrier)
{
	struct pagegc_adopt adopt = { .heap = barrier->memory->origin };
	struct kmod *kmod = barrier->state;

	if (kmod_call(&kmod->device, PAGEGC_IOC_ADOPT, &adopt, "adopt the heap"))
		return -1;
	kmod_reads_recover(barrier);
	return read_status(barrier);
}

/*
 * The module copied the heap inside the system call. Adopting it now, not at the first harvest,
 * lets the child release memory before then. If that fails, so will that harvest, with the reason.
 */
static void kmod_fork_child(pgc_barrier *barrier)
{
	struct kmod *kmod = barrier->state;

	kmod->spare_page = NULL;
	kmod->faults_counted = 0;
	kmod_reads_fork_child(barrier);
	(void)kmod_recover(barrier);
}

/* clang-format off */
#define SHARED_HOOKS \
	.capabilities = CAPABILITIES, .close = kmod_close, .extend = kmod_extend, \
	.harvest = kmod_harvest, .harvest_begin = kmod_harvest_begin, .release = kmod_release, \
	.trap_reads = kmod_trap_reads, .expect_revocation = kmod_expect_revocation, \
	.revoke = kmod_revoke, .view = kmod_view, .awaited = kmod_awaited, .restore = kmod_restore, \
	.open_files = kmod_open_files, .recover = kmod_recover, .fork_child = kmod_fork_child
/* clang-format on */

const struct barrier_backend kmod_backend = {
	.name = "kmod",
	.open = kmod_open,
	.harvest_end = kmod_harvest_end,
	SHARED_HOOKS,
};

const struct barrier_backend kmod_wp_backend = {
	.name = "kmod-wp",
	/* One fault that stays in the kernel, as with asynchronous userfaultfd. */
	.fault_cost = 8,
	.open = kmod_wp_open,
	.harvest_end = kmod_wp_harvest_end,
	.untrack = kmod_wp_untrack,
	SHARED_HOOKS,
};
