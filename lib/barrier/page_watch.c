// SPDX-License-Identifier: MIT
#include "barrier/page_watch.h"

#include "barrier/uffd.h"
#include "base/options.h"
#include "os/loader.h"
#include "os/peek.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

/* Each may split a mapping twice, and the program has only some 65,000. */
enum { MAX_SPLITTING_WATCHES = 2048 };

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

/* The kernel joins it to the watch before. */
static bool is_splitting(struct range pages)
{
	return range_size(pages) < OS_HUGE_PAGE_SIZE;
}

bool page_watch_is_possible(const pgc_barrier *barrier)
{
	return barrier && barrier->backend == &uffd_backend && options.root_cards;
}

/* -1 if the program has closed it, or if it would act on the parent of this process. */
static int descriptor_of(const pgc_barrier *barrier, int which)
{
	struct descriptor descriptor = barrier->files[which];

	return *barrier->process && descriptor_is_ours(&descriptor) ? descriptor.number : -1;
}

/* Registering fails where another userfaultfd has, but would take over what is the barrier's. */
static bool claim(const pgc_barrier *barrier, int faults, struct range pages)
{
	struct uffdio_register request = { .range = { pages.start, range_size(pages) },
					   .mode = UFFDIO_REGISTER_MODE_WP };

	return faults >= 0 && !overlaps(pages, barrier->memory->whole) &&
	       !overlaps(pages, uffd_of(barrier)->doorbell) &&
	       ioctl(faults, UFFDIO_REGISTER, &request) == 0;
}

static void release(int faults, struct range pages)
{
	ioctl(faults, UFFDIO_UNREGISTER, &(struct uffdio_range){ pages.start, range_size(pages) });
}

bool page_watch_start(const pgc_barrier *barrier, struct page_watch *watch, struct range pages)
{
	struct uffdio_writeprotect lift = { .range = { pages.start, range_size(pages) },
					    .mode = UFFDIO_WRITEPROTECT_MODE_DONTWAKE };

	KEEP_ERRNO;
	if (!page_watch_is_possible(barrier) || watch_in(pages) ||
	    (is_splitting(pages) && splitting_count == MAX_SPLITTING_WATCHES))
		return false;

	int faults = descriptor_of(barrier, FAULTS);

	if (!claim(barrier, faults, pages))
		return false;
	/* Some kernels keep a lost registration's bits, on pages that have become writable. */
	if (ioctl(faults, UFFDIO_WRITEPROTECT, &lift)) {
		release(faults, pages);
		return false;
	}
	*watch = (struct page_watch){ .pages = pages };
	tree_add(&watches, watch);
	splitting_count += is_splitting(pages);
	return true;
}

void page_watch_stop(const pgc_barrier *barrier, struct page_watch *watch)
{
	KEEP_ERRNO;
	if (!watch->pages.end)
		return;

	int faults = descriptor_of(barrier, FAULTS);

	/* Older kernels would unregister what another userfaultfd has there by now. */
	if (claim(barrier, faults, watch->pages))
		release(faults, watch->pages);
	tree_remove(&watches, watch);
	splitting_count -= is_splitting(watch->pages);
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

	int pagemap = descriptor_of(barrier, PAGEMAP);

	while (pages.start < pages.end) {
		int count = uffd_next_written(pagemap, &pages, true, runs, ARRAY_SIZE(runs));

		if (count < 0)
			return false;
		for (const struct scan_run *run = runs; run < runs + count; run++)
			visit((struct range){ run->start, run->end }, argument);
	}
	return true;
}

bool page_watch_may_be_bypassed(void)
{
	KEEP_ERRNO;
	return os_may_have_pinned_pages();
}
