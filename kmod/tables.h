/* SPDX-License-Identifier: GPL-2.0 */
/* Page tables, without the kernel's unexported walkers. The caller holds mmap_lock. */
#ifndef PAGEGC_TABLES_H
#define PAGEGC_TABLES_H

#include <linux/mm.h>
#include <linux/pgtable.h>

/* The address must lie in one of our areas, where no entry above a PMD is huge. */
static inline pmd_t *find_pmd(struct mm_struct *mm, unsigned long address)
{
	pgd_t *pgd = pgd_offset(mm, address);
	p4d_t *p4d;
	pud_t *pud;

	if (pgd_none(READ_ONCE(*pgd)))
		return NULL;
	p4d = p4d_offset(pgd, address);
	if (p4d_none(READ_ONCE(*p4d)))
		return NULL;
	pud = pud_offset(p4d, address);
	if (pud_none(READ_ONCE(*pud)))
		return NULL;
	return pmd_offset(pud, address);
}

struct table {
	pte_t *entries;
	spinlock_t *lock;
};

/*
 * False if there is no table, as for a huge page. Later kernels free empty ones through RCU,
 * despite mmap_lock.
 *
 * Also false if a lock is held and this one is busy. A table may serve several areas, so another
 * heap, or UFFDIO_MOVE, may be taking the same two locks in the other order.
 */
static __always_inline bool lock_table_after(struct mm_struct *mm, unsigned long address,
					     struct table *table, const spinlock_t *held)
{
	pmd_t *pmd = find_pmd(mm, address);

	if (!pmd)
		return false;
	rcu_read_lock();
	for (;;) {
		pmd_t seen = READ_ONCE(*pmd);

		if (!pmd_present(seen) || pmd_leaf(seen))
			break;
		table->entries = pte_offset_kernel(&seen, 0);
		table->lock = pte_lockptr(mm, &seen);
		/* Small configurations have one lock for all tables. */
		if (table->lock == held) {
			__acquire(table->lock);
			table->lock = NULL;
			return true;
		}
		if (!held)
			spin_lock(table->lock);
		else if (!spin_trylock(table->lock))
			break;
		if (pmd_pfn(READ_ONCE(*pmd)) == pmd_pfn(seen))
			return true;
		spin_unlock(table->lock);
	}
	rcu_read_unlock();
	return false;
}

static __always_inline bool lock_table(struct mm_struct *mm, unsigned long address,
				       struct table *table)
{
	return lock_table_after(mm, address, table, NULL);
}

static __always_inline void unlock_table(struct table *table)
{
	if (table->lock)
		spin_unlock(table->lock);
	else
		__release(table->lock);
	rcu_read_unlock();
}

/* Processors set bits in a present entry at any time, whoever holds the table's lock. */
static __always_inline void change_entry(pte_t *entry, pte_t (*change)(pte_t))
{
	pte_t old = ptep_get(entry);

	while (!try_cmpxchg(&entry->pte, &old.pte, change(old).pte))
		;
}

static inline pte_t make_writable(pte_t entry)
{
	return pte_mkdirty(pte_set_flags(pte_mkclean(entry), _PAGE_RW));
}

#endif
