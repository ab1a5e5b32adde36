// SPDX-License-Identifier: GPL-2.0
/*
 * Finding the pages that were written, while their writers run:
 *
 *   1. Clear the accessed bit above each page table, noting which were set. Flush.
 *   2. Clear the dirty bits in the tables so noted, and take the cards. Flush.
 *   3. Report.
 *
 * A processor sets either bit only if it has no cached entry that shows it set. So a cleared bit
 * can be trusted only after a flush, and until then its pages are already due to be scanned or
 * reported. A write-protected heap skips step 1, and in step 2 protects the pages of its cards.
 * docs/internals/module.md has the full argument.
 */
#include <linux/mm.h>
#include <linux/uaccess.h>

#include "heap.h"
#include "tables.h"

struct harvest {
	struct heap *heap;
	struct list_head chunks; /* with something found */
	bool peek;
	bool needs_flush;
	u64 entries_walked;
};

/*
 * Reclaim also clears the accessed bit above a table, for the sake of any ordinary area that has
 * pages in it. Our areas never merge, so one that spans a table has always had it to itself.
 */
static bool accessed_bit_is_ours(struct vm_area_struct *vma, struct chunk *chunk)
{
	return area_spans(vma, chunk) && !cpu_feature_enabled(X86_FEATURE_XENPV);
}

static void note_if_accessed(struct vm_area_struct *vma, struct piece piece, void *context)
{
	struct harvest *harvest = context;

	if (accessed_bit_is_ours(vma, piece.chunk)) {
		pmd_t *pmd = find_pmd(vma->vm_mm, address_in(piece.chunk, 0));

		harvest->entries_walked++;
		if (!pmd || !(pmd_flags(READ_ONCE(*pmd)) & _PAGE_ACCESSED))
			return;
		clear_bit(_PAGE_BIT_ACCESSED, (unsigned long *)pmd);
		harvest->needs_flush = true;
	}
	/* The bit spoke for the whole table, and this harvest may not cover it all. */
	bitmap_fill(piece.chunk->unscanned, CHUNK_PAGES);
}

static void add_found(struct harvest *harvest, struct chunk *chunk, const unsigned long *pages)
{
	bitmap_or(chunk->found, chunk->found, pages, CHUNK_PAGES);
	if (list_empty(&chunk->found_link))
		list_add_tail(&chunk->found_link, &harvest->chunks);
	/* What a peek finds stays on its cards, so the harvest that takes them will flush. */
	harvest->needs_flush |= !harvest->peek;
}

static bool has_any(const unsigned long *bitmap, struct piece piece)
{
	return find_next_bit(bitmap, piece.to, piece.from) < piece.to;
}

static bool take_cards(struct harvest *harvest, struct piece piece, unsigned long *taken)
{
	atomic_long_t *cards = (atomic_long_t *)piece.chunk->cards;
	unsigned int i;

	if (!has_any(piece.chunk->cards, piece))
		return false;
	bitmap_zero(taken, CHUNK_PAGES);
	bitmap_set(taken, piece.from, piece.to - piece.from);
	for (i = 0; i < BITS_TO_LONGS(CHUNK_PAGES); i++)
		taken[i] &= atomic_long_fetch_andnot(taken[i], &cards[i]);
	pages_keep_cards_of_pinned(piece.chunk, taken);
	add_found(harvest, piece.chunk, taken);
	return true;
}

static void clean_entries(struct harvest *harvest, struct piece piece)
{
	DECLARE_BITMAP(dirty, CHUNK_PAGES) = {};
	struct table table;
	unsigned int i;

	if (!lock_table(harvest->heap->mm, address_in(piece.chunk, piece.from), &table))
		return;
	for (i = piece.from; i < piece.to; i++) {
		pte_t entry = ptep_get(&table.entries[i]);

		if (pte_dirty(entry) && pte_present(entry)) {
			change_entry(&table.entries[i], pte_mkclean);
			__set_bit(i, dirty);
		}
	}
	unlock_table(&table);
	harvest->entries_walked += piece.to - piece.from;
	if (!bitmap_empty(dirty, CHUNK_PAGES))
		add_found(harvest, piece.chunk, dirty);
}

/* A huge page that cannot be split yet is dirty in each harvest. */
static void split_if_huge(struct harvest *harvest, struct vm_area_struct *vma, struct piece piece)
{
	unsigned int i;

	if (vma->vm_flags & VM_MIXEDMAP || !pages_make_small(harvest->heap, piece.chunk, vma))
		return;
	for (i = piece.from; i < piece.to; i++)
		set_bit(i, piece.chunk->cards);
}

/* Entries before cards: unmapping turns a dirty bit into a card, under the table's lock. */
static void collect_dirty(struct vm_area_struct *vma, struct piece piece, void *harvest)
{
	DECLARE_BITMAP(taken, CHUNK_PAGES);

	split_if_huge(harvest, vma, piece);
	if (has_any(piece.chunk->unscanned, piece)) {
		bitmap_clear(piece.chunk->unscanned, piece.from, piece.to - piece.from);
		clean_entries(harvest, piece);
	}
	take_cards(harvest, piece, taken);
}

/* Clean too, since mprotect lets a dirty entry be written without a fault. */
static pte_t protect(pte_t entry)
{
	return pte_wrprotect(pte_mkclean(entry));
}

/* Cards before entries: a page that becomes writable after its card was taken gets a new one. */
static void collect_logged(struct vm_area_struct *vma, struct piece piece, void *context)
{
	DECLARE_BITMAP(taken, CHUNK_PAGES);
	struct harvest *harvest = context;
	struct table table;
	unsigned int i;

	if (!take_cards(harvest, piece, taken) || harvest->peek ||
	    !lock_table(vma->vm_mm, address_in(piece.chunk, piece.from), &table))
		return;
	for_each_set_bit(i, taken, CHUNK_PAGES) {
		if (pte_present(ptep_get(&table.entries[i])))
			change_entry(&table.entries[i], protect);
		harvest->entries_walked++;
	}
	unlock_table(&table);
}

/* Flushes even after a failure, for the bits that it has cleared. */
static int step(struct harvest *harvest, const struct pagegc_range *ranges, size_t count,
		piece_visitor *visit)
{
	int error = 0;
	size_t i;

	harvest->needs_flush = false;
	for (i = 0; i < count && !error; i++)
		error = mapping_visit(harvest->heap, &ranges[i], visit, harvest);
	return (harvest->needs_flush ? heap_flush_tlb(harvest->heap) : 0) ?: error;
}

static int collect(struct harvest *harvest, const struct pagegc_range *ranges, size_t count)
{
	if (!heap_has_spare(harvest->heap))
		return -ESTALE;
	if (harvest->heap->write_protect)
		return step(harvest, ranges, count, collect_logged);
	return step(harvest, ranges, count, note_if_accessed) ?:
		       step(harvest, ranges, count, collect_dirty);
}

static int set_user_bits(u64 __user *bitmap, long index, u64 bits)
{
	u64 word;

	if (!bits)
		return 0;
	return get_user(word, bitmap + index) ?: put_user(word | bits, bitmap + index);
}

/* Chunks are aligned in memory and the bitmap to the heap's start, so a word may straddle two. */
static int report(struct heap *heap, struct chunk *chunk, u64 __user *bitmap)
{
	long offset = chunk->first - heap->first;
	unsigned int shift = offset & 63, i;
	long index = offset >> 6;

	for (i = 0; i < BITS_TO_LONGS(CHUNK_PAGES); i++, index++) {
		u64 bits = chunk->found[i];

		if (set_user_bits(bitmap, index, bits << shift) ||
		    (shift && set_user_bits(bitmap, index + 1, bits >> (64 - shift))))
			return -EFAULT;
	}
	return 0;
}

/* After a failure or a peek, all that was found goes back to the cards for the next harvest. */
static void finish(struct harvest *harvest, bool failed)
{
	struct chunk *chunk, *next;
	unsigned int i;
	u64 pages = 0;

	list_for_each_entry_safe(chunk, next, &harvest->chunks, found_link) {
		if (failed || harvest->peek) {
			for_each_set_bit(i, chunk->found, CHUNK_PAGES)
				set_bit(i, chunk->cards);
		}
		if (!failed)
			pages += bitmap_weight(chunk->found, CHUNK_PAGES);
		bitmap_zero(chunk->found, CHUNK_PAGES);
		list_del_init(&chunk->found_link);
		cond_resched();
	}
	atomic64_add(pages, &harvest->heap->pages_harvested);
	atomic64_add(harvest->entries_walked, &harvest->heap->entries_walked);
}

int harvest(struct heap *heap, const struct pagegc_range *ranges, size_t count, u64 __user *bitmap,
	    bool peek)
{
	struct harvest harvest = { heap, LIST_HEAD_INIT(harvest.chunks), peek };
	struct chunk *chunk;
	int error = mutex_lock_killable(&heap->lock);

	if (error)
		return error;
	error = mmap_read_lock_killable(heap->mm);
	if (!error) {
		error = collect(&harvest, ranges, count);
		mmap_read_unlock(heap->mm);
	}
	list_for_each_entry(chunk, &harvest.chunks, found_link) {
		if (error)
			break;
		error = report(heap, chunk, bitmap);
		cond_resched();
	}
	finish(&harvest, error);
	mutex_unlock(&heap->lock);
	return error;
}
