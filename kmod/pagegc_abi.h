/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The interface of /dev/pagegc, for 64-bit programs. docs/module.md has the whole story.
 *
 * A descriptor holds no state. A heap belongs to an address space, and a call names it by any
 * address at which it is mapped in the caller's own. So no descriptor, however it was come by,
 * reaches the heap of another process. munmap frees a heap, or any part of it.
 *
 * Any thread may call at any time. Errors that all calls share:
 *   EINVAL  an unknown flag, or a range that is empty, unaligned or outside the heap
 *   EFAULT  a bad pointer
 *   ENOENT  no heap at that address
 *   ENOMEM  no memory, or none at the fork that should have copied this heap
 *   EINTR   the caller is being killed
 */
#ifndef PAGEGC_ABI_H
#define PAGEGC_ABI_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define PAGEGC_DEVICE "/dev/pagegc"

/* Changes when a call changes its meaning. New calls and flags are found by trying them. */
#define PAGEGC_ABI_VERSION 1

/* Whole pages, by address. */
struct pagegc_range {
	__u64 start;
	__u64 size;
};

/* Find writes by write-protecting pages and logging faults, not from hardware dirty bits. */
#define PAGEGC_CREATE_WRITE_PROTECT 1u

struct pagegc_create {
	struct pagegc_range range;
	__u64 flags;
};

#define PAGEGC_MAX_RANGES 4096

/* Leave the pages dirty, and so unprotected: the next harvest reports them again. */
#define PAGEGC_HARVEST_PEEK 1u

struct pagegc_harvest {
	__u64 heap;
	__u64 flags;
	__u64 ranges; /* points to struct pagegc_range[range_count], ascending and disjoint */
	__u64 range_count; /* 1 to PAGEGC_MAX_RANGES */
	__u64 bitmap; /* points to aligned __u64 words; bit 0 of word 0 is the heap's first page */
	__u64 bitmap_words; /* enough to reach the end of the last range */
};

struct pagegc_pages {
	__u64 heap;
	__u64 flags; /* 0 */
	struct pagegc_range range;
};

struct pagegc_adopt {
	__u64 heap;
	__u64 flags; /* 0 */
};

/* Totals since the heap was created or inherited, apart from `pages`. */
struct pagegc_counters {
	__u64 pages; /* held now, including those shared since a fork */
	__u64 missing_faults; /* touches of a page that was not mapped */
	__u64 write_faults; /* writes to a page that was write-protected */
	__u64 pages_copied; /* because of a fork */
	__u64 pages_harvested;
	__u64 entries_walked; /* page table entries, of any level, that harvests examined */
	__u64 flushes; /* of the TLB, by harvests */
};

struct pagegc_status {
	__u64 heap; /* in */
	__u64 flags; /* in: 0; out: as given to PAGEGC_IOC_CREATE */
	struct pagegc_range range;
	__u64 spare; /* address of the spare page; 0 in a child until PAGEGC_IOC_ADOPT */
	struct pagegc_counters counters;
};

#define PAGEGC_IOC_TYPE 0xb9

/* Takes 0, and returns PAGEGC_ABI_VERSION. */
#define PAGEGC_IOC_VERSION _IO(PAGEGC_IOC_TYPE, 0x40)

/*
 * Maps a zeroed heap over the range. As with MAP_FIXED, what was there is lost, perhaps even if the
 * call fails. Also maps one inaccessible spare page elsewhere, which harvests need: unmap it with
 * the heap.
 */
#define PAGEGC_IOC_CREATE _IOW(PAGEGC_IOC_TYPE, 0x41, struct pagegc_create)

/*
 * Sets the bit of each page of the ranges that was written since a harvest last reported it. Clears
 * none. Writers may run meanwhile: each write is either visible on return with its bit set, or
 * reported by a later harvest. Nothing else may write to the bitmap. A failed call loses no page.
 *   ESTALE  the heap was inherited and not adopted, or its spare page is gone
 *   EIO     this kernel does not flush the TLB as the module expects
 */
#define PAGEGC_IOC_HARVEST _IOW(PAGEGC_IOC_TYPE, 0x42, struct pagegc_harvest)

/* Frees the pages. They read as zero, and are clean. ESTALE: inherited and not adopted. */
#define PAGEGC_IOC_RELEASE _IOW(PAGEGC_IOC_TYPE, 0x43, struct pagegc_pages)

/*
 * Spares writers their faults on a write-protected heap, by making the pages dirty now. It does
 * nothing to another heap. ESTALE: inherited and not adopted.
 */
#define PAGEGC_IOC_UNPROTECT _IOW(PAGEGC_IOC_TYPE, 0x44, struct pagegc_pages)

/*
 * A child of fork has a private copy of the heap, with every page clean, which it can read and
 * write at once. This call lets it make the calls above too, and maps a spare page if it has none.
 */
#define PAGEGC_IOC_ADOPT _IOW(PAGEGC_IOC_TYPE, 0x45, struct pagegc_adopt)

#define PAGEGC_IOC_STATUS _IOWR(PAGEGC_IOC_TYPE, 0x46, struct pagegc_status)

#endif
