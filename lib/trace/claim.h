/* SPDX-License-Identifier: MIT */
/*
 * How a worker of an evacuation wins an object's header. All workers of one job use the same way.
 *
 * The winner copies the object afterwards. Others need only the copy's address, and the kind of its
 * region, which the release and acquire on the header carry over to them.
 */
#pragma once
#include "heap/object.h"
#include "os/spinlock.h"

enum claim_way {
	CLAIM_ALONE,
	CLAIM_BY_OBJECT, /* an atomic operation on each header */
	/*
	 * A header changes only under its page's lock, which a worker keeps until it claims on
	 * another page or runs out of work. So a run of neighbours costs one atomic operation. It
	 * holds one such lock at most, and nobody waits for one while holding any other lock.
	 */
	CLAIM_BY_PAGE,
};

enum { PAGE_LOCKS = 16 * 1024 };

struct claimant {
	struct spinlock *page_locks; /* shared; pages take them in rotation */
	uintptr_t page; /* of the last claim, by its number; or 0 */
	size_t claims, runs;
};

static force_inline void claimant_rest(struct claimant *claimant, enum claim_way way)
{
	if (way == CLAIM_BY_PAGE && claimant->page)
		spin_unlock(&claimant->page_locks[claimant->page % PAGE_LOCKS]);
	claimant->page = 0;
}

/* Changes the header from *header to `claimed`. If another worker was first, updates *header. */
static force_inline bool claim_header(struct claimant *claimant, enum claim_way way,
				      uintptr_t object, uint64_t *header, uint64_t claimed)
{
	uintptr_t page = object / OS_PAGE_SIZE;
	uint64_t expected = *header;

	if (way == CLAIM_ALONE) {
		*header_of(object) = claimed;
		return true;
	}
	claimant->claims++;
	if (way == CLAIM_BY_OBJECT) {
		claimant->runs += page != claimant->page;
		claimant->page = page;
		return __atomic_compare_exchange_n(header_of(object), header, claimed, false,
						   __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
	}
	if (unlikely(page != claimant->page)) {
		claimant_rest(claimant, way);
		spin_lock(&claimant->page_locks[page % PAGE_LOCKS]);
		claimant->page = page;
		claimant->runs++;
	}
	/* It was first read without the lock, which orders this read after the last change. */
	*header = READ_ONCE(*header_of(object));
	if (unlikely(*header != expected))
		return false;
	store_release(*header_of(object), claimed);
	return true;
}
