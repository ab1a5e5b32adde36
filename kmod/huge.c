// SPDX-License-Identifier: GPL-2.0
/*
 * Huge pages. One has a single dirty bit, so a chunk keeps it only until a harvest asks about it,
 * or something is done to a part of it. It is then copied into small pages, which are all dirty.
 *
 * The kernel maps a huge page only if a fault hands it one, and in an area with VM_MIXEDMAP it
 * would never let go of it again. So the areas from heap->huge_first on lack that flag, and hand
 * over small pages too. The entry is then made after the chunk's lock is dropped, but under the
 * folio's.
 *
 * Everything here is called with the chunk's lock held.
 */
#include <linux/highmem.h>
#include <linux/pagemap.h>

#include "heap.h"

#define GFP_HUGE (GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NORETRY | __GFP_NOWARN)

static bool may_be_huge(struct chunk *chunk, struct vm_area_struct *vma)
{
	return IS_ENABLED(CONFIG_TRANSPARENT_HUGEPAGE) && !chunk->stays_small &&
	       !(vma->vm_flags & VM_NOHUGEPAGE) && area_spans(vma, chunk);
}

static void add_huge(struct heap *heap, struct chunk *chunk)
{
	chunk->huge = folio_alloc(GFP_HUGE, ilog2(CHUNK_PAGES));
	if (!chunk->huge)
		return;
	folio_own(heap, chunk->huge, chunk->first);
	atomic64_add(CHUNK_PAGES, &heap->pages);
}

/* The copies start as a fork leaves pages: without an owner, and resident by the module's count. */
static int copy_to_small(struct heap *heap, struct chunk *chunk, struct folio *huge, gfp_t gfp)
{
	unsigned int i;

	for (i = 0; i < CHUNK_PAGES; i++) {
		chunk->folios[i] = folio_alloc(gfp, 0);
		if (!chunk->folios[i])
			goto undo;
		copy_highpage(&chunk->folios[i]->page, folio_page(huge, i));
	}
	chunk->stays_small = true;
	add_resident_pages(heap->mm, CHUNK_PAGES);
	atomic64_add(CHUNK_PAGES, &heap->pages);
	atomic64_add(CHUNK_PAGES, &heap->pages_copied);
	return 0;

undo:
	while (i--) {
		folio_put(chunk->folios[i]);
		chunk->folios[i] = NULL;
	}
	return -ENOMEM;
}

void huge_drop(struct heap *heap, struct chunk *chunk)
{
	if (!chunk->huge)
		return;
	if (!chunk->huge->mapping)
		add_resident_pages(heap->mm, -(long)CHUNK_PAGES);
	folio_disown(chunk->huge);
	folio_put(chunk->huge);
	chunk->huge = NULL;
	atomic64_sub(CHUNK_PAGES, &heap->pages);
}

/* For a folio that is not mapped. I/O in flight would write to the original, not to a copy. */
static bool is_pinned(struct folio *huge)
{
	return huge->mapping && folio_ref_count(huge) > 1;
}

int huge_split(struct heap *heap, struct chunk *chunk, struct vm_area_struct *vma, gfp_t gfp)
{
	unsigned int i;

	chunk->stays_small = true;
	if (!chunk->huge)
		return 0;
	folio_await_entry(chunk->huge);
	unmap_mapping_pages(vma->vm_file->f_mapping, chunk->first, CHUNK_PAGES, true);
	if (is_pinned(chunk->huge))
		return -EBUSY;
	if (copy_to_small(heap, chunk, chunk->huge, gfp))
		return -ENOMEM;
	huge_drop(heap, chunk);
	for (i = 0; i < CHUNK_PAGES; i++)
		set_bit(i, chunk->cards);
	return 0;
}

int huge_prepare_fault(struct heap *heap, struct chunk *chunk, struct vm_area_struct *vma)
{
	if (!chunk->huge && may_be_huge(chunk, vma))
		add_huge(heap, chunk);
	if (chunk->huge && chunk->huge->mapping)
		return 0;
	if (!chunk->huge || folio_ref_count(chunk->huge) > 1)
		return huge_split(heap, chunk, vma, GFP_KERNEL_ACCOUNT);
	/* The others have let go since the fork. */
	add_resident_pages(heap->mm, -(long)CHUNK_PAGES);
	folio_own(heap, chunk->huge, chunk->first);
	return 0;
}

int huge_share(struct heap *parent, struct chunk *chunk, struct heap *child, struct chunk *copy)
{
	if (is_pinned(chunk->huge))
		return copy_to_small(child, copy, chunk->huge, GFP_MAY_FAIL);
	folio_share(parent, child, chunk->huge);
	copy->huge = chunk->huge;
	atomic64_add(CHUNK_PAGES, &child->pages);
	return 0;
}
