// SPDX-License-Identifier: GPL-2.0
/*
 * Revoking a page moves its entry from the heap's page table to the view's, and restoring moves it
 * back. The page stays mapped once, so no count of the kernel's changes, neither side takes a fault
 * afterwards, and any number of pages share one flush.
 *
 * A page's bit in chunk->revoked and its entry change in one hold of the chunk's lock, under which
 * faults test that bit and insert entries. So the heap maps no revoked page, and the view no other.
 */
#include <linux/mm.h>
#include <linux/mm_inline.h>

#include "heap.h"
#include "tables.h"

/*
 * Until the flush, a TLB may reach a page through an entry that has moved. A page is freed or
 * shared only after its range was unmapped, and while a flush is declared pending, every unmapping
 * in this address space flushes all of it. So such an entry never outlives the heap's hold on its
 * page.
 */
static void begin_moving(struct heap *heap)
{
	if (!heap->view.unflushed)
		inc_tlb_flush_pending(heap->mm);
	heap->view.unflushed = true;
}

/* After a failure the flush stays pending. */
static int flush_moved(struct heap *heap)
{
	int error = heap_has_spare(heap) ? heap_flush_tlb(heap) : -ESTALE;

	if (!error) {
		dec_tlb_flush_pending(heap->mm);
		heap->view.unflushed = false;
	}
	return error;
}

static int leave_entry(pte_t *entry, unsigned long address, void *context)
{
	return 0;
}

static unsigned long place_in(struct vm_area_struct *vma, pgoff_t page)
{
	return vma->vm_start + PFN_PHYS(page - vma->vm_pgoff);
}

/* Callers cope without the table, if there is no memory for it. */
static void make_table(struct vm_area_struct *vma, pgoff_t page)
{
	pmd_t *pmd = find_pmd(vma->vm_mm, place_in(vma, page));

	if (!pmd || pmd_none(READ_ONCE(*pmd)))
		apply_to_page_range(vma->vm_mm, place_in(vma, page), PAGE_SIZE, leave_entry, NULL);
}

/* One page's entries in both areas. */
struct move {
	struct heap *heap;
	struct chunk *chunk;
	unsigned int index;
	struct vm_area_struct *area, *view;
	pte_t *in_heap, *in_view;
};

static pgoff_t page_of(const struct move *move)
{
	return move->chunk->first + move->index;
}

/* Atomic, so a processor either has set the dirty bit by now, or will find no entry and fault. */
static pte_t take_entry(const struct move *move, struct vm_area_struct *vma, pte_t *entry)
{
	return ptep_get_and_clear(vma->vm_mm, place_in(vma, page_of(move)), entry);
}

/* As in unmapping, the dirty bit becomes a card under the table's lock: no harvest misses both. */
static void move_to_view(const struct move *move)
{
	pte_t entry = take_entry(move, move->area, move->in_heap);

	if (pte_dirty(entry))
		set_bit(move->index, move->chunk->cards);
	set_pte_at(move->heap->mm, place_in(move->view, page_of(move)), move->in_view,
		   pfn_pte(pte_pfn(entry), move->view->vm_page_prot));
}

/*
 * The view's dirty bit is dropped. A write-protected page that has its card needs no second fault:
 * the harvest that takes the card locks this table afterwards, and protects the page.
 */
static void move_to_heap(const struct move *move)
{
	pte_t entry = take_entry(move, move->view, move->in_view);

	entry = pfn_pte(pte_pfn(entry), move->area->vm_page_prot);
	if (move->heap->write_protect && move->area->vm_flags & VM_WRITE &&
	    test_bit(move->index, move->chunk->cards))
		entry = make_writable(entry);
	set_pte_at(move->heap->mm, place_in(move->area, page_of(move)), move->in_heap, entry);
}

/* Returns whether the page is now out of the area that it has to leave. */
static bool try_move(struct move *move, bool to_view)
{
	struct mm_struct *mm = move->heap->mm;
	struct table heap_table, view_table;
	bool done = false;

	make_table(move->area, page_of(move));
	make_table(move->view, page_of(move));
	if (!lock_table(mm, place_in(move->area, page_of(move)), &heap_table))
		return false;
	if (lock_table_after(mm, place_in(move->view, page_of(move)), &view_table,
			     heap_table.lock)) {
		move->in_heap = &heap_table.entries[move->index];
		move->in_view = &view_table.entries[move->index];
		done = !pte_present(ptep_get(to_view ? move->in_heap : move->in_view));
		if (!done && pte_none(ptep_get(to_view ? move->in_view : move->in_heap))) {
			(to_view ? move_to_view : move_to_heap)(move);
			done = true;
		}
		unlock_table(&view_table);
	}
	unlock_table(&heap_table);
	return done;
}

/* An entry that cannot be moved is unmapped, for a flush of its own and a fault later. */
static void move_page(struct move *move, bool to_view)
{
	if (!move->view || !try_move(move, to_view))
		unmap_mapping_pages(move->heap->inode->i_mapping, page_of(move), 1, true);
}

static int revoke_page(struct heap *heap, unsigned long address)
{
	struct move move = { .heap = heap,
			     .index = PFN_DOWN(address) % CHUNK_PAGES,
			     .area = vma_lookup(heap->mm, address),
			     .view = mapping_view_of(heap, address) };

	if (!move.view || !move.area || mapping_heap(move.area) != heap ||
	    mapping_is_inherited(heap, move.area))
		return -ESTALE;
	move.chunk = pages_chunk(heap, PFN_DOWN(address));
	if (!move.chunk)
		return -ENOMEM;
	mutex_lock(&move.chunk->lock);
	if (!__test_and_set_bit(move.index, move.chunk->revoked)) {
		atomic_long_inc(&heap->view.revoked);
		move_page(&move, true);
	}
	mutex_unlock(&move.chunk->lock);
	return 0;
}

void revoke_lift(struct heap *heap, struct piece piece)
{
	unsigned int i = piece.from, lifted = 0;

	for_each_set_bit_from(i, piece.chunk->revoked, piece.to) {
		__clear_bit(i, piece.chunk->revoked);
		lifted++;
	}
	if (lifted) {
		atomic_long_sub(lifted, &heap->view.revoked);
		waiters_wake(&heap->waiters, piece);
	}
}

/* The caller holds view.lock. */
static void restore_piece(struct heap *heap, struct vm_area_struct *area, struct piece piece)
{
	struct move move = { heap, piece.chunk, piece.from, area };

	mutex_lock(&piece.chunk->lock);
	for_each_set_bit_from(move.index, piece.chunk->revoked, piece.to) {
		begin_moving(heap);
		move.view = mapping_view_of(heap, PFN_PHYS(page_of(&move)));
		move_page(&move, false);
	}
	revoke_lift(heap, piece);
	mutex_unlock(&piece.chunk->lock);
}

/* Only the collector could use what a TLB holds of the view, so its flush awaits the last page. */
void revoke_restore(struct vm_area_struct *vma, struct piece piece, void *context)
{
	struct heap *heap = context;

	mutex_lock(&heap->view.lock);
	restore_piece(heap, vma, piece);
	if (heap->view.unflushed && !atomic_long_read(&heap->view.revoked))
		flush_moved(heap);
	mutex_unlock(&heap->view.lock);
}

void revoke_prepare(struct vm_area_struct *vma, struct piece piece, void *heap)
{
	struct vm_area_struct *view = mapping_view_of(heap, address_in(piece.chunk, piece.from));

	if (view)
		make_table(view, piece.chunk->first + piece.from);
}

static void take_back(struct heap *heap, const u64 *addresses, size_t count)
{
	size_t i;

	for (i = 0; i < count; i++) {
		pgoff_t page = PFN_DOWN(addresses[i]);

		restore_piece(heap, vma_lookup(heap->mm, addresses[i]),
			      piece_of(pages_chunk(heap, page), page, page + 1));
	}
}

long revoke(struct heap *heap, const u64 *addresses, size_t count)
{
	size_t taken;
	int error = 0;

	if (!heap_has_spare(heap))
		return -ESTALE;
	mutex_lock(&heap->view.lock);
	if (!atomic_long_read(&heap->view.revoked))
		waiters_begin_round(heap);
	begin_moving(heap);
	for (taken = 0; taken < count; taken++) {
		error = revoke_page(heap, addresses[taken]);
		if (error)
			break;
		if (taken % CHUNK_PAGES == CHUNK_PAGES - 1)
			cond_resched();
	}
	if (flush_moved(heap)) {
		take_back(heap, addresses, taken);
		taken = 0;
		error = -EIO;
	}
	mutex_unlock(&heap->view.lock);
	return taken ? (long)taken : error;
}
