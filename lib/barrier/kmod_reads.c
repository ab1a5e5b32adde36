// SPDX-License-Identifier: MIT
/* The read barrier of `kmod` and `kmod-wp`. The module moves revoked pages to a second mapping. */
#include "barrier/kmod.h"

#include <errno.h>
#include <sys/ioctl.h>

/* Colours are made of the top bits of a 47-bit address. */
enum { COLOUR_SHIFT = 41, COLOURS = 64 };

_Static_assert(PGC_MAX_REVOKED <= PAGEGC_MAX_REVOKED, "a round is one call");

static struct kmod_reads *reads_of(const pgc_barrier *barrier)
{
	return &((struct kmod *)barrier->state)->reads;
}

/* The range stays in one piece only if all its addresses agree in the bits that are flipped. */
static bool colour_suits(struct range range, uintptr_t colour)
{
	return (colour & -colour) > (range.start ^ (range.end - 1));
}

/* The first candidates flip the top bit, which leads far from where the kernel puts mappings. */
int kmod_trap_reads(pgc_barrier *barrier)
{
	struct kmod_reads *reads = reads_of(barrier);

	for (uintptr_t i = 0; i < COLOURS; i++) {
		uintptr_t colour = (i ^ COLOURS / 2) << COLOUR_SHIFT;
		struct pagegc_view view = { .heap = barrier->memory->origin,
					    .start = barrier->base ^ colour };

		if (!colour_suits(barrier->memory->whole, colour))
			continue;
		if (!kmod_call(&reads->device, PAGEGC_IOC_VIEW, &view, "map a second view")) {
			reads->wanted = true;
			reads->colour = colour;
			reads->notice = (const void *)(uintptr_t)view.notice;
			barrier->capabilities |= BARRIER_READ_CAPABILITIES;
			return 0;
		}
		/* Taken, or off either end of the address space. */
		if (errno != EEXIST && errno != EINVAL && errno != EPERM)
			return -1;
	}
	return fail(ENOMEM, "no place is free for a second view of %zu MiB",
		    range_size(barrier->range) / MIB);
}

/* If this fails, revoking takes longer. */
void kmod_expect_revocation(pgc_barrier *barrier, struct range range)
{
	struct pagegc_pages pages = kmod_pages(barrier, range);

	(void)kmod_call(&reads_of(barrier)->device, PAGEGC_IOC_PREPARE, &pages, "prepare the view");
}

size_t kmod_revoke(pgc_barrier *barrier, const uintptr_t *pages, size_t count)
{
	struct pagegc_revoke revoke = { .heap = barrier->memory->origin,
					.pages = (uintptr_t)pages,
					.page_count = count };
	struct kmod_reads *reads = reads_of(barrier);
	int taken = kmod_call(&reads->device, PAGEGC_IOC_REVOKE, &revoke, "revoke pages");

	reads->served = false;
	return taken < 0 ? 0 : taken;
}

void *kmod_view(const pgc_barrier *barrier, uintptr_t address)
{
	return (void *)(address ^ reads_of(barrier)->colour);
}

/*
 * Revoking has just checked the descriptor, so a round spares itself an fstat for each page. Should
 * the program replace it meanwhile, its file refuses our request.
 */
static int call_in_round(struct kmod_reads *reads, unsigned long request, void *argument,
			 const char *action)
{
	if (!ioctl(reads->device.number, request, argument))
		return 0;
	return kmod_call(&reads->device, request, argument, action);
}

/* Whoever asks is the thread that restores, and the module must know whose death to watch for. */
uintptr_t kmod_awaited(pgc_barrier *barrier)
{
	struct pagegc_serve serve = { .heap = barrier->memory->origin };
	struct kmod_reads *reads = reads_of(barrier);

	if (!reads->notice)
		return 0;
	if (!reads->served || !pthread_equal(reads->server, pthread_self())) {
		reads->server = pthread_self();
		reads->served = !call_in_round(reads, PAGEGC_IOC_SERVE, &serve, "name the server");
	}
	return __atomic_load_n(&reads->notice->awaited, __ATOMIC_ACQUIRE);
}

/* A wait that the ring no longer holds is counted without its details. */
static void count_waits(pgc_barrier *barrier)
{
	struct kmod_reads *reads = reads_of(barrier);
	uint64_t ended = __atomic_load_n(&reads->notice->waits_ended, __ATOMIC_ACQUIRE);

	for (uint64_t i = reads->waits_counted; i < ended; i++) {
		struct pagegc_wait wait = reads->notice->recent[i % PAGEGC_RECENT_WAITS];

		if (ended - i > PAGEGC_RECENT_WAITS)
			wait = (struct pagegc_wait){ 0 };
		barrier_note_wait(barrier, (pid_t)wait.thread, (uintptr_t)wait.address,
				  wait.nanoseconds);
	}
	reads->waits_counted = ended;
}

void kmod_restore(pgc_barrier *barrier, struct range range)
{
	struct pagegc_pages pages = kmod_pages(barrier, range);
	struct kmod_reads *reads = reads_of(barrier);

	for (unsigned int tries = 0;
	     call_in_round(reads, PAGEGC_IOC_RESTORE, &pages, "restore pages");)
		if (!os_wait_for_memory(errno, &tries))
			fatal("%s", last_failure());
	if (reads->notice)
		count_waits(barrier);
}

void kmod_reads_close(pgc_barrier *barrier)
{
	struct kmod_reads *reads = reads_of(barrier);

	if (reads->colour) {
		os_unmap(kmod_view(barrier, barrier->range.start), range_size(barrier->range));
		os_unmap((void *)reads->notice, OS_PAGE_SIZE);
	}
	descriptor_close(&reads->device);
}

void kmod_reads_fork_child(pgc_barrier *barrier)
{
	struct kmod_reads *reads = reads_of(barrier);

	*reads = (struct kmod_reads){ .wanted = reads->wanted, .device = reads->device };
	barrier->capabilities &= ~BARRIER_READ_CAPABILITIES;
}

void kmod_reads_recover(pgc_barrier *barrier)
{
	if (reads_of(barrier)->wanted && !reads_of(barrier)->colour)
		(void)kmod_trap_reads(barrier);
}
