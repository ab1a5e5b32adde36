/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The interface of /dev/pagegc, for 64-bit programs. docs/reference/module.md has the whole story.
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

struct pagegc_reserve {
	struct pagegc_range range;
	__u64 flags; /* as above */
	struct pagegc_range mapped; /* within `range` */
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
	__u64 flags; /* 0, or PAGEGC_EXTEND_HUGE for that call */
	struct pagegc_range range;
};

struct pagegc_adopt {
	__u64 heap;
	__u64 flags; /* 0 */
};

struct pagegc_serve {
	__u64 heap;
	__u64 flags; /* 0 */
};

/* What one page table maps. */
#define PAGEGC_VIEW_ALIGNMENT (2ul << 20)

struct pagegc_view {
	__u64 heap;
	__u64 flags; /* 0 */
	__u64 start; /* a multiple of PAGEGC_VIEW_ALIGNMENT away from the heap's start */
	__u64 notice; /* out: points to a struct pagegc_notice */
};

struct pagegc_wait {
	__u64 address; /* of the page */
	__u64 nanoseconds;
	__u64 thread; /* 0 for one of another process */
};

#define PAGEGC_RECENT_WAITS 128

/* The module keeps this up to date, so that the collector needs no system call to read it. */
struct pagegc_notice {
	__u64 awaited; /* the revoked page with the longest waiter, or 0 */
	__u64 waits_begun;
	__u64 waits_ended; /* includes those that a call to restore ended, once it returns */
	struct pagegc_wait recent[PAGEGC_RECENT_WAITS]; /* a ring, which waits_ended indexes */
};

#define PAGEGC_MAX_REVOKED 4096

struct pagegc_revoke {
	__u64 heap;
	__u64 flags; /* 0 */
	__u64 pages; /* points to __u64[page_count]: addresses of pages, ascending */
	__u64 page_count; /* 1 to PAGEGC_MAX_REVOKED */
};

/* Totals since the heap was created or inherited, apart from `pages`. */
struct pagegc_counters {
	__u64 pages; /* held now, including those shared since a fork */
	__u64 missing_faults; /* touches of a page that was not mapped */
	__u64 write_faults; /* writes to a page that was write-protected */
	__u64 pages_copied; /* because of a fork, or out of a huge page */
	__u64 pages_harvested;
	__u64 entries_walked; /* page table entries, of any level, that harvests examined */
	__u64 flushes; /* of the TLB, by harvests and the read barrier */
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
 *   ENOMEM  also if the range is over the allowance; then nothing is lost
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

/*
 * Maps the heap a second time, for the collector. Only revoked pages can be touched there: the rest
 * raise SIGBUS. Also maps one read-only page for the notice. Unmap both with the heap. A child of
 * fork inherits neither.
 *   EEXIST  something is mapped there
 *   EBUSY   the heap has had a view before, or may have huge pages
 *   ESTALE  inherited and not adopted, or the spare page is gone
 */
#define PAGEGC_IOC_VIEW _IOWR(PAGEGC_IOC_TYPE, 0x47, struct pagegc_view)

/* Makes the view's page tables for these pages, so that revoking need not. ESTALE: not adopted. */
#define PAGEGC_IOC_PREPARE _IOW(PAGEGC_IOC_TYPE, 0x48, struct pagegc_pages)

/*
 * Moves pages to the view, with their contents and cards. Whoever touches one in the heap waits
 * until it is restored. Threads may run meanwhile. Returns how many pages it took, from the first
 * on, and fails only if that is none. A page that is revoked already counts.
 *   ESTALE  not adopted, or the page, its place in the view or the spare page is not mapped
 *   EIO     as for a harvest
 */
#define PAGEGC_IOC_REVOKE _IOW(PAGEGC_IOC_TYPE, 0x49, struct pagegc_revoke)

/*
 * Names the calling thread as the one that restores pages, in place of any other. If it exits while
 * pages are revoked, or the process does, then touching them raises SIGBUS (EFAULT in a system
 * call) until they are restored or another thread makes this call.
 */
#define PAGEGC_IOC_SERVE _IOW(PAGEGC_IOC_TYPE, 0x4a, struct pagegc_serve)

/*
 * Gives back the revoked pages of the range, and wakes their waiters. Writes through the view make
 * no page dirty. ESTALE: inherited and not adopted.
 */
#define PAGEGC_IOC_RESTORE _IOW(PAGEGC_IOC_TYPE, 0x4b, struct pagegc_pages)

/*
 * PAGEGC_IOC_CREATE, but it maps only a part of the heap, as will a view. The rest takes no address
 * space, and the module leaves alone whatever is mapped there.
 */
#define PAGEGC_IOC_RESERVE _IOW(PAGEGC_IOC_TYPE, 0x4c, struct pagegc_reserve)

/*
 * This range, and all that is later mapped above it, gets huge pages until harvests ask about them.
 * Each is then reported whole, and becomes small pages. The range must start at the end of what is
 * mapped, at a multiple of 2 MiB. Not for a write-protected heap, or one with a view.
 */
#define PAGEGC_EXTEND_HUGE 1u

/*
 * Maps more of such a heap, and of its view. The range must adjoin what has been mapped so far. As
 * with MAP_FIXED, what was there is lost, perhaps even if the call fails.
 *   ENOMEM  also if the range is over the allowance, unless the heap's creator had CAP_IPC_LOCK
 *   EEXIST  something is mapped at the range's place in the view
 *   ESTALE  inherited and not adopted, or the spare page is gone
 */
#define PAGEGC_IOC_EXTEND _IOW(PAGEGC_IOC_TYPE, 0x4d, struct pagegc_pages)

#define PAGEGC_UNLIMITED (~(__u64)0)

/*
 * Gives the bytes of heap that the caller may still map: what its RLIMIT_MEMLOCK leaves, or
 * PAGEGC_UNLIMITED without a limit or with CAP_IPC_LOCK. A heap counts with all that it has ever
 * mapped, touched or not, until the last of it is unmapped. Its view does not count.
 */
#define PAGEGC_IOC_ALLOWANCE _IOR(PAGEGC_IOC_TYPE, 0x4e, __u64)

#endif
