// SPDX-License-Identifier: MIT
/*
 * `kmod` and `kmod-wp`: the range is a heap of /dev/pagegc. The module knows nothing of tracking.
 * It remembers every write, and cleans or protects only the pages that a harvest asks about.
 * It moves revoked pages to a second mapping, the view.
 */
#include "barrier/backend.h"
#include "kmod/pagegc_abi.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

/* In barrier->files. Rounds have their own, since another thread may be reopening the other. */
enum device { FOR_CARDS, FOR_ROUNDS };

/* Colours are made of the top bits of a 47-bit address. */
enum { COLOUR_SHIFT = 41, COLOURS = 64 };

_Static_assert(PGC_MAX_REVOKED <= PAGEGC_MAX_REVOKED, "a round is one call");

/* Runs are sent together, since each call flushes the TLB. */
struct kmod_batch {
	size_t count;
	struct pagegc_range ranges[PAGEGC_MAX_RANGES];
};

/* A child starts again from zeroes. */
struct kmod {
	void *spare_page;
	uint64_t faults_counted, waits_counted;
	uintptr_t colour; /* the address bits that select the view; 0 if there is none */
	const struct pagegc_notice *notice;
	pid_t server; /* the last that the module has heard of in this round */
	uint64_t *cards;
	struct kmod_batch rearmed, left_open;
};

static int open_device(struct descriptor *device)
{
	int version;

	if (descriptor_is_ours(device))
		return 0;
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
static int kmod_call(pgc_barrier *barrier, enum device device, unsigned long request,
		     void *argument, const char *action)
{
	if (open_device(&barrier->files[device]))
		return -1;

	int result = ioctl(barrier->files[device].number, request, argument);

	if (result < 0)
		return fail(errno, PAGEGC_DEVICE " cannot %s: %s", action, strerrordesc_np(errno));
	return result;
}

static struct pagegc_range abi_range(struct range range)
{
	return (struct pagegc_range){ range.start, range_size(range) };
}

static int call_on_pages(pgc_barrier *barrier, enum device device, unsigned long request,
			 struct range range, const char *action)
{
	struct pagegc_pages pages = { .heap = barrier->memory->origin, .range = abi_range(range) };

	return kmod_call(barrier, device, request, &pages, action);
}

static int kmod_open_files(pgc_barrier *barrier)
{
	return open_device(&barrier->files[FOR_CARDS]);
}

/* That is `kmod-wp`. */
static bool write_protects(const pgc_barrier *barrier)
{
	return barrier->backend->fault_cost;
}

static int read_status(pgc_barrier *barrier)
{
	struct pagegc_status status = { .heap = barrier->memory->origin };
	struct kmod *kmod = barrier->state;

	if (kmod_call(barrier, FOR_CARDS, PAGEGC_IOC_STATUS, &status, "describe the heap"))
		return -1;
	kmod->spare_page = (void *)(uintptr_t)status.spare;
	barrier->counters.faults += status.counters.write_faults - kmod->faults_counted;
	kmod->faults_counted = status.counters.write_faults;
	return 0;
}

static void kmod_close(pgc_barrier *barrier)
{
	struct kmod *kmod = barrier->state;
	unsigned int tries = 0;

	while (mmap((void *)barrier->range.start, range_size(barrier->range),
		    PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED,
		    -1, 0) == MAP_FAILED)
		if (!os_wait_for_memory(errno, &tries))
			fatal("cannot put plain memory back in place of the module's: %s",
			      strerrordesc_np(errno));
	if (kmod->colour) {
		os_unmap((void *)(barrier->range.start ^ kmod->colour), range_size(barrier->range));
		os_unmap((void *)kmod->notice, OS_PAGE_SIZE);
	}
	os_unmap(kmod->spare_page, OS_PAGE_SIZE);
}

/* Asked before the heap exists: later, the limit could only make allocations fail. */
static int check_allowance(pgc_barrier *barrier)
{
	size_t needed = max_size(barrier->memory->planned, range_size(barrier->range));
	uint64_t allowance;

	if (kmod_call(barrier, FOR_CARDS, PAGEGC_IOC_ALLOWANCE, &allowance, "tell its limit")) {
		if (errno == ENOTTY)
			fail(ENOTSUP, "the loaded module is older than this library");
		return -1;
	}
	if (allowance >= needed)
		return 0;
	return fail(
		EAGAIN,
		"the heap may need %zu KiB of locked memory, and the limit (ulimit -l) leaves %zu",
		needed / KIB, (size_t)allowance / KIB);
}

/* Where huge pages begin. Not at the origin, or a program's first object would cost one. */
static uintptr_t huge_start(const pgc_barrier *barrier)
{
	if (!barrier->memory->is_young_above || write_protects(barrier))
		return UINTPTR_MAX;
	return barrier->memory->origin + OS_HUGE_PAGE_SIZE;
}

static int kmod_extend(pgc_barrier *barrier, struct range piece)
{
	struct pagegc_pages pages = { barrier->memory->origin, PAGEGC_EXTEND_HUGE,
				      abi_range(piece) };

	/* A heap that has a view refuses the flag. */
	if (piece.start == huge_start(barrier) &&
	    kmod_call(barrier, FOR_CARDS, PAGEGC_IOC_EXTEND, &pages, "extend the heap") == 0)
		return 0;
	return call_on_pages(barrier, FOR_CARDS, PAGEGC_IOC_EXTEND, piece, "extend the heap");
}

static int kmod_open(pgc_barrier *barrier)
{
	struct range small = { barrier->range.start,
			       min_size(barrier->range.end, huge_start(barrier)) };
	struct range huge = { small.end, barrier->range.end };
	struct pagegc_reserve reserve = { abi_range(barrier->memory->whole),
					  write_protects(barrier) ? PAGEGC_CREATE_WRITE_PROTECT : 0,
					  abi_range(small) };

	if (check_allowance(barrier))
		return -1;
	if (kmod_call(barrier, FOR_CARDS, PAGEGC_IOC_RESERVE, &reserve, "create a heap") ||
	    read_status(barrier) || (range_size(huge) && kmod_extend(barrier, huge))) {
		kmod_close(barrier);
		return -1;
	}
	return 0;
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
	return kmod_call(barrier, FOR_CARDS, PAGEGC_IOC_HARVEST, &harvest, "harvest");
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
	if (send_batch(barrier, &kmod->rearmed) || send_batch(barrier, &kmod->left_open))
		return -1;
	if (!write_protects(barrier))
		return 0;
	barrier->counters.kernel_calls++;
	return read_status(barrier);
}

static int kmod_wp_untrack(pgc_barrier *barrier, struct range range)
{
	return call_on_pages(barrier, FOR_CARDS, PAGEGC_IOC_UNPROTECT, range, "unprotect pages");
}

static int kmod_release(pgc_barrier *barrier, struct range range)
{
	return call_on_pages(barrier, FOR_CARDS, PAGEGC_IOC_RELEASE, range, "release pages");
}

/* The range stays in one piece only if all its addresses agree in the bits that are flipped. */
static bool colour_suits(struct range range, uintptr_t colour)
{
	return (colour & -colour) > (range.start ^ (range.end - 1));
}

/* The first candidates flip the top bit, which leads far from where the kernel puts mappings. */
static int kmod_trap_reads(pgc_barrier *barrier)
{
	struct kmod *kmod = barrier->state;

	for (uintptr_t i = 0; i < COLOURS; i++) {
		uintptr_t colour = (i ^ COLOURS / 2) << COLOUR_SHIFT;
		struct pagegc_view view = { .heap = barrier->memory->origin,
					    .start = barrier->base ^ colour };

		if (!colour_suits(barrier->memory->whole, colour))
			continue;
		if (!kmod_call(barrier, FOR_ROUNDS, PAGEGC_IOC_VIEW, &view, "map a second view")) {
			kmod->colour = colour;
			kmod->notice = (const void *)(uintptr_t)view.notice;
			barrier_gain(barrier, BARRIER_READ_CAPABILITIES);
			return 0;
		}
		/* Taken, or off either end of the address space. */
		if (errno != EEXIST && errno != EINVAL && errno != EPERM)
			return -1;
	}
	return fail(ENOMEM, "no place is free for a second view of %zu MiB",
		    range_size(barrier->range) / MIB);
}

/* If this fails, revoking takes longer. */
static void kmod_expect_revocation(pgc_barrier *barrier, struct range range)
{
	(void)call_on_pages(barrier, FOR_ROUNDS, PAGEGC_IOC_PREPARE, range, "prepare the view");
}

static size_t kmod_revoke(pgc_barrier *barrier, const uintptr_t *pages, size_t count)
{
	struct pagegc_revoke revoke = { .heap = barrier->memory->origin,
					.pages = (uintptr_t)pages,
					.page_count = count };
	int taken = kmod_call(barrier, FOR_ROUNDS, PAGEGC_IOC_REVOKE, &revoke, "revoke pages");
	struct kmod *kmod = barrier->state;

	kmod->server = 0;
	return taken < 0 ? 0 : taken;
}

static void *kmod_view(const pgc_barrier *barrier, uintptr_t address)
{
	const struct kmod *kmod = barrier->state;

	return (void *)(address ^ kmod->colour);
}

/*
 * Revoking has just checked the descriptor, so a round spares itself an fstat for each page. Should
 * the program replace it meanwhile, its file refuses our request.
 */
static int call_in_round(pgc_barrier *barrier, unsigned long request, void *argument,
			 const char *action)
{
	if (!ioctl(barrier->files[FOR_ROUNDS].number, request, argument))
		return 0;
	return kmod_call(barrier, FOR_ROUNDS, request, argument, action);
}

/* Whoever asks is the thread that restores, and the module must know whose death to watch for. */
static uintptr_t kmod_awaited(pgc_barrier *barrier)
{
	struct pagegc_serve serve = { .heap = barrier->memory->origin };
	struct kmod *kmod = barrier->state;

	if (!kmod->notice)
		return 0;
	if (kmod->server != barrier->server &&
	    !call_in_round(barrier, PAGEGC_IOC_SERVE, &serve, "name the server"))
		kmod->server = barrier->server;
	return load_acquire(kmod->notice->awaited);
}

/* A wait that the ring no longer holds is counted without its details. */
static void count_waits(pgc_barrier *barrier)
{
	struct kmod *kmod = barrier->state;
	uint64_t ended = kmod->notice ? load_acquire(kmod->notice->waits_ended) : 0;

	for (uint64_t i = kmod->waits_counted; i < ended; i++) {
		struct pagegc_wait wait = kmod->notice->recent[i % PAGEGC_RECENT_WAITS];

		if (ended - i > PAGEGC_RECENT_WAITS)
			wait = (struct pagegc_wait){ 0 };
		barrier_note_wait(barrier, (pid_t)wait.thread, (uintptr_t)wait.address,
				  wait.nanoseconds);
	}
	kmod->waits_counted = ended;
}

static void kmod_restore(pgc_barrier *barrier, struct range range)
{
	struct pagegc_pages pages = { .heap = barrier->memory->origin, .range = abi_range(range) };

	for (unsigned int tries = 0;
	     call_in_round(barrier, PAGEGC_IOC_RESTORE, &pages, "restore pages");)
		if (!os_wait_for_memory(errno, &tries))
			fatal("%s", last_failure());
	count_waits(barrier);
}

static const struct pgc_read_backend kmod_read_backend = {
	.open = kmod_trap_reads,
	.expect_revocation = kmod_expect_revocation,
	.revoke = kmod_revoke,
	.view = kmod_view,
	.awaited = kmod_awaited,
	.restore = kmod_restore,
};

static int kmod_recover(pgc_barrier *barrier)
{
	struct pagegc_adopt adopt = { .heap = barrier->memory->origin };
	struct kmod *kmod = barrier->state;

	/* A harvest that failed may have left runs behind. */
	kmod->rearmed.count = kmod->left_open.count = 0;
	if (kmod_call(barrier, FOR_CARDS, PAGEGC_IOC_ADOPT, &adopt, "adopt the heap"))
		return -1;
	/* A child has no view. Without one, nothing is revoked. */
	if (barrier->traps_reads && !kmod->colour)
		(void)kmod_trap_reads(barrier);
	return read_status(barrier);
}

/*
 * The module copied the heap inside the system call. Adopting it now, not at the first harvest,
 * lets the child release memory before then. If that fails, so will that harvest, with the reason.
 */
static void kmod_fork_child(pgc_barrier *barrier)
{
	os_discard(barrier->state, sizeof(struct kmod));
	barrier_lose(barrier, BARRIER_READ_CAPABILITIES);
	(void)kmod_recover(barrier);
}

/* clang-format off */
#define SHARED_HOOKS \
	.capabilities = PGC_BARRIER_SELECTIVE | PGC_BARRIER_PLAIN_STORES | \
			PGC_BARRIER_SYSTEM_CALLS | PGC_BARRIER_CONCURRENT, \
	.state_size = sizeof(struct kmod), .open = kmod_open, \
	.close = kmod_close, .extend = kmod_extend, .harvest = kmod_harvest, \
	.harvest_end = kmod_harvest_end, .release = kmod_release, .reads = &kmod_read_backend, \
	.open_files = kmod_open_files, .recover = kmod_recover, .fork_child = kmod_fork_child
/* clang-format on */

const struct pgc_backend kmod_backend = { .name = "kmod", SHARED_HOOKS };

const struct pgc_backend kmod_wp_backend = {
	.name = "kmod-wp",
	/* One fault that stays in the kernel, as with asynchronous userfaultfd. */
	.fault_cost = 8,
	.untrack = kmod_wp_untrack,
	SHARED_HOOKS,
};
