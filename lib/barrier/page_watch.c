// SPDX-License-Identifier: MIT
#include "barrier/page_watch.h"

#include "barrier/uffd.h"
#include "base/options.h"
#include "os/loader.h"
#include "os/proc.h"
#include "os/pins.h"
#include "os/signals.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

/* Each may split a mapping twice, and the program has only some 65,000. */
enum { MAX_SPLITTING_WATCHES = 2048 };
/* A look at a descriptor takes as long as reading some pages. So many are always worth it. */
enum { PAGES_PER_DESCRIPTOR = 4, FEW_DESCRIPTORS = 64 };

static bool is_allowed, is_retired;
/* Set before the first registration, and so before any mapping is split. */
static const pgc_barrier *used_barrier;

/*
 * Orders our calls to the kernel with the program's, which may come from its malloc or a signal
 * handler, and so cannot wait for ranges_lock. It has the holder's process id, since a fork leaves
 * no holder. That thread takes no signal, and does not park unless it has ranges_lock too.
 */
static pid_t kernel_lock;

static uint64_t lock_kernel(void)
{
	const uint64_t mask = os_mask_signals(SIG_BLOCK, ~OS_URGENT_SIGNALS);
	const pid_t self = getpid();
	unsigned int steps = 0;

	while (__atomic_exchange_n(&kernel_lock, self, __ATOMIC_ACQUIRE) == self)
		os_spin(&steps);
	return mask;
}

static void unlock_kernel(const uint64_t *mask)
{
	store_release(kernel_lock, 0);
	os_mask_signals(SIG_SETMASK, *mask);
}

#define HOLD_KERNEL_LOCK \
	const uint64_t former_mask __attribute__((cleanup(unlock_kernel), unused)) = lock_kernel()

static bool overlaps(struct range a, struct range b)
{
	return a.start < b.end && b.start < a.end;
}

static int compare_watches(const void *a, const void *b)
{
	const struct page_watch *first = a, *second = b;

	return overlaps(first->pages, second->pages) ?
		       0 :
		       compare_words(first->pages.start, second->pages.start);
}

static struct tree watches = { .compare = compare_watches };
static size_t splitting_count;

static struct page_watch *watch_in(struct range pages)
{
	return tree_find(&watches, &(struct page_watch){ .pages = pages });
}

/* The kernel joins it to a watch that adjoins. A gap may come later, so only large ones count. */
static bool is_splitting(struct range pages)
{
	return range_size(pages) < OS_HUGE_PAGE_SIZE ||
	       !watch_in((struct range){ pages.start - 1, pages.start });
}

void page_watch_allow(void)
{
	WRITE_ONCE(is_allowed, true);
}

bool page_watch_is_possible(const pgc_barrier *barrier)
{
	return barrier && barrier->backend == &uffd_backend && options.root_cards &&
	       READ_ONCE(is_allowed) && !READ_ONCE(is_retired);
}

/* -1 if the program has closed it, or if it would act on the parent of this process. */
static int descriptor_of(const pgc_barrier *barrier, int which)
{
	struct descriptor descriptor = barrier->files[which];

	return *barrier->process && descriptor_is_ours(&descriptor) ? descriptor.number : -1;
}

/* Past the interposer, which parks. */
static bool control(int faults, unsigned long command, void *request)
{
	return os_system_call(SYS_ioctl, faults, (long)command, (long)request, 0, 0, 0) == 0;
}

/* Registering fails where another userfaultfd has, but would take over what is the barrier's. */
static bool claim(const pgc_barrier *barrier, int faults, struct range pages)
{
	struct uffdio_register request = { .range = { pages.start, range_size(pages) },
					   .mode = UFFDIO_REGISTER_MODE_WP };

	return faults >= 0 && !overlaps(pages, barrier->memory->whole) &&
	       !overlaps(pages, uffd_of(barrier)->doorbell) &&
	       control(faults, UFFDIO_REGISTER, &request);
}

static void release(int faults, struct range pages)
{
	control(faults, UFFDIO_UNREGISTER,
		&(struct uffdio_range){ pages.start, range_size(pages) });
}

/* Older kernels would unregister what another userfaultfd has there by now. */
static void release_if_ours(const pgc_barrier *barrier, struct range pages)
{
	const int faults = descriptor_of(barrier, FAULTS);

	if (claim(barrier, faults, pages))
		release(faults, pages);
}

bool page_watch_start(const pgc_barrier *barrier, struct page_watch *watch, struct range pages)
{
	struct uffdio_writeprotect lift = { .range = { pages.start, range_size(pages) },
					    .mode = UFFDIO_WRITEPROTECT_MODE_DONTWAKE };

	KEEP_ERRNO;
	HOLD_KERNEL_LOCK;
	if (!page_watch_is_possible(barrier) || watch_in(pages) ||
	    (is_splitting(pages) && splitting_count == MAX_SPLITTING_WATCHES))
		return false;

	int faults = descriptor_of(barrier, FAULTS);

	WRITE_ONCE(used_barrier, barrier);
	if (!claim(barrier, faults, pages))
		return false;
	/* Some kernels keep a lost registration's bits, on pages that have become writable. */
	if (!control(faults, UFFDIO_WRITEPROTECT, &lift)) {
		release(faults, pages);
		return false;
	}
	*watch = (struct page_watch){ .pages = pages, .is_splitting = is_splitting(pages) };
	tree_add(&watches, watch);
	splitting_count += watch->is_splitting;
	return true;
}

void page_watch_stop(const pgc_barrier *barrier, struct page_watch *watch)
{
	KEEP_ERRNO;
	if (!watch->pages.end)
		return;

	HOLD_KERNEL_LOCK;
	/* Even a brief claim could make the program's fail. */
	if (!is_retired)
		release_if_ours(barrier, watch->pages);
	tree_remove(&watches, watch);
	splitting_count -= watch->is_splitting;
	*watch = (struct page_watch){ 0 };
}

static void refuse_within(struct range memory)
{
	struct page_watch *watch = memory.start < memory.end ? watch_in(memory) : NULL;

	if (!watch)
		return;
	watch->is_private &= watch->is_checked;
	refuse_within((struct range){ memory.start, watch->pages.start });
	refuse_within((struct range){ watch->pages.end, memory.end });
}

/* A private mapping shows later writes to its file. Those to a loaded object's are no pointers. */
static bool check_mapping(const struct mapping *mapping, void *unused)
{
	(void)unused;
	if (mapping->is_shared ||
	    (mapping->has_file && !loader_map_at((void *)mapping->range.start)))
		refuse_within(mapping->range);
	return true;
}

static void begin_check(void *item, void *unused)
{
	struct page_watch *watch = item;

	(void)unused;
	watch->is_private |= !watch->is_checked;
}

static void end_check(void *item, void *has_read_all)
{
	struct page_watch *watch = item;

	watch->is_private &= watch->is_checked || *(bool *)has_read_all;
	watch->is_checked = true;
}

/* It comes after the registration, which no later mapping inherits. */
bool page_watch_is_private(struct page_watch *watch)
{
	KEEP_ERRNO;
	if (!watch->is_checked) {
		tree_each(&watches, begin_check, NULL);
		tree_each(&watches, end_check, &(bool){ os_each_mapping(check_mapping, NULL) });
	}
	return watch->is_private;
}

bool page_watch_harvest(const pgc_barrier *barrier, struct range pages,
			void (*visit)(struct range written, void *argument), void *argument)
{
	static struct scan_run runs[512];

	KEEP_ERRNO;
	HOLD_KERNEL_LOCK;
	/* The kernel does not tell whose registration it finds. */
	if (is_retired)
		return false;

	int pagemap = descriptor_of(barrier, PAGEMAP);

	while (pages.start < pages.end) {
		int count = uffd_next_written(pagemap, &pages, true, runs, ARRAY_SIZE(runs));

		__atomic_add_fetch(&barrier_harvests, 1, __ATOMIC_SEQ_CST);
		if (count < 0)
			return false;
		for (const struct scan_run *run = runs; run < runs + count; run++)
			visit((struct range){ run->start, run->end }, argument);
	}
	return true;
}

bool page_watch_may_be_bypassed(size_t pages)
{
	KEEP_ERRNO;
	return os_may_have_pinned_pages(max_size(FEW_DESCRIPTORS, pages / PAGES_PER_DESCRIPTOR));
}

static void redirty_within(struct range pages)
{
	const struct page_watch *watch = pages.start < pages.end ? watch_in(pages) : NULL;

	if (!watch)
		return;

	const struct range common = range_overlap(pages, watch->pages);

	madvise((void *)common.start, range_size(common), MADV_POPULATE_WRITE);
	redirty_within((struct range){ pages.start, common.start });
	redirty_within((struct range){ common.end, pages.end });
}

void page_watch_redirty(struct range memory)
{
	if (!READ_ONCE(used_barrier))
		return;
	KEEP_ERRNO;
	HOLD_KERNEL_LOCK;
	redirty_within((struct range){ align_down(memory.start, OS_PAGE_SIZE),
				       align_up(memory.end, OS_PAGE_SIZE) });
}

static void release_watch(void *item, void *unused)
{
	(void)unused;
	release_if_ours(used_barrier, ((struct page_watch *)item)->pages);
}

void page_watch_retire(void)
{
	KEEP_ERRNO;
	HOLD_KERNEL_LOCK;
	if (!is_retired)
		tree_each(&watches, release_watch, NULL);
	WRITE_ONCE(is_retired, true);
}

void page_watch_vacate(struct range pages)
{
	KEEP_ERRNO;
	HOLD_KERNEL_LOCK;
	if (used_barrier)
		release_if_ours(used_barrier, pages);
}

long page_watch_remap(const struct remap *request)
{
	const int error = errno;

	/* Since Linux 6.17 a move to a fixed place may fail after it has taken some pieces. */
	if (!(request->flags & MREMAP_FIXED) || request->size <= OS_PAGE_SIZE) {
		const long result = os_mremap(request);

		if (result != -1 || errno != EFAULT)
			return result;
	}

	HOLD_KERNEL_LOCK;
	const long result = used_barrier ? os_mremap_pieces(request) : os_mremap(request);

	if (result != -1)
		errno = error;
	return result;
}
