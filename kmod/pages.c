// SPDX-License-Identifier: GPL-2.0
/*
 * A heap's pages. They are on no LRU list, so swap, KSM and migration leave them alone, and their
 * dirty bits mean nothing to the rest of the kernel.
 */
#include <linux/highmem.h>
#include <linux/pagemap.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "heap.h"
#include "tables.h"

static struct kmem_cache *chunk_cache;

int pages_init(void)
{
	chunk_cache = kmem_cache_create("pagegc_chunk", sizeof(struct chunk), 0,
					SLAB_ACCOUNT | SLAB_HWCACHE_ALIGN, NULL);
	return chunk_cache ? 0 : -ENOMEM;
}

void pages_exit(void)
{
	kmem_cache_destroy(chunk_cache);
}

static void free_chunk(struct chunk *chunk)
{
	free_page((unsigned long)chunk->folios);
	kmem_cache_free(chunk_cache, chunk);
}

static struct chunk *find_chunk(struct heap *heap, pgoff_t page)
{
	return xa_load(&heap->chunks, page / CHUNK_PAGES);
}

static struct chunk *find_or_add_chunk(struct heap *heap, pgoff_t page, gfp_t gfp)
{
	struct chunk *chunk = find_chunk(heap, page), *rival;

	if (chunk)
		return chunk;
	chunk = kmem_cache_zalloc(chunk_cache, gfp);
	if (!chunk)
		return NULL;
	chunk->first = round_down(page, CHUNK_PAGES);
	mutex_init(&chunk->lock);
	INIT_LIST_HEAD(&chunk->found_link);
	chunk->folios = (struct folio **)get_zeroed_page(gfp);
	if (!chunk->folios) {
		free_chunk(chunk);
		return NULL;
	}
	rival = xa_cmpxchg(&heap->chunks, page / CHUNK_PAGES, NULL, chunk, gfp);
	if (!rival)
		return chunk;
	free_chunk(chunk);
	return xa_is_err(rival) ? NULL : rival;
}

/* NULL if there is no memory for it. */
struct chunk *pages_chunk(struct heap *heap, pgoff_t page)
{
	return find_or_add_chunk(heap, page, GFP_KERNEL_ACCOUNT);
}

/*
 * The kernel calls this when it drops a dirty entry, and when it has written through its own
 * mapping, as for O_DIRECT. It holds the folio's lock or a table that maps it, so the heap is
 * alive. PG_dirty stays clear: some callers would skip a folio that has it.
 */
static bool dirty_folio(struct address_space *mapping, struct folio *folio)
{
	struct chunk *chunk = find_chunk(mapping->host->i_private, folio->index);

	/* Whoever takes the card must see the write that it stands for. */
	smp_mb__before_atomic();
	set_bit(folio->index % CHUNK_PAGES, chunk->cards);
	return false;
}

const struct address_space_operations pages_operations = {
	.dirty_folio = dirty_folio,
};

void folio_own(struct heap *heap, struct folio *folio, pgoff_t page)
{
	folio->index = page;
	folio->mapping = heap->inode->i_mapping;
}

/* As in truncation, the lock keeps out those who hold a pin and are about to dirty the folio. */
void folio_disown(struct folio *folio)
{
	if (!folio->mapping)
		return;
	folio_lock(folio);
	folio->mapping = NULL;
	folio_unlock(folio);
}

/* Nobody maps the folio. */
void folio_share(struct heap *parent, struct heap *child, struct folio *folio)
{
	if (folio->mapping)
		add_resident_pages(parent->mm, folio_nr_pages(folio));
	folio_disown(folio);
	folio_get(folio);
	add_resident_pages(child->mm, folio_nr_pages(folio));
}

/* If a fault has handed the folio to the kernel, waits for its entry, for unmapping to find. */
void folio_await_entry(struct folio *folio)
{
	folio_lock(folio);
	folio_unlock(folio);
}

/* Does anything hold an owned folio, apart from its chunk and page tables? May err towards yes. */
static bool is_pinned(struct folio *folio)
{
	int references = folio_ref_count(folio);

	/* In this order, an unmapping in between cannot hide a pin. */
	smp_rmb();
	return folio->mapping && references > 1 + (atomic_read(&folio->_mapcount) + 1);
}

static struct folio *copy_folio(struct heap *heap, struct folio *original, gfp_t gfp)
{
	struct folio *copy = folio_alloc(gfp, 0);

	if (copy) {
		copy_highpage(&copy->page, &original->page);
		atomic64_inc(&heap->pages_copied);
	}
	return copy;
}

/* Makes the folio in this slot exist, and be this heap's alone. */
static bool make_private(struct heap *heap, struct folio **slot, pgoff_t page)
{
	struct folio *folio = *slot;

	if (!folio) {
		folio = folio_alloc(GFP_KERNEL_ACCOUNT | __GFP_ZERO, 0);
		if (!folio)
			return false;
		atomic64_inc(&heap->pages);
	} else if (folio->mapping) {
		return true;
	} else {
		if (folio_ref_count(folio) > 1) {
			/* The put comes after the copy, so the last sharer may write at once. */
			folio = copy_folio(heap, *slot, GFP_KERNEL_ACCOUNT);
			if (!folio)
				return false;
			folio_put(*slot);
		}
		add_resident_pages(heap->mm, -1);
	}
	folio_own(heap, folio, page);
	*slot = folio;
	return true;
}

/*
 * The card and the permission change in one hold of the table's lock. If the kernel gave the
 * permission after our fault handler returned, a harvest could take the card in between.
 */
static void unprotect(struct heap *heap, struct piece piece)
{
	struct table table;
	unsigned int i;

	if (!lock_table(heap->mm, address_in(piece.chunk, piece.from), &table))
		return;
	for (i = piece.from; i < piece.to; i++) {
		pte_t entry = ptep_get(&table.entries[i]);

		if (pte_present(entry) && !pte_write(entry)) {
			set_bit(i, piece.chunk->cards);
			change_entry(&table.entries[i], make_writable);
		}
	}
	unlock_table(&table);
}

void pages_log_write(struct heap *heap, unsigned long address)
{
	pgoff_t page = PFN_DOWN(address);

	unprotect(heap, piece_of(find_chunk(heap, page), page, page + 1));
}

void pages_unprotect(struct vm_area_struct *vma, struct piece piece, void *context)
{
	struct heap *heap = context;

	if (heap->write_protect && vma->vm_flags & VM_WRITE)
		unprotect(heap, piece);
}

/* userfaultfd can leave a marker in any area. No page goes over it, however often we try. */
static bool holds_marker(struct mm_struct *mm, unsigned long address)
{
	struct table table;
	pte_t entry;

	if (!lock_table(mm, address, &table))
		return false;
	entry = ptep_get(&table.entries[pte_index(address)]);
	unlock_table(&table);
	return !pte_none(entry) && !pte_present(entry);
}

/* For an area that may have huge pages: see huge.c. */
static vm_fault_t hand_over_page(struct heap *heap, struct chunk *chunk, struct vm_fault *vmf)
{
	unsigned int i = vmf->pgoff % CHUNK_PAGES;
	struct folio *folio;

	if (huge_prepare_fault(heap, chunk, vmf->vma) ||
	    (!chunk->huge && !make_private(heap, &chunk->folios[i], vmf->pgoff)))
		return VM_FAULT_OOM;
	folio = chunk->huge ?: chunk->folios[i];
	folio_get(folio);
	folio_lock(folio);
	vmf->page = folio_file_page(folio, vmf->pgoff);
	return VM_FAULT_LOCKED;
}

/*
 * The entry goes in under the chunk's lock: a page returned to the kernel could miss a release or a
 * revocation.
 */
static vm_fault_t map_page(struct heap *heap, struct chunk *chunk, struct vm_fault *vmf)
{
	struct folio **slot = &chunk->folios[vmf->pgoff % CHUNK_PAGES];
	int error;

	atomic64_inc(&heap->missing_faults);
	if (!(vmf->vma->vm_flags & VM_MIXEDMAP))
		return hand_over_page(heap, chunk, vmf);
	if (!make_private(heap, slot, vmf->pgoff))
		return VM_FAULT_OOM;
	error = vm_insert_page(vmf->vma, vmf->address, &(*slot)->page);
	if (!error || (error == -EBUSY && !holds_marker(heap->mm, vmf->address)))
		return VM_FAULT_NOPAGE;
	return vmf_error(error);
}

/*
 * A page that was never touched becomes a hole in the core file. A revoked one is dumped as it is,
 * if it is the collector's process that dies: a child of vfork leaves the round running.
 */
static vm_fault_t fault_for_core_dump(struct heap *heap, struct vm_fault *vmf)
{
	struct chunk *chunk = find_chunk(heap, vmf->pgoff);
	unsigned int i = vmf->pgoff % CHUNK_PAGES;
	vm_fault_t result = VM_FAULT_SIGBUS;

	if (!chunk)
		return result;
	mutex_lock(&chunk->lock);
	if ((chunk->folios[i] || chunk->huge) &&
	    (!test_bit(i, chunk->revoked) ||
	     task_tgid(current) == READ_ONCE(heap->waiters.process)))
		result = map_page(heap, chunk, vmf);
	mutex_unlock(&chunk->lock);
	return result;
}

vm_fault_t pages_fault(struct heap *heap, struct vm_fault *vmf)
{
	struct chunk *chunk;
	vm_fault_t result;

	if (current->flags & PF_DUMPCORE)
		return fault_for_core_dump(heap, vmf);
	chunk = pages_chunk(heap, vmf->pgoff);
	if (!chunk)
		return VM_FAULT_OOM;
	mutex_lock(&chunk->lock);
	if (test_bit(vmf->pgoff % CHUNK_PAGES, chunk->revoked))
		return waiters_wait(heap, chunk, vmf);
	result = map_page(heap, chunk, vmf);
	mutex_unlock(&chunk->lock);

	if (result == VM_FAULT_NOPAGE && heap->write_protect && vmf->flags & FAULT_FLAG_WRITE)
		pages_log_write(heap, vmf->address);
	return result;
}

vm_fault_t pages_fault_in_view(struct heap *heap, struct vm_fault *vmf)
{
	struct chunk *chunk = find_chunk(heap, vmf->pgoff);
	vm_fault_t result = VM_FAULT_SIGBUS;

	if (!chunk)
		return result;
	mutex_lock(&chunk->lock);
	if (test_bit(vmf->pgoff % CHUNK_PAGES, chunk->revoked))
		result = map_page(heap, chunk, vmf);
	mutex_unlock(&chunk->lock);
	return result;
}

/*
 * Direct I/O dirties a page before the transfer, and again only some time after it has reported
 * completion. It holds the page throughout, so the first card is kept for that long.
 */
void pages_keep_cards_of_pinned(struct chunk *chunk, const unsigned long *taken)
{
	unsigned int i;

	mutex_lock(&chunk->lock);
	for_each_set_bit(i, taken, CHUNK_PAGES) {
		if (chunk->folios[i] && is_pinned(chunk->folios[i]))
			set_bit(i, chunk->cards);
	}
	mutex_unlock(&chunk->lock);
}

/* A pinned folio lives on, as plain memory, until its last holder lets go. */
static void drop_piece(struct heap *heap, struct piece piece)
{
	unsigned int i, dropped = 0, shared = 0;

	if (piece.to - piece.from == CHUNK_PAGES) {
		huge_drop(heap, piece.chunk);
		piece.chunk->stays_small = false;
		/* A huge page leaves a card when it is unmapped. */
		clear_bit(0, piece.chunk->cards);
	}
	for (i = piece.from; i < piece.to; i++) {
		struct folio *folio = piece.chunk->folios[i];

		if (!folio)
			continue;
		piece.chunk->folios[i] = NULL;
		shared += !folio->mapping;
		folio_disown(folio);
		folio_put(folio);
		clear_bit(i, piece.chunk->cards);
		dropped++;
	}
	atomic64_sub(dropped, &heap->pages);
	add_resident_pages(heap->mm, -(long)shared);
}

static void unmap_piece(struct heap *heap, struct piece piece)
{
	unsigned int i;

	if (piece.chunk->huge)
		folio_await_entry(piece.chunk->huge);
	for (i = piece.from; i < piece.to && piece.chunk->first >= READ_ONCE(heap->huge_first);
	     i++) {
		if (piece.chunk->folios[i])
			folio_await_entry(piece.chunk->folios[i]);
	}
	unmap_mapping_pages(heap->inode->i_mapping, piece.chunk->first + piece.from,
			    piece.to - piece.from, true);
}

#define GFP_NO_FAIL (GFP_KERNEL_ACCOUNT | __GFP_NOFAIL)

/*
 * A revoked page stays so. A part of a huge page that cannot be split is zeroed, which will not do
 * for one that is shared.
 */
void pages_release(struct vm_area_struct *vma, struct piece piece, void *heap)
{
	struct chunk *chunk = piece.chunk;

	mutex_lock(&chunk->lock);
	if (chunk->huge && piece.to - piece.from < CHUNK_PAGES &&
	    huge_split(heap, chunk, vma, chunk->huge->mapping ? GFP_MAY_FAIL : GFP_NO_FAIL)) {
		folio_zero_segment(chunk->huge, PFN_PHYS(piece.from), PFN_PHYS(piece.to));
	} else {
		unmap_piece(heap, piece);
		drop_piece(heap, piece);
	}
	mutex_unlock(&chunk->lock);
}

int pages_make_small(struct heap *heap, struct chunk *chunk, struct vm_area_struct *vma)
{
	int error;

	mutex_lock(&chunk->lock);
	error = huge_split(heap, chunk, vma, GFP_MAY_FAIL);
	mutex_unlock(&chunk->lock);
	return error;
}

void pages_drop(struct heap *heap, pgoff_t first, pgoff_t end)
{
	struct chunk *chunk;
	unsigned long key;

	for_each_chunk(heap, key, chunk, first, end) {
		struct piece piece = piece_of(chunk, first, end);

		mutex_lock(&chunk->lock);
		if (READ_ONCE(heap->view.distance))
			unmap_piece(heap, piece);
		revoke_lift(heap, piece);
		drop_piece(heap, piece);
		mutex_unlock(&chunk->lock);
		cond_resched();
	}
}

void pages_destroy(struct heap *heap)
{
	struct chunk *chunk;
	unsigned long key;

	if (atomic64_read(&heap->pages))
		pages_drop(heap, heap->first, heap->end);
	xa_for_each(&heap->chunks, key, chunk) {
		free_chunk(chunk);
		cond_resched();
	}
	xa_destroy(&heap->chunks);
}

/*
 * A pinned folio may yet be written, and I/O in flight is the parent's: that one is copied now. A
 * revoked page may be half repaired, so it is revoked in the child too.
 */
static int share_piece(struct heap *parent, struct piece piece, struct heap *child)
{
	struct chunk *chunk = NULL;
	unsigned int i;

	if (piece.chunk->huge) {
		chunk = find_or_add_chunk(child, piece.chunk->first, GFP_MAY_FAIL);
		return chunk ? huge_share(parent, piece.chunk, child, chunk) : -ENOMEM;
	}
	for (i = piece.from; i < piece.to; i++) {
		struct folio *folio = piece.chunk->folios[i];
		bool revoked = test_bit(i, piece.chunk->revoked);

		if (!folio && !revoked)
			continue;
		chunk = chunk ?: find_or_add_chunk(child, piece.chunk->first, GFP_MAY_FAIL);
		if (!chunk)
			return -ENOMEM;
		chunk->stays_small = true;
		if (revoked) {
			__set_bit(i, chunk->revoked);
			atomic_long_inc(&child->view.revoked);
		}
		if (!folio)
			continue;
		if (is_pinned(folio)) {
			folio = copy_folio(child, folio, GFP_MAY_FAIL);
			if (!folio)
				return -ENOMEM;
			folio_own(child, folio, chunk->first + i);
		} else {
			folio_share(parent, child, folio);
		}
		chunk->folios[i] = folio;
		atomic64_inc(&child->pages);
	}
	return 0;
}

/* Each side copies a shared folio when it next touches it, unless the other has let go by then. */
int pages_share(struct heap *parent, struct heap *child, pgoff_t first, pgoff_t end)
{
	struct chunk *chunk;
	unsigned long key;
	int error;

	for_each_chunk(parent, key, chunk, first, end) {
		if (fatal_signal_pending(current))
			return -EINTR;
		mutex_lock(&chunk->lock);
		error = share_piece(parent, piece_of(chunk, first, end), child);
		mutex_unlock(&chunk->lock);
		if (error)
			return error;
		cond_resched();
	}
	return 0;
}
