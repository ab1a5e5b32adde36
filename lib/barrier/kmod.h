/* SPDX-License-Identifier: MIT */
/* What the cards (kmod.c) and the read barrier (kmod_reads.c) of the module's back ends share. */
#pragma once
#include "barrier/backend.h"
#include "kmod/pagegc_abi.h"

#include <pthread.h>

/* Runs are sent together, since each call flushes the TLB. */
struct kmod_batch {
	size_t count;
	struct pagegc_range ranges[PAGEGC_MAX_RANGES];
};

struct kmod_reads {
	bool wanted;
	/* The round's own, since another thread may be reopening the other. */
	struct descriptor device;
	uintptr_t colour; /* the address bits that select the view; 0 if there is none */
	const struct pagegc_notice *notice;
	uint64_t waits_counted;
	bool served; /* the module has heard of `server` in this round */
	pthread_t server;
};

struct kmod {
	struct descriptor device;
	void *spare_page;
	uint64_t faults_counted;
	uint64_t *cards;
	struct kmod_reads reads;
	struct kmod_batch rearmed, left_open;
};

/* Returns what the ioctl does, or -1 through fail(). */
int kmod_call(struct descriptor *device, unsigned long request, void *argument, const char *action);

static inline struct pagegc_pages kmod_pages(const pgc_barrier *barrier, struct range range)
{
	return (struct pagegc_pages){ .heap = barrier->memory->origin,
				      .range = { range.start, range_size(range) } };
}

/* The hooks of the same names. */
int kmod_trap_reads(pgc_barrier *barrier);
void kmod_expect_revocation(pgc_barrier *barrier, struct range range);
size_t kmod_revoke(pgc_barrier *barrier, const uintptr_t *pages, size_t count);
void *kmod_view(const pgc_barrier *barrier, uintptr_t address);
uintptr_t kmod_awaited(pgc_barrier *barrier);
void kmod_restore(pgc_barrier *barrier, struct range range);

void kmod_reads_close(pgc_barrier *barrier);
/* A child has no view. Recovering maps one, if the parent had; without it nothing is revoked. */
void kmod_reads_fork_child(pgc_barrier *barrier);
void kmod_reads_recover(pgc_barrier *barrier);
