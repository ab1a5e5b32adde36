/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A heap owns its pages, and maps them at the file offset that equals their address. So a page has
 * one number, in the address space and in the file alike. Ranges of pages exclude their end. The
 * view maps the same offsets elsewhere, so unmapping a page by its offset takes it out of both.
 *
 * Lock order: heap->lock, mmap_lock, view.lock, chunk->lock, then waiters.lock, a folio's lock or
 * i_mmap_rwsem, then a page table's lock (a second is only tried). User memory is touched under
 * heap->lock at most.
 */
#ifndef PAGEGC_HEAP_H
#define PAGEGC_HEAP_H

#include <linux/kref.h>
#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/xarray.h>

#include "compat.h"
#include "pagegc_abi.h"

#ifndef CONFIG_X86_64
#error "pagegc relies on the accessed and dirty bits of x86-64"
#endif

#define CHUNK_PAGES ((pgoff_t)PTRS_PER_PTE)
#define SPARE_PGOFF 0
#define NOTICE_PGOFF (1UL << 45) /* above every address */

/* For a copy that can be done without. If it does not fit, nobody should be killed for it. */
#define GFP_MAY_FAIL (GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

/* What one page table maps. Made at the first touch, and kept as long as the heap. */
struct chunk {
	/* Writes that no dirty bit shows. Changed atomically, under no lock. */
	DECLARE_BITMAP(cards, CHUNK_PAGES);

	/* Under heap->lock. */
	DECLARE_BITMAP(unscanned, CHUNK_PAGES); /* may be dirty, whatever the PMD entry says */
	DECLARE_BITMAP(found, CHUNK_PAGES); /* by the harvest in progress */
	struct list_head found_link;

	pgoff_t first;
	struct mutex lock; /* guards what follows, and is held to map a folio */
	DECLARE_BITMAP(revoked, CHUNK_PAGES); /* may be mapped in the view, and only there */
	/*
	 * A folio with no ->mapping is shared since a fork: nobody maps it, so it cannot change.
	 * The module counts it as resident in each process that has it, for the sake of the OOM
	 * killer.
	 */
	struct folio **folios;
	struct folio *huge; /* in place of them all; an area then spans the chunk */
	bool stays_small; /* it has small pages, or needs cards; until all of it is released */
};

struct view {
	unsigned long distance; /* from a page to its place in the view; 0 if there is none */
	atomic_long_t revoked; /* pages */
	struct mutex lock; /* held to move entries, and to flush them */
	bool unflushed; /* a TLB may hold an entry that has moved */
};

struct waiters {
	spinlock_t lock;
	struct list_head list; /* oldest first */
	struct pagegc_notice *notice; /* a page that the program can map: never read it back */
	u64 begun, ended;
	struct pid *process, *server;
	bool abandoned; /* nobody is left to restore pages */
};

struct heap {
	struct kref references; /* from each area and file */
	struct mm_struct *mm;
	u64 family; /* the same in all copies that fork makes */
	struct hlist_node link;
	pgoff_t first, end;
	bool write_protect;
	bool exempt; /* from RLIMIT_MEMLOCK, as its creator was: it may give up root later */
	struct inode *inode; /* its address space collects cards, and tells futexes apart */
	struct xarray chunks;

	struct mutex lock; /* one harvest, adoption or extension at a time */
	pgoff_t mapped_first, mapped_end; /* what has ever been mapped; fork reads them unlocked */
	pgoff_t huge_first; /* the areas from here on may have huge pages */
	struct task_struct *adopter, *extender;
	unsigned long spare;
	struct mmu_notifier *notifier;

	struct view view;
	struct waiters waiters;

	atomic64_t pages, missing_faults, write_faults, pages_copied;
	atomic64_t pages_harvested, entries_walked, flushes;
};

/* The part of a range that lies in one chunk, as indices into it. */
struct piece {
	struct chunk *chunk;
	unsigned int from, to;
};

static inline struct piece piece_of(struct chunk *chunk, pgoff_t first, pgoff_t end)
{
	return (struct piece){ chunk, max(first, chunk->first) - chunk->first,
			       min(end - chunk->first, CHUNK_PAGES) };
}

static inline unsigned long address_in(const struct chunk *chunk, unsigned int index)
{
	return (chunk->first + index) << PAGE_SHIFT;
}

static inline bool area_spans(const struct vm_area_struct *vma, const struct chunk *chunk)
{
	return vma->vm_start <= address_in(chunk, 0) &&
	       vma->vm_end >= address_in(chunk, CHUNK_PAGES);
}

#define for_each_chunk(heap, key, chunk, first, end)                          \
	xa_for_each_range(&(heap)->chunks, key, chunk, (first) / CHUNK_PAGES, \
			  ((end)-1) / CHUNK_PAGES)

/* heap.c. Those that return a heap return a reference, or an ERR_PTR. */
int heap_create(const struct pagegc_range *whole, const struct pagegc_range *mapped,
		bool write_protect);
int heap_extend(struct heap *heap, const struct pagegc_range *range, bool huge);
struct heap *heap_find(unsigned long address);
struct heap *heap_for_child(struct heap *parent, struct mm_struct *mm);
int heap_adopt(struct heap *heap);
int heap_add_view(struct heap *heap, unsigned long start, u64 *notice);
/* For these two, the caller holds mmap_lock. Flushing needs the spare page. */
bool heap_has_spare(struct heap *heap);
int heap_flush_tlb(struct heap *heap);
void heap_put(struct heap *heap);

/* account.c. A heap is charged for all that it has ever mapped, until it is freed. */
bool account_is_exempt(void);
u64 account_allowance(void);
int account_charge(struct heap *heap, unsigned long pages);
void account_refund(struct heap *heap, unsigned long pages);
void account_inherit(struct heap *child, const struct heap *parent);

/* exit.c. The caller holds heap->lock or the only reference, and not mmap_lock to watch. */
void exit_watch(struct heap *heap);
void exit_unwatch(struct heap *heap);

/* mapping.c. The caller holds mmap_lock. */
int mapping_mmap(struct file *file, struct vm_area_struct *vma);
/* NULL if the area is no heap's, and ERR_PTR(-ENOMEM) if fork could not copy it. */
struct heap *mapping_heap(struct vm_area_struct *vma);
bool mapping_is_inherited(struct heap *heap, struct vm_area_struct *vma);
/* The area of the view in which the page at this address has its place, or NULL. */
struct vm_area_struct *mapping_view_of(struct heap *heap, unsigned long address);
/* Visits what is mapped of the range and was ever touched. Reschedules, and can be killed. */
typedef void piece_visitor(struct vm_area_struct *vma, struct piece piece, void *context);
int mapping_visit(struct heap *heap, const struct pagegc_range *range, piece_visitor *visit,
		  void *context);

/* pages.c */
extern const struct address_space_operations pages_operations;
int pages_init(void);
void pages_exit(void);
struct chunk *pages_chunk(struct heap *heap, pgoff_t page);
vm_fault_t pages_fault(struct heap *heap, struct vm_fault *vmf);
vm_fault_t pages_fault_in_view(struct heap *heap, struct vm_fault *vmf);
void pages_log_write(struct heap *heap, unsigned long address);
void pages_keep_cards_of_pinned(struct chunk *chunk, const unsigned long *taken);
/* Visitors, whose context is the heap. */
piece_visitor pages_release, pages_unprotect;
/* For these three, the pages are not mapped in the heap and cannot be faulted in there. */
int pages_share(struct heap *parent, struct heap *child, pgoff_t first, pgoff_t end);
void pages_drop(struct heap *heap, pgoff_t first, pgoff_t end);
void pages_destroy(struct heap *heap);
/* Makes a chunk's pages small, and keeps them so. Fails as huge_split does. */
int pages_make_small(struct heap *heap, struct chunk *chunk, struct vm_area_struct *vma);
/* For one folio, under its chunk's lock. */
void folio_own(struct heap *heap, struct folio *folio, pgoff_t page);
void folio_disown(struct folio *folio);
void folio_share(struct heap *parent, struct heap *child, struct folio *folio);
void folio_await_entry(struct folio *folio);

/* huge.c. The caller holds the chunk's lock. */
/* Leaves the chunk with a huge page of this heap's own, or with none. */
int huge_prepare_fault(struct heap *heap, struct chunk *chunk, struct vm_area_struct *vma);
/* After -EBUSY or -ENOMEM the chunk still has its huge page. */
int huge_split(struct heap *heap, struct chunk *chunk, struct vm_area_struct *vma, gfp_t gfp);
/* For these two, it is not mapped. */
int huge_share(struct heap *parent, struct chunk *chunk, struct heap *child, struct chunk *copy);
void huge_drop(struct heap *heap, struct chunk *chunk);

/* harvest.c. The ranges and the bitmap's size have been checked. */
int harvest(struct heap *heap, const struct pagegc_range *ranges, size_t count, u64 __user *bitmap,
	    bool peek);

/* revoke.c. The caller holds mmap_lock, and has checked the addresses. */
long revoke(struct heap *heap, const u64 *addresses, size_t count);
piece_visitor revoke_prepare, revoke_restore;
/* The caller holds the chunk's lock, and the view maps none of the piece. */
void revoke_lift(struct heap *heap, struct piece piece);

/* waiters.c */
void waiters_init(struct waiters *waiters);
int waiters_open(struct waiters *waiters);
void waiters_destroy(struct waiters *waiters);
void waiters_serve(struct heap *heap);
void waiters_begin_round(struct heap *heap);
/* For these two, the caller holds the chunk's lock. Waiting drops it. */
vm_fault_t waiters_wait(struct heap *heap, struct chunk *chunk, struct vm_fault *vmf);
void waiters_wake(struct waiters *waiters, struct piece piece);

#endif
